"""Score a restorer on its test images, and write the results and the report."""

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
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.scoring import Measures, PairEvalSet, score_slices, summarise

_CROP_SIDE, _GAP = 96, 2


def write_results(
    folder: Path,
    model: Restorer,
    eval_set: PairEvalSet,
    slices: Mapping[str, Slicing],
    facts: RunFacts,
) -> None:
    """Score `model` against the targets, and write the results, samples and report to `folder`."""
    scored = {"groups": eval_set.score(model, full=True)}
    test: FullSummary = {
        **as_full_summary(summarise(scored["groups"], eval_set)),
        **score_slices(scored["groups"], eval_set, slices),
    }
    if simulated := eval_set.simulated():
        scored["simulated"] = simulated.score(model, full=True)
        test["simulated"] = summarise(scored["simulated"], simulated)["groups"]
    group = test["worst_group"]
    sheet, shown = crop_sheet(eval_set, model, group, scored["groups"][group])
    write_atomically(folder / SAMPLES, sheet)
    warnings = []
    if test["groups"][group]["value"] <= test["groups"][group]["input"]["value"]:
        warnings.append(
            "In the worst group, the outputs are no closer to the targets than the inputs are. "
            "Train for more --epochs, and check that each pair is aligned."
        )
    scores = {
        kind: {name: measures["psnr"] for name, measures in scored[kind].items()} for kind in scored
    }
    write_scores(folder, PSNR, as_outcome(facts, test) | {"samples": shown}, scores, warnings)
    write_report(folder, "restore/report.html", restoration=report)


def crop_sheet(
    eval_set: PairEvalSet, model: Restorer, group: str, measures: Measures
) -> tuple[bytes, list[SampleRow]]:
    """Draw the three worst, the median and the best image of `group`, by PSNR.

    Return a PNG with a row of input, output and target for each image, and a description of each
    row.
    """
    order = measures["psnr"].argsort().tolist()
    cases = {order[-1]: "best", order[len(order) // 2]: "median"}
    cases |= dict(
        zip(order[2::-1], ["third worst", "second worst", "worst"][-len(order) :], strict=True)
    )
    rows, shown = [], []
    for place in sorted(cases, key=order.index):
        ids = measures["id"][place : place + 1]
        versions = {name: images for name, *images in eval_set.versions(ids)}
        inputs, targets = versions.get(group) or list(versions.values())[-1]
        rows.append(
            _comparison_row(torch.cat([inputs, eval_set.outputs(model, ids, inputs), targets]))
        )
        shown.append(sample_row(cases[place], eval_set, measures, place))
    return png_of(torch.cat(rows, 1)), shown


def sample_row(case: str, eval_set: PairEvalSet, measures: Measures, place: int) -> SampleRow:
    """Describe one image of the report's samples by its name and PSNR.

    `place` is its index in the group's `measures`, and `case` is its label, such as "worst".
    """
    return {
        "case": case,
        "name": eval_set.split.name(int(measures["id"][place])),
        "psnr": float(measures["psnr"][place]),
        "input psnr": float(measures["input psnr"][place]),
    }


def _comparison_row(triple: Tensor) -> Tensor:
    """Crop an input, output and target [3, C, H, W] to the largest error, and lay them in a row.

    Dim crops are brightened, all three by the same factor.
    """
    rows, columns = crop_with_highest_mean((triple[1] - triple[2]).square().mean(0), _CROP_SIDE)
    crops = triple[:, :, rows, columns]
    peak = float(crops[2].max())
    return as_row(crops / (peak if 0 < peak < 0.5 else 1), _CROP_SIDE)


def crop_with_highest_mean(values: Tensor, side: int) -> tuple[slice, slice]:
    """Find the crop of `values` [H, W] with the largest mean, and return its rows and columns.

    The crop has at most `side` pixels each way. The candidates lie a third of `side` apart.
    """
    height, width = (min(side, length) for length in values.shape)
    means = F.avg_pool2d(values[None], (height, width), side // 3)[0]
    top, left = (side // 3 * index for index in divmod(int(means.argmax()), means.shape[1]))
    return slice(top, top + height), slice(left, left + width)


def as_row(crops: Tensor, side: int) -> Tensor:
    """Lay `crops` [N, C, H, W] side by side in one image, with a white gap after each.

    Each crop is enlarged by a whole factor and padded to a square of `side` pixels.
    """
    height, width = crops.shape[2:]
    factor = side // max(height, width)
    crops = crops.clamp(0, 1).repeat_interleave(factor, 2).repeat_interleave(factor, 3)
    padding = (0, side + _GAP - factor * width, 0, side + _GAP - factor * height)
    return torch.cat(F.pad(crops, padding, value=1).unbind(), 2)
