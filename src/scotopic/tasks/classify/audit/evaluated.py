"""The model under evaluation, and what is known of its training."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn

from scotopic.data.levels import Levels
from scotopic.data.pixels import Shape
from scotopic.data.seen import Seen
from scotopic.data.windows import Proportions
from scotopic.errors import InputError
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.options.checks import Options
from scotopic.runs.models import RunRecord, SavedModel, read_model, run_record
from scotopic.tasks.classify.blueprint import Blueprint
from scotopic.tasks.classify.model import Classifier
from scotopic.tasks.classify.recipe import RECIPE

_OTHER_MODELS = (
    "Give a run folder, an .onnx file or timm:NAME; or for weights from elsewhere, "
    "timm:NAME or package.module:factory with --weights."
)


@dataclass(frozen=True)
class Counts:
    """The training images of each class, and of each group that the columns `by` make."""

    classes: dict[str, int] = field(default_factory=dict)
    by: list[str] = field(default_factory=list)
    groups: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class EvaluatedModel:
    """`build` gives a module from images of `shape`, with white at 1, to `classes`' logits."""

    build: Callable[[], nn.Module]
    classes: Sequence[str]
    shape: Shape
    levels: Levels = field(default_factory=Levels)
    proportions: Proportions | None = None
    settings: Options = field(default_factory=dict)  # Of a model from elsewhere.
    # The rest is known only of our own.
    training: Options = field(default_factory=dict)
    data_options: Options = field(default_factory=dict)
    given_classes: Sequence[str] | None = None  # As its data numbered them, if not as `classes`.
    seen: list[str] | None = None
    counts: Counts = field(default_factory=Counts)
    record: RunRecord = field(default_factory=RunRecord)
    folder: Path | None = None  # The folder of the model's file, unless it is an export.
    images_seen: Seen | None = None
    grey_share: float | None = None  # Of the training images.
    fitted_validation: bool = False  # Its last fit included its validation images.

    @property
    def seed(self) -> int:
        """That of the run's splits and held-out noise."""
        return int(self.training.get("data_seed", self.training.get("seed", 0)))


def evaluated_run(model: str | os.PathLike[str], *, allow_code: bool) -> EvaluatedModel:
    saved = read_model(model, Blueprint, allow_code=allow_code, remedy=_OTHER_MODELS)
    return evaluated_saved(saved)


def evaluated_saved(saved: SavedModel[Blueprint]) -> EvaluatedModel:
    evaluated = _evaluated(saved, lambda: saved.build(Classifier), run_record(saved.path))
    return replace(evaluated, folder=saved.path.parent)


def evaluated_export(
    network: OnnxNetwork, path: Path, document: Mapping[str, Any]
) -> EvaluatedModel:
    if document.get("task") != RECIPE.task:
        raise InputError(
            f"Only a classifier's ONNX file can be scored. Give the run folder of {path}."
        )
    saved = SavedModel.of(path, {}, document, Blueprint)
    try:
        record = TypeAdapter(RunRecord).validate_python(document.get("record", {}))
    except ValidationError:
        raise InputError(f"The metadata of {path} is damaged. Export it again.") from None
    return _evaluated(saved, lambda: OnnxClassifier(network, saved.blueprint), record)


def _evaluated(
    saved: SavedModel[Blueprint], build: Callable[[], nn.Module], record: RunRecord
) -> EvaluatedModel:
    channels, height, width = saved.blueprint.shape
    return EvaluatedModel(
        build,
        saved.blueprint.classes,
        (channels, height, width),
        saved.blueprint.levels,
        saved.blueprint.proportions,
        training=saved.training,
        data_options=saved.data_options,
        given_classes=saved.blueprint.given_classes,
        seen=saved.entry("seen", list[str]),
        counts=saved.entry("counts", Counts),
        record=record,
        images_seen=saved.images_seen,
        grey_share=saved.blueprint.grey_share,
        fitted_validation=bool(saved.document.get("fitted_validation")),
    )


class OnnxClassifier(nn.Module):
    """The graph applies the white level itself, and keeps the data's own order of classes."""

    white: Tensor

    def __init__(self, network: OnnxNetwork, blueprint: Blueprint) -> None:
        super().__init__()
        self.network, self.blueprint = network, blueprint
        self.register_buffer("white", torch.tensor(float(blueprint.levels.as_read)))
        places = {name: n for n, name in enumerate(blueprint.given_classes or blueprint.classes)}
        self._order = [places[name] for name in blueprint.classes]

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images * self.white)
        return logits[:, self._order]

    def assess(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, doubts = self.network.every_output(images * self.white)
        return logits[:, self._order], doubts
