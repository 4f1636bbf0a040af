"""Input, output and target side by side: the worst cases, a typical one and the best."""

import io
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from scotopic.evaluation.restoration import Measures, PairExam, outputs_of
from scotopic.models.restorer import Restorer

_SIDE, _GAP = 96, 2


def crop_sheet(
    exam: PairExam, model: Restorer, group: str, measures: Measures
) -> tuple[bytes, list[dict[str, Any]]]:
    """A PNG with a row for each of a few images of `group`, and what each row shows."""
    order = measures["psnr"].argsort().tolist()
    cases = {order[-1]: "best", order[len(order) // 2]: "median"}
    cases |= dict(
        zip(order[2::-1], ["third worst", "second worst", "worst"][-len(order) :], strict=True)
    )
    rows, shown = [], []
    for place in sorted(cases, key=order.index):
        ids = measures["id"][place : place + 1]
        versions = {name: images for name, *images in exam.versions(ids)}
        inputs, targets = versions.get(group) or list(versions.values())[-1]
        rows.append(_row(torch.cat([inputs, outputs_of(model, inputs), targets])))
        scores = {key: float(measures[key][place]) for key in ("psnr", "input psnr")}
        shown.append({"case": cases[place], "name": exam.split.name(int(ids)), **scores})
    sheet = torch.cat(rows, 1).permute(1, 2, 0)
    sheet = sheet if sheet.shape[2] == 3 else sheet.mean(2)
    file = io.BytesIO()
    Image.fromarray((sheet * 255).round().byte().numpy()).save(file, "PNG")
    return file.getvalue(), shown


def _row(triple: Tensor) -> Tensor:
    """Where the output errs most. Dim pictures are brightened, all three alike."""
    height, width = (min(_SIDE, side) for side in triple.shape[2:])
    errors = (triple[1] - triple[2]).square().mean(0, keepdim=True)
    means = F.avg_pool2d(errors, (height, width), _SIDE // 3)[0]
    top, left = (_SIDE // 3 * one for one in divmod(int(means.argmax()), means.shape[1]))
    crops = triple[:, :, top : top + height, left : left + width]
    peak = float(crops[2].max())
    crops = (crops / (peak if 0 < peak < 0.5 else 1)).clamp(0, 1)
    factor = _SIDE // max(height, width)
    crops = crops.repeat_interleave(factor, 2).repeat_interleave(factor, 3)
    padding = (0, _SIDE + _GAP - factor * width, 0, _SIDE + _GAP - factor * height)
    return torch.cat(F.pad(crops, padding, value=1).unbind(), 2)
