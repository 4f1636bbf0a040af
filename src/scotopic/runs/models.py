"""Read and write `model.safetensors`: the weights, with the task and options as metadata."""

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
from scotopic.options.checks import Options, validate_options
from scotopic.options.data import DATA_OPTIONS
from scotopic.options.models import check_code_allowed
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.options.train import COMMON_OPTIONS, TrainOptions
from scotopic.runs.config import read_options, read_record
from scotopic.runs.files import FORMAT
from scotopic.runs.folder import CHECKPOINT, CONFIG, MODEL, RESULTS
from scotopic.runs.legacy.cropping import cropping_from_data
from scotopic.runs.legacy.migrations import migrated_model, migrated_reading, migrated_weights
from scotopic.runs.legacy.splits import embedded_record
from scotopic.runs.replacement import readable_folder
from scotopic.runs.splits import ImageRecord
from scotopic.runs.tensors import read_tensors, write_tensors

if TYPE_CHECKING:
    from torch import Tensor, nn

# The training options that an evaluation needs in order to name the model and reproduce its test
# noise, even without the run folder.
_STORED_TRAINING_OPTIONS = (
    *("method", "mix", "degrade", "keep_together", "robust_light", "seed", "data_seed"),
    "repeats",
    *NOISE_OPTIONS,
)
# The options for reading data that a model stores. Paths on the training machine are left out.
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
    """Hashes of whole splits, by which a model recognises its training data.

    They reveal nothing about any single image, so they can be shared with the model.
    """

    fingerprints: dict[str, str]  # A hash of each split, as it was read.
    held_out: str  # The fingerprint of the test split.
    first_format: int = FORMAT  # The file format in which the run began.


@dataclass(frozen=True)
class RunRecord:
    """The facts about a model that are stored in its run folder's `config.toml`."""

    fingerprints: dict[str, str] = field(default_factory=dict)
    report_by: tuple[str, ...] = ()
    data: str = ""  # The path of the training data.
    first_format: int = FORMAT  # The file format in which the run began.


def run_record(model: Path) -> RunRecord:
    """Read the facts about a run's data from the `config.toml` beside the model file `model`.

    The record is empty if the model has been renamed or moved out of its run folder.
    """
    config = model.with_name(CONFIG)
    try:
        if model.name == MODEL:
            names = read_options(config).get("report_by", ())
            record = read_record(config)
            return RunRecord(record.fingerprints, tuple(names), record.data, record.first_format)
    # Without the record, the model could be scored on images that it trained on.
    except NewerFormatError:
        raise
    except InputError:  # There is no config, or it belongs to another program.
        pass
    return RunRecord()


