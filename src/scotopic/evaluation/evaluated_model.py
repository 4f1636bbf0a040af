"""The model under evaluation, and what is known of its training."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from scotopic.data.pixels.arrays import Shape
from scotopic.data.pixels.white_level import Levels
from scotopic.data.pixels.windows import Proportions
from scotopic.errors import InputError
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.models.onnx_model import OnnxModel
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.options.checks import Options
from scotopic.runs.models import DataHashes, RunRecord, SavedModel, read_model
from scotopic.runs.splits import NO_RECORD, ImageRecord

_OTHER_MODELS = (
    "Give a run folder, an .onnx file or timm:NAME; or for weights from elsewhere, "
    "timm:NAME or package.module:factory with --weights."
)


@dataclass(frozen=True)
class Counts:
    """The number of training images in each class, and in each group of the columns `by`."""

    classes: dict[str, int] = field(default_factory=dict)
    by: list[str] = field(default_factory=list)
    groups: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class EvaluatedModel:
    """A model to evaluate, with its input format and what is known about its training.

    `build` returns a module that maps images of `shape`, with white at 1, to logits for `classes`.
    """

    build: Callable[[], nn.Module]
    classes: Sequence[str]
    shape: Shape
    levels: Levels = field(default_factory=Levels)
    proportions: Proportions | None = None
    # The preprocessing options of a model that was trained elsewhere.
    settings: Options = field(default_factory=dict)
    # The remaining fields are known only for models that scotopic trained.
    training: Options = field(default_factory=dict)
    data_options: Options = field(default_factory=dict)
    # The classes in the training data's own order, if that differs from `classes`.
    given_classes: Sequence[str] | None = None
    seen: list[str] | None = None  # The corruptions that it was trained on.
    counts: Counts = field(default_factory=Counts)
    record: RunRecord = field(default_factory=RunRecord)
    images: ImageRecord = NO_RECORD
    hashes: DataHashes | None = None
    grey_share: float | None = None  # The share of the training images that are greyscale.
    fitted_validation: bool = False  # Whether its final fit included the validation images.

    @property
    def seed(self) -> int:
        """Return the seed of the run's data splits and held-out noise."""
        return int(self.training.get("data_seed", self.training.get("seed", 0)))


def evaluated_run(model: str | os.PathLike[str], *, allow_code: bool) -> EvaluatedModel:
    """Load a run folder or model file for evaluation."""
    saved = read_model(model, ModelConfig, allow_code=allow_code, remedy=_OTHER_MODELS)
    return evaluated_saved(saved)


def evaluated_saved(saved: SavedModel[ModelConfig]) -> EvaluatedModel:
    """Wrap a saved model that has already been read, for evaluation."""
    return _evaluated(saved, lambda: saved.build(ImageModel))


def evaluated_export(
    network: OnnxNetwork, path: Path, document: Mapping[str, Any], task: str
) -> EvaluatedModel:
    """Wrap an ONNX file that scotopic exported, for evaluation.

    `document` is the file's metadata. Raises `InputError` unless the file is for `task`.
    """
    if document.get("task") != task:
        raise InputError(
            f"Only a classifier's ONNX file can be scored. Give the run folder of {path}."
        )
    saved = SavedModel.of(path, {}, document, ModelConfig)
    return _evaluated(saved, lambda: OnnxModel(network, saved.config))


def _evaluated(saved: SavedModel[ModelConfig], build: Callable[[], nn.Module]) -> EvaluatedModel:
    """Collect the metadata of `saved` in an `EvaluatedModel`, whose network `build` creates."""
    channels, height, width = saved.config.shape
    return EvaluatedModel(
        build,
        saved.config.classes,
        (channels, height, width),
        saved.config.levels,
        saved.config.proportions,
        training=saved.training,
        data_options=saved.data_options,
        given_classes=saved.config.given_classes,
        seen=saved.entry("seen", list[str]),
        counts=saved.entry("counts", Counts),
        record=saved.record,
        images=saved.images,
        hashes=saved.hashes,
        grey_share=saved.config.grey_share,
        fitted_validation=bool(saved.document.get("fitted_validation")),
    )
