"""The types of what `scotopic.inspect` returns, and `scotopic inspect --json` prints."""

from typing import NotRequired, TypedDict

from scotopic.corruptions.sensor.estimate import NoiseFields


class Brightness(TypedDict):
    """Percentiles of the images' mean values, as shares of white."""

    min: float
    p5: float
    median: float
    p95: float
    max: float


class TrainingDefaults(TypedDict, total=False):
    """What `train` would choose for this data."""

    image_size: str  # For a classifier, as WIDTHxHEIGHT.
    channels: int  # For a classifier.
    model: str  # For a restorer.


class NoiseFit(NoiseFields):
    """The attributes of a `scotopic.NoiseEstimate`, and a sentence that sums them up."""

    summary: str


class PixelFacts(TypedDict, total=False):
    """The entries that need decoded images. All are absent if no image can be read."""

    sizes: dict[str, int]  # The number of images of each size, such as "640x480".
    channels: dict[str, int]  # Likewise by the number of channels.
    depths: dict[str, int]  # Likewise by depth, such as "8-bit" or "float".
    white_level: float  # For a classifier.
    brightness: Brightness  # For a classifier.
    training: TrainingDefaults
    noise: NoiseFit
    paired: bool  # For a restorer: whether the images have targets.


class Contents(PixelFacts):
    """The entries that a task finds in the data."""

    layout: str  # How the data was read, such as "class folders".
    classes: list[str]  # Empty for a restorer.
    splits: dict[str, int]  # The number of images in each.
    counts: dict[str, dict[str, int]]  # The number of images by split, and then by class.
    groups: dict[str, dict[str, int]]  # The number of images by split, and then by group.
    # For a classifier: the values of each column that has few enough to make groups.
    columns: NotRequired[dict[str, list[str]]]


class DataProblem(TypedDict):
    kind: str  # Such as "unreadable".
    message: str
    remedy: str
    files: list[str]
    harmless: bool  # It has been dealt with, or leaves every figure true.


class Inspection(Contents):
    """The result of `scotopic.inspect`."""

    format: int
    path: str  # Empty for data given as Python objects.
    task: str
    notes: list[str]  # The choices that were made in reading the data.
    problems: list[DataProblem]