@dataclass(frozen=True)
class SavedModel(Generic[B]):
    """The contents of a model file, from which the network can be built.

    Attributes:
        path: The file.
        weights: The state dict.
        document: All of the file's metadata.
        config: The task's dataclass of everything that defines the model besides its weights.
        training: The stored training options.
        data_options: The stored options for reading data.
    """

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
        """Validate a model file's metadata, and build the object with a config of type `kind`."""
        config = _validated(path, document.get("blueprint"), kind)
        training, reading = _options_in(document, path)
        reading = migrated_reading(reading, document, path)
        return cls(path, weights, document, config, training, reading)

    @property
    def seed(self) -> int:
        """Return the seed of the run's splits and of the noise in its held-out images."""
        return int(self.training.get("data_seed", self.training["seed"]))

    @property
    def earlier_head(self) -> dict[str, Tensor]:
        """Return the last layer's weights from before it was refitted on the validation images.

        The result is empty if it was never refitted.
        """
        keys = (key for key in self.weights if key.startswith(EARLIER_HEAD))
        return {key.removeprefix(EARLIER_HEAD): self.weights[key] for key in keys}

    @cached_property
    def record(self) -> RunRecord:
        """Return the path and fingerprints of the training data, and the run's first file format.

        They come from the config in the model's run folder. An exported or moved model has only
        what its own file stores.
        """
        if "record" in self.document:  # An exported file carries the record itself.
            record = self.entry("record", RunRecord)
        else:
            record = run_record(self.path)
            if self.hashes and record.fingerprints != self.hashes.fingerprints:
                record = RunRecord(self.hashes.fingerprints, first_format=self.hashes.first_format)
        stored_format = self.document.get("format", FORMAT)
        return replace(record, first_format=min(record.first_format, stored_format))

    @cached_property
    def hashes(self) -> DataHashes | None:
        """Return the hashes of the training data's splits, or None if the file has none."""
        return self.entry("data", DataHashes) if "data" in self.document else None

    @cached_property
    def images(self) -> ImageRecord:
        """Return the record of the images that the model trained on.

        Most of it is stored in the run folder, so little is known if the model has been moved.
        """
        try:
            embedded = embedded_record(self.document)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise no_model(self.path) from None
        fingerprints = self.record.fingerprints
        if not fingerprints or run_record(self.path).fingerprints != fingerprints:
            return ImageRecord(fingerprints, embedded)
        return ImageRecord.read(self.path.parent, fingerprints, embedded)

    @cached_property
    def cropping(self) -> Cropping | None:
        """Return how the training images were cropped to boxes, or None if they were not."""
        if self.document.get("cropping"):
            return self.entry("cropping", Cropping)
        return cropping_from_data(self.document, self.record.data, self.data_options)

    def entry(self, name: str, kind: type[T]) -> T:
        """Return the metadata entry `name`, validated as the type `kind`."""
        return _validated(self.path, self.document.get(name), kind)

    def build(self, make: Callable[[B], M]) -> M:
        """Build the network with `make(config)`, load its weights, and return it.

        The model is on the CPU and in evaluation mode.
        """
        try:
            with torch.random.fork_rng([]):  # Loading must not change the caller's random state.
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
    """Write `model.safetensors` in `folder`, with the weights, the config and the options.

    `more` holds any further metadata entries of the task.
    """
    document = {"task": options.task, "blueprint": asdict(config), **more}
    document |= {"data": asdict(hashes)} if hashes else {}
    for part, names in (("training", _STORED_TRAINING_OPTIONS), ("reading", STORED_DATA_OPTIONS)):
        document[part] = {k: v for k, v in options.flat().items() if k in names}
    write_tensors(folder / MODEL, weights, document)


def read_model(
    run: str | os.PathLike[str], kind: type[B], *, allow_code: bool, remedy: str = REMEDY
) -> SavedModel[B]:
    """Read the model of a run folder or a model file, without building the network.

    `kind` is the type of its config. If the config names the user's code as its model, that needs
    `allow_code`. `remedy` is the advice in the error for a missing or unreadable file.
    """
    path = model_file(run, remedy)
    weights, document = read_tensors(path, remedy)
    saved = SavedModel.of(path, migrated_weights(weights), migrated_model(document), kind)
    check_code_allowed(getattr(saved.config, "model", None), path, allowed=allow_code)
    return saved


def stored_task(run: str | os.PathLike[str]) -> str | None:
    """Return the name of the task that a run's model stores, or None if it cannot be read.

    No error is raised here, because `read_model` will report the problem.
    """
    with suppress(InputError, OSError):
        return read_tensors(model_file(run), "", values=False)[1].get("task")
    return None


def _validated(path: Path, entry: object, kind: type[T]) -> T:
    """Convert an `entry` of the model file at `path` to `kind`, or raise an `InputError`."""
    try:
        return TypeAdapter(kind).validate_python(entry)
    except ValidationError:
        raise no_model(path) from None


def model_file(run: str | os.PathLike[str], remedy: str = REMEDY) -> Path:
    """Return the path of the model file of `run`, which is a run folder or the file itself.

    Raises an `InputError` if it is missing or an ONNX file, or if the run has not finished.
    """
    path = readable_folder(Path(run).expanduser())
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
    """Return a model's stored training options and data options, ignoring unknown names."""
    try:
        training, reading = (
            validate_options(
                {k: v for k, v in document[part].items() if k in known}, COMMON_OPTIONS
            )
            for part, known in (
                ("training", _STORED_TRAINING_OPTIONS),
                ("reading", STORED_DATA_OPTIONS),
            )
        )
    except (AttributeError, KeyError, TypeError):
        raise no_model(path) from None
    if not {"method", "mix", "degrade", "corruption", "seed"} <= training.keys():
        raise no_model(path)
    return training, reading


def no_model(path: Path) -> InputError:
    """Return the error for a file whose weights or metadata do not describe a valid model."""
    return InputError(f"{path} does not hold the weights of a model. {REMEDY}")
