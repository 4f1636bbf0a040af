"""Write the estimated scores of a denoiser, with pictures of what it removed."""

from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.evaluation.slices import Slicing
from scotopic.evaluation.writing import png_of, write_scores
from scotopic.reports.metrics import PSNR
from scotopic.reports.pages import write_report
from scotopic.runs.conversions import as_full_summary, as_outcome
from scotopic.runs.files import write_atomically
from scotopic.runs.folder import SAMPLES
from scotopic.runs.results import FullSummary, RunFacts, SampleRow
from scotopic.tasks.restore import report
from scotopic.tasks.restore.checks import wording
from scotopic.tasks.restore.masked import restore_filled
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.noisy.scoring import NoisyEvalSet
from scotopic.tasks.restore.noisy.time_series import check_time_series
from scotopic.tasks.restore.results import as_row, crop_with_highest_mean, sample_row
from scotopic.tasks.restore.scoring import Measures, score_slices, summarise

_MUCH_STRUCTURE = 0.05
_CROP_SIDE = 128


def write_estimates(
    folder: Path,
    model: Restorer,
    eval_set: NoisyEvalSet,
    slices: Mapping[str, Slicing],
    facts: RunFacts,
) -> None:
    """Estimate a denoiser's scores without targets, and write them and the report to `folder`."""
    scored = eval_set.score(model, full=True)
    test: FullSummary = {
        **as_full_summary(summarise(scored, eval_set)),
        **score_slices(scored, eval_set, slices),
    }
    sheet, shown = _crop_sheet(eval_set, model, scored[test["worst_group"]])
    write_atomically(folder / SAMPLES, sheet)
    warnings = []
    if (share := max(group["structure"] for group in test["groups"].values())) > _MUCH_STRUCTURE:
        warnings.append(
            f"{share:.0%} of what the model removed is too strong to be noise, so it may be real "
            'detail. If you can see the scene in the report\'s column "removed", train for more '
            "--epochs."
        )
    if any(map(report.is_capped, test["groups"].values())):
        warnings.append(
            "The model removes less than the measured noise predicts, so the noise is probably "
            "weaker than measured. The gain cannot be estimated, and the validation scores are "
            "too high. Judge the result by the pictures in the report."
        )
    scores = {"groups": {name: group["psnr"] for name, group in scored.items()}}
    outcome = as_outcome(facts, test)
    outcome["samples"] = shown
    if model.config.movie_filter and (check := check_time_series(eval_set.split)):
        outcome["time_series"] = check
    write_scores(folder, PSNR, outcome, scores, warnings)
    write_report(folder, "restore/noisy.html", restoration=report, wording=wording)


def _crop_sheet(
    eval_set: NoisyEvalSet, model: Restorer, measures: Measures
) -> tuple[bytes, list[SampleRow]]:
    """Draw the worst, median and best images, and the one that lost the most structure.

    Return a PNG with a row of input, output and their difference for each image, and a description
    of each row.
    """
    order = measures["psnr"].argsort().tolist()
    cases = {order[-1]: "best", order[len(order) // 2]: "median", order[0]: "worst"}
    cases = cases if len(order) > 1 else {0: "the only image"}
    cases.setdefault(int(measures["structure"].argmax()), "most structure removed")
    rows, shown = [], []
    for place in sorted(cases, key=order.index):
        ids = measures["id"][place : place + 1]
        windows = eval_set.split.windows(ids, eval_set.longest)
        masks = eval_set.split.window_masks(ids, eval_set.longest)
        before, after = (
            windows[0, : model.config.channels],
            restore_filled(model, windows, masks)[0],
        )
        mask = masks[0, : model.config.channels]
        rows.append(
            _comparison_row(*(image.masked_fill(mask, after.min()) for image in (before, after)))
        )
        shown.append(sample_row(cases[place], eval_set, measures, place))
    return png_of(torch.cat(rows, 1)), shown


def _comparison_row(before: Tensor, after: Tensor) -> Tensor:
    """Lay crops of an input, its output and what was removed in a row.

    The crop is where the output has the most detail. The output's range sets the contrast of the
    first two.
    """
    detail = (after - F.avg_pool2d(after, 7, 1, 3, count_include_pad=False)).square()
    rows, columns = crop_with_highest_mean(detail.mean(0), _CROP_SIDE)
    before, after = before[:, rows, columns], after[:, rows, columns]
    low, high = after.quantile(torch.tensor([0.001, 0.999]))
    removed = (before - after) / (6 * (before - after).std()).clamp(min=1e-20) + 0.5
    pair = (torch.stack([before, after]) - low) / (high - low).clamp(min=1e-20)
    return as_row(torch.cat([pair, removed[None]]), _CROP_SIDE)
