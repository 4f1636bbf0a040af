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
from scotopic.models.restorer import LoadedRestorer
from scotopic.options.train import RESTORE, TrainOptions
from scotopic.runs.folder import MODEL
from scotopic.runs.model_files import REMEDY, model_file, no_model, origin_from, origin_of, restores
from scotopic.runs.restorers import read_restorer
from scotopic.runs.tensors import read_tensors, write_tensors

Model = TypeVar("Model", bound=Classifier)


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
        "seen": list(seen),
        "counts": counts,
        **origin_of(options),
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
            raise no_model(self.path) from None
        return model.eval()


def load(
    run: str | os.PathLike[str], *, allow_code: bool = False
) -> LoadedClassifier | LoadedRestorer:
    """The selected model of a run, on the CPU and in evaluation mode.

    It is an `nn.Module` from images [N, C, H, W], as `read_image` gives them, to logits in the
    order of its `classes`. It resizes them and applies the white level itself. `run` is the run's
    folder, or its `model.safetensors` alone. A `package.module:factory` needs `allow_code`.

    A restorer gives images of the same size, as `read_image` would give their targets.
    """
    if restores(run):
        return read_restorer(run, allow_code=allow_code).build(LoadedRestorer)
    return read_model(run, allow_code=allow_code).build(LoadedClassifier)


def read_model(run: str | os.PathLike[str], *, allow_code: bool, remedy: str = REMEDY) -> Saved:
    path = model_file(run, remedy)
    saved = saved_from(path, *read_tensors(path, remedy))
    check_allowed(saved.blueprint.model, path, allowed=allow_code)
    return saved


def saved_from(path: Path, weights: Mapping[str, Tensor], document: Mapping[str, Any]) -> Saved:
    if document.get("task") == RESTORE:
        raise InputError(
            f"{path} restores images, and this is for classifiers. Give its run folder."
        )
    try:
        blueprint = TypeAdapter(Blueprint).validate_python(document["blueprint"])
        seen = TypeAdapter(list[str]).validate_python(document["seen"])
        counts = TypeAdapter(Counts).validate_python(document["counts"])
    except (AttributeError, KeyError, TypeError, ValidationError):
        raise no_model(path) from None
    return Saved(path, weights, blueprint, *origin_from(document, path), seen, counts)
