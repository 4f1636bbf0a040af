"""The keyword arguments of the Python functions, for editors and type checkers.

Each keyword has the name of a flag, which `scotopic COMMAND --help-all` explains. `None` leaves an
option at its default. At run time, values are validated against the definitions in the other
modules of this package. A test checks that those definitions and these keywords agree.
"""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, Protocol, TypedDict

from scotopic.options.noise import Ladder
from scotopic.options.sensor import Encoding, Sensor
from scotopic.options.train import Brightness, Exposure, Precision, Schedule, Selection


class Array(Protocol):
    """A NumPy array or a tensor, as a protocol so that neither library has to be imported."""

    @property
    def shape(self) -> tuple[int, ...]: ...


PathName = str | PathLike[str]
Columns = str | Sequence[str]
Numbers = Sequence[float] | Array


class _Reading(TypedDict, total=False):
    """The keywords that control how data is read, in every function that reads labelled data."""

    white_level: float | None
    axes: str | None
    hdf5_dataset: str | None
    skip_unreadable: bool | None
    split_by: str | None
    path_column: str | None
    label_column: str | None
    split_column: str | None
    severity_column: str | None
    box_columns: Columns | None
    empty_class: str | None
    split_names: Sequence[str] | None
    image_root: PathName | None


class _Data(_Reading, total=False):
    """The keywords for reading data, including those that `review` does not take."""

    keep_proportions: bool | None
    group: Columns | Array | None
    target_column: str | None


class _Camera(TypedDict, total=False):
    """The keywords that describe how a camera's pixel values relate to light."""

    black_level: float | None
    encoding: Encoding | None


class _Scoring(_Data, _Camera, total=False):
    """The keywords for scoring a model: the data, the simulated corruptions and the device."""

    corruption: str | Sensor | Sequence[str | Sensor] | None
    ladder: Ladder | None
    night_camera: Sequence[float] | None
    photons: Numbers | None
    stops: Numbers | None
    gain: float | Literal["auto"] | None
    read_noise: float | None
    row_noise: float | None
    dark_current: float | None
    sensor_bits: int | None
    device: str | None


class _Methods(TypedDict, total=False):
    """The hyperparameters of the built-in training methods."""

    rho: float | None
    ascent_share: float | None
    ascent_start: float | None
    eta: float | None
    adjustment: float | None
    adversary: Literal["published", "probe"] | None
    penalty: float | None
    warm_up: float | None
    reach: float | None
    upweight: float | None
    first_epochs: int | None
    critic_weight: float | None
    balance: bool | None
    critic_steps: int | None
    critic_width: int | None
    critic_optimizer: Literal["adam", "rmsprop", "sgd"] | None
    critic_lr: float | None
    gradient_penalty: float | None


class CompareKeywords(_Scoring, _Methods, total=False):
    """The options of `compare`: those of `train` that all of its runs can share."""

    task: str | None
    image_size: int | str | None
    keep_together: bool | None
    per_class: int | None
    data_seed: int | None
    report_by: Columns | None
    # The network.
    model: str | None
    width: int | None
    network_size: int | None
    exposure: Exposure | None
    weights: PathName | None
    freeze: bool | None
    probe: bool | None
    attention: bool | None
    unlabelled: PathName | Sequence[PathName] | None
    teacher: PathName | None
    calibrate: bool | None
    # Corruption and augmentation of the training images.
    robust_light: bool | None
    mix: Literal["none", "poisson"] | None
    degrade: bool | None
    tilt: float | None
    spare: float | None
    flip: bool | None
    shift: float | None
    # Restoring.
    patch_size: int | None
    epoch_patches: int | None
    noisy: bool | None
    repeats: bool | None
    movie_filter: bool | None
    neighbours: int | None
    brightness: Brightness | None
    noisy_targets: bool | None
    # Optimization.
    loss: Literal["cross-entropy", "mse", "rmse", "l1"] | None
    label_smoothing: float | None
    epochs: int | None
    batch_size: int | None
    optimizer: Literal["sgd", "adamw", "muon"] | None
    lr: float | None
    momentum: float | None
    weight_decay: float | None
    schedule: Schedule | None
    clip: float | None
    tail_index: float | None
    average: bool | None
    select: Selection | None
    min_group_size: int | None
    # The machine.
    accumulate: int | None
    precision: Precision | None
    compile: bool | None
    tensorboard: bool | None


class TrainKeywords(CompareKeywords, total=False):
    """The options of `train`."""

    method: str | None
    seed: int | None
    budget: float | None


class EvaluateKeywords(_Scoring, total=False):
    """The options of `evaluate`."""

    seed: int | None
    report_by: Columns | None
    target_class: str | int | None
    miss_rate: float | None
    # For a model that was trained elsewhere.
    weights: PathName | None
    classes: PathName | Sequence[str] | Sequence[int] | None
    image_size: int | str | None
    resize: Literal["stretch", "crop"] | None
    crop: float | None
    interpolation: Literal["bilinear", "bicubic", "lanczos", "nearest"] | None
    channel_order: Literal["rgb", "bgr"] | None
    scale: float | None
    mean: float | Numbers | None
    std: float | Numbers | None


class DiagnoseKeywords(_Scoring, total=False):
    """The options of `diagnose`. When the model is an `nn.Module`, only `seed` applies."""

    seed: int | None
    allow_code: bool


class InspectKeywords(_Data, _Camera, total=False):
    """The options of `inspect`."""

    image_size: int | str | None


class ReviewKeywords(_Reading, total=False):
    """The options of `review`."""

    unlabelled: PathName | Sequence[PathName] | None
    count: int | None
    report_by: Columns | None
