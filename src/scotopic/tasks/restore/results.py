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
from scotopic.runs.results import Facts, FullSummary, SampleRow
from scotopic.tasks.restore import report
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.scoring import Measures, PairEvalSet, sliced, summarise

_SIDE, _GAP = 96, 2


def write_results(
    folder: Path,
    model: Restorer,
    eval_set: PairEvalSet,
    slices: Mapping[str, Slicing],
    facts: Facts,
) -> None:
    stored = {"groups": eval_set.score(model, full=True)}
    test: FullSummary = {
        **as_full_summary(summarise(stored["groups"], eval_set)),
        **sliced(stored["groups"], eval_set, slices),
    }
    if simulated := eval_set.simulated():
        stored["simulated"] = simulated.score(model, full=True)
        test["simulated"] = summarise(stored["simulated"], simulated)["groups"]
    group = test["worst_group"]
    sheet, shown = crop_sheet(eval_set, model, group, stored["groups"][group])
    write_atomically(folder / SAMPLES, sheet)
    alarms = []
    if test["groups"][group]["value"] <= test["groups"][group]["input"]["value"]:
        alarms.append(
            "In the worst group the outputs are no nearer the targets than the inputs are. "
            "Train for more --epochs, and check that each pair is aligned."
        )
    scores = {
        kind: {name: measures["psnr"] for name, measures in stored[kind].items()} for kind in stored
    }
    write_scores(folder, PSNR, as_outcome(facts, test) | {"samples": shown}, scores, alarms)
    write_report(folder, "restore/report.html", restoration=report)


def crop_sheet(
    eval_set: PairEvalSet, model: Restorer, group: str, measures: Measures
) -> tuple[bytes, list[SampleRow]]:
    """Draw a few images of `group` in a PNG, one in each row, and describe the rows."""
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
        rows.append(_row(torch.cat([inputs, eval_set.outputs(model, ids, inputs), targets])))
        shown.append(sample_row(cases[place], eval_set, measures, place))
    return png_of(torch.cat(rows, 1)), shown


def sample_row(case: str, eval_set: PairEvalSet, measures: Measures, place: int) -> SampleRow:
    """Describe the image at `place` in a group's `measures`, which is shown as `case`."""
    return {
        "case": case,
        "name": eval_set.split.name(int(measures["id"][place])),
        "psnr": float(measures["psnr"][place]),
        "input psnr": float(measures["input psnr"][place]),
    }


def _row(triple: Tensor) -> Tensor:
    """Where the output errs most. Dim pictures are brightened, all three alike."""
    rows, columns = window_of_most((triple[1] - triple[2]).square().mean(0), _SIDE)
    crops = triple[:, :, rows, columns]
    peak = float(crops[2].max())
    return as_row(crops / (peak if 0 < peak < 0.5 else 1), _SIDE)


def window_of_most(values: Tensor, side: int) -> tuple[slice, slice]:
    """The rows and columns of the crop of `values` [H, W] with the largest mean."""
    height, width = (min(side, one) for one in values.shape)
    means = F.avg_pool2d(values[None], (height, width), side // 3)[0]
    top, left = (side // 3 * one for one in divmod(int(means.argmax()), means.shape[1]))
    return slice(top, top + height), slice(left, left + width)


def as_row(crops: Tensor, side: int) -> Tensor:
    """`crops` [N, C, H, W] beside each other, each enlarged and filled to a square."""
    height, width = crops.shape[2:]
    factor = side // max(height, width)
    crops = crops.clamp(0, 1).repeat_interleave(factor, 2).repeat_interleave(factor, 3)
    padding = (0, side + _GAP - factor * width, 0, side + _GAP - factor * height)
    return torch.cat(F.pad(crops, padding, value=1).unbind(), 2)
