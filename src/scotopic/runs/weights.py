"""`model.safetensors`: a classifier's weights, with its blueprint and its training as metadata."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from scotopic.errors import InputError
from scotopic.models.blueprint import Blueprint
from scotopic.models.classifier import Classifier, LoadedClassifier
from scotopic.models.factories import check_allowed
from scotopic.options.checks import all_checked
from scotopic.options.data import DATA_OPTIONS
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.options.train import COMMON_OPTIONS, TrainOptions
from scotopic.runs.folder import CONFIG, MODEL
from scotopic.runs.tensors import read_tensors, write_tensors

Model = TypeVar("Model", bound=Classifier)

# What an evaluation needs to name the model, and to repeat its test noise, without the run folder.
_TRAINING = ("method", "mix", "degrade", "seed", "data_seed", *NOISE_OPTIONS)
# How its data was read. Paths of the machine that trained it stay out.
READING = tuple(name for name in DATA_OPTIONS if name not in ("image_root", "skip_unreadable"))
_REMEDY = "Give the folder that scotopic train wrote."


def write_model(
    folder: Path,
    blueprint: Blueprint,
    weights: Mapping[str, Tensor],
    options: TrainOptions,
    seen: Sequence[str],
    counts: Mapping[str, Any],
) -> None:
    """`seen` are the corruptions that training met, and `counts` its images by class and group."""
    document = {
        "task": "classify",
        "blueprint": asdict(blueprint),
        "training": {name: value for name, value in options.flat().items() if name in _TRAINING},
        "seen": list(seen),
        "counts": counts,
        "reading": {name: value for name, value in options.flat().items() if name in READING},
    }
    write_tensors(folder / MODEL, weights, document)


@dataclass(frozen=True)
class Counts:
    """The training images of each class, and of each group that the columns `by` make."""

    classes: dict[str, int] = field(default_factory=dict)
    by: list[str] = field(default_factory=list)
    groups: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Saved:
    path: Path
    weights: Mapping[str, Tensor]
    blueprint: Blueprint
    training: dict[str, Any]
    reading: dict[str, Any]
    seen: list[str]
    counts: Counts

    def build(self, kind: type[Model]) -> Model:
        """On the CPU, and in evaluation mode."""
        try:
            with torch.random.fork_rng([]):  # Loading must not move the caller's random numbers.
                model = kind(self.blueprint)
            model.load_state_dict(self.weights)
        except (KeyError, RuntimeError):
            raise _no_model(self.path) from None
        return model.eval()


def load(run: str | os.PathLike[str], *, allow_code: bool = False) -> LoadedClassifier:
    """The selected model of a run, on the CPU and in evaluation mode.

    It is an `nn.Module` from images [N, C, H, W], as `read_image` gives them, to logits in the
    order of its `classes`. It resizes them and applies the white level itself. `run` is the run's
    folder, or its `model.safetensors` alone. A `package.module:factory` needs `allow_code`.
    """
    return read_model(run, allow_code=allow_code).build(LoadedClassifier)


def read_model(run: str | os.PathLike[str], *, allow_code: bool, remedy: str = _REMEDY) -> Saved:
    path = Path(run).expanduser()
    if path.is_dir() and not (path / MODEL).exists():
        if (path / CONFIG).exists():
            remedy = "Its first epoch has not finished: wait for it, or train with --resume."
        raise InputError(f"{path} holds no {MODEL}. {remedy}")
    if not path.exists():
        raise InputError(f"{path} does not exist. {remedy}")
    path = path / MODEL if path.is_dir() else path
    saved = saved_from(path, *read_tensors(path, remedy))
    check_allowed(saved.blueprint.model, path, allowed=allow_code)
    return saved


def saved_from(path: Path, weights: Mapping[str, Tensor], document: Mapping[str, Any]) -> Saved:
    try:
        blueprint = TypeAdapter(Blueprint).validate_python(document["blueprint"])
        training = all_checked(document["training"], COMMON_OPTIONS)
        reading = all_checked(document["reading"], COMMON_OPTIONS)
        seen = TypeAdapter(list[str]).validate_python(document["seen"])
        counts = TypeAdapter(Counts).validate_python(document.get("counts", {}))
    except (AttributeError, KeyError, TypeError, ValidationError):
        raise _no_model(path) from None
    if not {"method", "mix", "degrade", "corruption", "seed"} <= training.keys():
        raise _no_model(path)
    return Saved(path, weights, blueprint, training, reading, seen, counts)


def _no_model(path: Path) -> InputError:
    return InputError(f"{path} does not hold the weights of a model. {_REMEDY}")
