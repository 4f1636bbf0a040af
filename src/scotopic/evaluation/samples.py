"""A picture of what the model was tested on."""

import io
import math

import torch
from PIL import Image

from scotopic.evaluation.scoring import Exam

_ROWS = 4
_LONGEST_SIDE = 160


def contact_sheet(exam: Exam) -> bytes:
    """A PNG with a column for each group, and a row for one image of each of a few classes."""
    labels = exam.split.labels
    present = labels.unique()
    chosen = present[torch.linspace(0, len(present) - 1, min(_ROWS, len(present))).long()]
    ids = torch.stack([(labels == label).nonzero()[0, 0] for label in chosen])
    # Skip pixels rather than average them, which would smooth the noise away.
    stride = math.ceil(max(exam.split.shape[1:]) / _LONGEST_SIDE)
    columns = [images[:, :, ::stride, ::stride] for _, images in exam.versions(ids)]
    sheet = torch.cat(torch.cat(columns, 3).unbind(), 1)
    sheet = sheet.permute(1, 2, 0) if len(sheet) == 3 else sheet.mean(0)
    file = io.BytesIO()
    Image.fromarray((sheet * 255).round().byte().numpy()).save(file, "PNG")
    return file.getvalue()
