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
from scotopic.runs.results import Facts, FullSummary, SampleRow
from scotopic.tasks.restore import report
from scotopic.tasks.restore.checks import wording
from scotopic.tasks.restore.masked import restore_filled
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.noisy.scoring import NoisyEvalSet
from scotopic.tasks.restore.noisy.time_series import check_time_series
from scotopic.tasks.restore.results import as_row, sample_row, window_of_most
from scotopic.tasks.restore.scoring import Measures, sliced, summarise

_MUCH_STRUCTURE = 0.05
_SIDE = 128


def write_estimates(
    folder: Path,
    model: Restorer,
    eval_set: NoisyEvalSet,
    slices: Mapping[str, Slicing],
    facts: Facts,
) -> None:
    scored = eval_set.score(model, full=True)
    test: FullSummary = {
        **as_full_summary(summarise(scored, eval_set)),
        **sliced(scored, eval_set, slices),
    }
    sheet, shown = _sheet(eval_set, model, scored[test["worst_group"]])
    write_atomically(folder / SAMPLES, sheet)
    alarms = []
    if (share := max(group["structure"] for group in test["groups"].values())) > _MUCH_STRUCTURE:
        alarms.append(
            f"{share:.0%} of what was removed is more than the measured noise explains. Look for "
            "the scene in the report's third column; if it is there, train for more --epochs."
        )
    if any(map(report.is_capped, test["groups"].values())):
        alarms.append(
            "The model removes less than the measured noise predicts, so the noise is probably "
            "weaker than measured. The gain cannot be told, and the validation scores are too "
            "high. Judge by the report's pictures."
        )
    scores = {"groups": {name: group["psnr"] for name, group in scored.items()}}
    outcome = as_outcome(facts, test)
    outcome["samples"] = shown
    if model.config.movie_filter and (check := check_time_series(eval_set.split)):
        outcome["time_series"] = check
    write_scores(folder, PSNR, outcome, scores, alarms)
    write_report(folder, "restore/noisy.html", restoration=report, wording=wording)


def _sheet(
    eval_set: NoisyEvalSet, model: Restorer, measures: Measures
) -> tuple[bytes, list[SampleRow]]:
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
        rows.append(_row(*(image.masked_fill(mask, after.min()) for image in (before, after))))
        shown.append(sample_row(cases[place], eval_set, measures, place))
    return png_of(torch.cat(rows, 1)), shown


def _row(before: Tensor, after: Tensor) -> Tensor:
    """Where the output has most detail. It sets the contrast of the first two."""
    detail = (after - F.avg_pool2d(after, 7, 1, 3, count_include_pad=False)).square()
    rows, columns = window_of_most(detail.mean(0), _SIDE)
    before, after = before[:, rows, columns], after[:, rows, columns]
    low, high = after.quantile(torch.tensor([0.001, 0.999]))
    removed = (before - after) / (6 * (before - after).std()).clamp(min=1e-20) + 0.5
    pair = (torch.stack([before, after]) - low) / (high - low).clamp(min=1e-20)
    return as_row(torch.cat([pair, removed[None]]), _SIDE)
