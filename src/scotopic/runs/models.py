"""`model.safetensors`: a model's weights, with its task, config and training as metadata."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from scotopic.data.datasets.annotations.cropping import Cropping
from scotopic.data.deferred import torch
from scotopic.errors import InputError, NewerFormatError
from scotopic.options.checks import Options, all_checked
from scotopic.options.data import DATA_OPTIONS
from scotopic.options.models import check_allowed
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.options.train import COMMON_OPTIONS, TrainOptions
from scotopic.runs.config import read_options, read_record
from scotopic.runs.files import FORMAT
from scotopic.runs.folder import CHECKPOINT, CONFIG, MODEL, RESULTS
from scotopic.runs.legacy.cropping import cropping_from_data
from scotopic.runs.legacy.migrations import migrated_model, migrated_reading, migrated_weights
from scotopic.runs.legacy.splits import embedded_record
from scotopic.runs.replacement import whole
from scotopic.runs.splits import ImageRecord
from scotopic.runs.tensors import read_tensors, write_tensors

if TYPE_CHECKING:
    from torch import Tensor, nn

# What an evaluation needs to name the model, and to repeat its test noise, without the run folder.
_TRAINING = (
    *("method", "mix", "degrade", "keep_together", "robust_light", "seed", "data_seed"),
    "repeats",
    *NOISE_OPTIONS,
)
# How its data was read. Paths of the machine that trained it stay out.
STORED_DATA_OPTIONS = tuple(
    name for name in DATA_OPTIONS if name not in ("image_root", "skip_unreadable")
)
# The prefix of the last layer's tensors as they were before it was fitted to validation images.
EARLIER_HEAD = "head_before_validation."
REMEDY = "Give the folder that scotopic train wrote."


B = TypeVar("B")
M = TypeVar("M", bound="nn.Module")
T = TypeVar("T")


@dataclass(frozen=True)
class DataHashes:
    """Hashes of whole splits, by which a model knows its own data. They name no single image."""

    fingerprints: dict[str, str]  # Of the data as it was found.
    held_out: str  # The fingerprint of the test split.
    first_format: int = FORMAT  # That in which the run began.


@dataclass(frozen=True)
class RunRecord:
    """What a run's folder says of a model, beyond its own file."""

    fingerprints: dict[str, str] = field(default_factory=dict)
    report_by: tuple[str, ...] = ()
    data: str = ""  # Its path.
    first_format: int = FORMAT  # That in which the run began.


def run_record(model: Path) -> RunRecord:
    """Empty if the model has left its run folder."""
    config = model.with_name(CONFIG)
    try:
        if model.name == MODEL:
            names = read_options(config).get("report_by", ())
            record = read_record(config)
            return RunRecord(record.fingerprints, tuple(names), record.data, record.first_format)
    except NewerFormatError:  # Going on would score the images that it trained on.
        raise
    except InputError:  # No config, or another program's.
        pass
    return RunRecord()


@dataclass(frozen=True)
class SavedModel(Generic[B]):
    """The `config` is a task's dataclass of all that defines a model besides its weights."""

    path: Path
    weights: Mapping[str, Tensor]
    document: Mapping[str, Any]
    config: B
    training: Options
    data_options: Options

    @classmethod
    def of(
        cls, path: Path, weights: Mapping[str, Tensor], document: Mapping[str, Any], kind: type[B]
    ) -> Self:
        config = _validated(path, document.get("blueprint"), kind)
        training, reading = _options_in(document, path)
        reading = migrated_reading(reading, document, path)
        return cls(path, weights, document, config, training, reading)

    @property
    def seed(self) -> int:
        """That of the run's splits and held-out noise."""
        return int(self.training.get("data_seed", self.training["seed"]))

    @property
    def earlier_head(self) -> dict[str, Tensor]:
        """The last layer before it was fitted to the validation images. Empty if it never was."""
        keys = (key for key in self.weights if key.startswith(EARLIER_HEAD))
        return {key.removeprefix(EARLIER_HEAD): self.weights[key] for key in keys}

    @cached_property
    def record(self) -> RunRecord:
        """What its run folder says of it; or away from there, what its own file does."""
        if "record" in self.document:  # An export.
            record = self.entry("record", RunRecord)
        else:
            record = run_record(self.path)
            if self.hashes and record.fingerprints != self.hashes.fingerprints:
                record = RunRecord(self.hashes.fingerprints, first_format=self.hashes.first_format)
        stored_format = self.document.get("format", FORMAT)
        return replace(record, first_format=min(record.first_format, stored_format))

    @cached_property
    def hashes(self) -> DataHashes | None:
        return self.entry("data", DataHashes) if "data" in self.document else None

    @cached_property
    def images(self) -> ImageRecord:
        """What is known of the images that it trained on. Little is, away from its run folder."""
        try:
            embedded = embedded_record(self.document)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise no_model(self.path) from None
        prints = self.record.fingerprints
        if not prints or run_record(self.path).fingerprints != prints:
            return ImageRecord(prints, embedded)
        return ImageRecord.read(self.path.parent, prints, embedded)

    @cached_property
    def cropping(self) -> Cropping | None:
        """How its training images were cropped, if they were."""
        if self.document.get("cropping"):
            return self.entry("cropping", Cropping)
        return cropping_from_data(self.document, self.record.data, self.data_options)

    def entry(self, name: str, kind: type[T]) -> T:
        return _validated(self.path, self.document.get(name), kind)

    def build(self, make: Callable[[B], M]) -> M:
        """On the CPU, and in evaluation mode."""
        try:
            with torch.random.fork_rng([]):  # Loading must not move the caller's random numbers.
                model = make(self.config)
            model.load_state_dict(
                {
                    key: value
                    for key, value in self.weights.items()
                    if not key.startswith(EARLIER_HEAD)
                }
            )
        except InputError:
            raise
        except (KeyError, RuntimeError, ValueError):
            raise no_model(self.path) from None
        return model.eval()


