"""The results of `predict` and `Predictor`."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from scotopic.data.datasets.manifests.geometry import Corners


class Burst(NamedTuple):
    """A burst of frames that a camera took in quick succession, with one label for all of them."""

    number: int
    camera: str  # The folder of its first file.
    start: datetime | None  # From EXIF, by the camera's own clock.
    frames: int
    label: str
    confidence: float
    trusted: bool | None
    reason: str
    counts: dict[str, int]  # For each class, the highest count in any one frame.


class _Judgement:
    """The extra attributes of a prediction, such as whether its label can be trusted.

    They are not tuple items, so that a row unpacks into three values, or four with a box.
    """

    trusted: bool | None
    reason: str
    top: list[tuple[str, float]]
    from_detector: bool = False  # The label is a detector's own, and the model was not run.
    burst: Burst | None = None
    time: datetime | None = None


class _Row(NamedTuple):
    path: str
    label: str
    confidence: float


class _BoxRow(NamedTuple):
    path: str
    label: str
    confidence: float
    box: Corners | None  # In pixels of the upright image.


class Prediction(_Row, _Judgement):
    """A classifier's answer for one image, frame or clip. It unpacks as (path, label, confidence).

    `trusted` says whether to rely on the label, and is None if the model was not calibrated.
    `reason` says why not. `top` lists the likeliest labels as (label, confidence). If the input
    lists boxes, `box` is the fourth item: (left, top, right, bottom) in pixels. If bursts were
    asked for, `burst` has the verdict on its whole burst, and `time` is when it was taken.
    """

    box: Corners | None = None


class BoxPrediction(_BoxRow, _Judgement):
    """A `Prediction` for a box in an image. It unpacks as (path, label, confidence, box)."""


class Restored(NamedTuple):
    """A file that a restorer read, and the file that it wrote."""

    path: str
    output: Path
