"""A picture of what the model was tested on."""

import io
import math

import torch
from PIL import Image
from torch import Tensor

from scotopic.evaluation.scoring import Exam

_ROWS, _MOST_COLUMNS = 4, 6
_LONGEST_SIDE = 160


def contact_sheet(exam: Exam) -> tuple[bytes, list[str]]:
    """A PNG with a few images of each group in a column, and the columns' groups."""
    if exam.groups is None:
        labels = exam.split.labels
        firsts = [(labels == label).nonzero()[0, 0] for label in _spread(labels.unique(), _ROWS)]
        columns = dict(exam.versions(torch.stack(firsts)))
    else:
        shown = _spread(torch.arange(len(exam.groups.names)), _MOST_COLUMNS).tolist()
        members = {exam.groups.names[n]: (exam.groups.ids == n).nonzero()[:, 0] for n in shown}
        rows = min(_ROWS, *map(len, members.values()))
        columns = {name: exam.split.images(_spread(ids, rows)) for name, ids in members.items()}
    # Skip pixels rather than average them, which would smooth the noise away.
    stride = math.ceil(max(exam.split.shape[1:]) / _LONGEST_SIDE)
    sheet = torch.cat([images[:, :, ::stride, ::stride] for images in columns.values()], 3)
    sheet = torch.cat(sheet.unbind(), 1)
    sheet = sheet.permute(1, 2, 0) if len(sheet) == 3 else sheet.mean(0)
    file = io.BytesIO()
    Image.fromarray((sheet * 255).round().byte().numpy()).save(file, "PNG")
    return file.getvalue(), list(columns)


def _spread(values: Tensor, most: int) -> Tensor:
    return values[torch.linspace(0, len(values) - 1, min(most, len(values))).long()]