def write_model(
    folder: Path,
    options: TrainOptions,
    config: Any,
    weights: Mapping[str, Tensor],
    hashes: DataHashes | None = None,
    **more: Any,
) -> None:
    """Write the model's file. `more` are the task's own entries."""
    document = {"task": options.task, "blueprint": asdict(config), **more}
    document |= {"data": asdict(hashes)} if hashes else {}
    for part, names in (("training", _TRAINING), ("reading", STORED_DATA_OPTIONS)):
        document[part] = {k: v for k, v in options.flat().items() if k in names}
    write_tensors(folder / MODEL, weights, document)


def read_model(
    run: str | os.PathLike[str], kind: type[B], *, allow_code: bool, remedy: str = REMEDY
) -> SavedModel[B]:
    """`kind` is the type of the config. Its `model` may name the user's code."""
    path = model_file(run, remedy)
    weights, document = read_tensors(path, remedy)
    saved = SavedModel.of(path, migrated_weights(weights), migrated_model(document), kind)
    check_allowed(getattr(saved.config, "model", None), path, allowed=allow_code)
    return saved


def stored_task(run: str | os.PathLike[str]) -> str | None:
    """None if `run` is no readable model of ours. Reading it will then say what is wrong."""
    with suppress(InputError, OSError):
        return read_tensors(model_file(run), "", values=False)[1].get("task")
    return None


def _validated(path: Path, entry: object, kind: type[T]) -> T:
    """Convert an `entry` of the model file at `path` to `kind`, or refuse the file."""
    try:
        return TypeAdapter(kind).validate_python(entry)
    except ValidationError:
        raise no_model(path) from None


def model_file(run: str | os.PathLike[str], remedy: str = REMEDY) -> Path:
    path = whole(Path(run).expanduser())
    if (path / CHECKPOINT).exists() and (path / MODEL).exists() and not (path / RESULTS).exists():
        raise InputError(
            f"{path} has not finished training. Wait for it, or run: scotopic train DATA --out "
            f"{path} --resume. To use its best epoch so far, give {path / MODEL}."
        )
    if path.is_dir() and not (path / MODEL).exists():
        if (path / CONFIG).exists():
            remedy = "Its first epoch has not finished: wait for it, or train with --resume."
        raise InputError(f"{path} holds no {MODEL}. {remedy}")
    if not path.exists():
        raise InputError(f"{path} does not exist. {remedy}")
    if path.suffix.lower() == ".onnx" and path.is_file():
        raise InputError(
            f"{path} is for onnxruntime, and only predict and evaluate take one. {remedy}"
        )
    return path / MODEL if path.is_dir() else path


def _options_in(document: Mapping[str, Any], path: Path) -> tuple[Options, Options]:
    """Return the stored options of training and of reading data, ignoring unknown ones."""
    try:
        training, of_the_data = (
            all_checked({k: v for k, v in document[part].items() if k in known}, COMMON_OPTIONS)
            for part, known in (("training", _TRAINING), ("reading", STORED_DATA_OPTIONS))
        )
    except (AttributeError, KeyError, TypeError):
        raise no_model(path) from None
    if not {"method", "mix", "degrade", "corruption", "seed"} <= training.keys():
        raise no_model(path)
    return training, of_the_data


def no_model(path: Path) -> InputError:
    return InputError(f"{path} does not hold the weights of a model. {REMEDY}")
