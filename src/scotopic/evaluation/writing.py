"""Write a model's scores on its test images, and pictures of them."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from scotopic.evaluation.eval_set import FULL_TEST
from scotopic.messages import WarningNote, log_notes, warnings_among
from scotopic.reports.metrics import Metric
from scotopic.runs.files import FORMAT, write_json
from scotopic.runs.folder import RESULTS, SCORES
from scotopic.runs.results import Outcome, Results, Timing
from scotopic.runs.tensors import write_tensors
from scotopic.status import elapsed_seconds

_LONGEST_SIDE = 160


def write_scores(
    folder: Path,
    metric: Metric,
    results: Outcome,
    scores: Mapping[str, Mapping[str, Tensor]],
    alarms: Sequence[str] = (),
) -> None:
    """Write `results.json` to `folder`, and the per-image scores that `compare` reads.

    `scores` maps "groups", and optionally "simulated", to a tensor [N] for each group. `alarms` are
    warnings, which are shown and also stored in the results. In a comparison, the shown ones say
    which run they are about.
    """
    run_name = f"In the run {folder.parent.name}/{folder.name}: " if FULL_TEST.get() else ""
    log_notes(WarningNote(run_name + alarm) for alarm in alarms)
    flat = {
        f"{kind}/{name}": values.float() for kind in scores for name, values in scores[kind].items()
    }
    write_tensors(folder / SCORES, flat, {})
    notes = [*map(WarningNote, alarms), *results["notes"]]
    seconds = elapsed_seconds()
    timing: Timing = {} if seconds is None else {"run_seconds": seconds}
    document: Results = {
        "format": FORMAT,
        "metric": metric.key,
        **results,
        "notes": notes,
        "warnings": warnings_among(notes),
        **timing,
    }
    write_json(folder / RESULTS, document)


def as_png(columns: Sequence[Sequence[Tensor]]) -> bytes:
    """Arrange images [C, H, W] of one shape in a grid of `columns`, and encode it as a PNG."""
    # Skip pixels rather than average them, which would smooth the noise away.
    stride = math.ceil(max(columns[0][0].shape[1:]) / _LONGEST_SIDE)
    strips = [
        torch.cat([image[:, ::stride, ::stride] for image in column], 1) for column in columns
    ]
    return png_of(torch.cat(strips, 2))


def png_of(image: Tensor) -> bytes:
    """Encode an image [C, H, W] in 0..1 as a PNG. Unless C is 3, the channels are averaged."""
    values, file = image.permute(1, 2, 0) if len(image) == 3 else image.mean(0), io.BytesIO()
    Image.fromarray((values * 255).round().byte().numpy()).save(file, "PNG")
    return file.getvalue()
