"""The types of what `scotopic.inspect` returns, and `scotopic inspect --json` prints."""

from typing import NotRequired, TypedDict

from scotopic.corruptions.sensor.estimate import NoiseFields


class Brightness(TypedDict):
    """Percentiles of the images' mean pixel values, as fractions of white."""

    min: float
    p5: float
    median: float
    p95: float
    max: float


class TrainingDefaults(TypedDict, total=False):
    """The options that `train` would choose for this data."""

    image_size: str  # For a classifier, as WIDTHxHEIGHT.
    channels: int  # For a classifier.
    model: str  # For a restorer.


class NoiseFit(NoiseFields):
    """The attributes of a `scotopic.NoiseEstimate`, and a sentence that summarises them."""

    summary: str


class PixelFacts(TypedDict, total=False):
    """The entries of an inspection that need decoded images. All are absent if none is readable."""

    sizes: dict[str, int]  # The number of images of each size, such as "640x480".
    channels: dict[str, int]  # The number of images with each number of channels.
    depths: dict[str, int]  # The number of images with each bit depth, such as "8-bit" or "float".
    white_level: float  # For a classifier.
    brightness: Brightness  # For a classifier.
    training: TrainingDefaults
    noise: NoiseFit
    paired: bool  # For a restorer: whether the images have targets.


class Contents(PixelFacts):
    """The entries of an inspection that describe the data: its layout, classes and counts."""

    layout: str  # How the data was read, such as "class folders".
    classes: list[str]  # Empty for a restorer.
    splits: dict[str, int]  # The number of images in each split.
    counts: dict[str, dict[str, int]]  # The number of images by split, and then by class.
    groups: dict[str, dict[str, int]]  # The number of images by split, and then by group.
    # For a classifier: the values of each column that has few enough to make groups.
    columns: NotRequired[dict[str, list[str]]]


class DataProblem(TypedDict):
    """One problem that `scotopic.inspect` found in the data, with its remedy."""

    kind: str  # Such as "unreadable".
    message: str
    remedy: str
    files: list[str]
    harmless: bool  # True if it was handled automatically, or does not affect any score.


class Inspection(Contents):
    """The result of `scotopic.inspect`."""

    format: int
    path: str  # Empty for data given as Python objects.
    task: str
    notes: list[str]  # The choices that were made in reading the data.
    problems: list[DataProblem]
