"""The model under evaluation, and what is known of its training."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn

from scotopic.data.pixels import Shape
from scotopic.errors import InputError, NewerFormatError
from scotopic.models.blueprint import Blueprint
from scotopic.models.classifier import Classifier
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.runs.classifiers import Counts, Saved, read_model, saved_from
from scotopic.runs.config import read_options, read_record
from scotopic.runs.folder import CONFIG, MODEL

_OTHER_MODELS = (
    "Give a run folder, an .onnx file or timm:NAME; or for weights from elsewhere, "
    "timm:NAME or package.module:factory with --weights."
)


@dataclass(frozen=True)
class RunRecord:
    """What a run's folder says of a model, beyond its own file."""

    fingerprints: dict[str, str] = field(default_factory=dict)
    report_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Subject:
    """`build` gives a module from images of `shape`, with `white` made 1, to `classes`' logits."""

    build: Callable[[], nn.Module]
    classes: Sequence[str]
    shape: Shape
    white: float = 1
    settings: Mapping[str, Any] = field(default_factory=dict)  # Of a model from elsewhere.
    # The rest is known only of our own.
    training: Mapping[str, Any] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)
    given_classes: Sequence[str] | None = None  # As its data numbered them, if not as `classes`.
    seen: list[str] | None = None
    counts: Counts = field(default_factory=Counts)
    record: RunRecord = field(default_factory=RunRecord)

    @property
    def seed(self) -> int:
        """That of the run's splits and held-out noise."""
        return int(self.training.get("data_seed", self.training.get("seed", 0)))


def run_subject(model: str | os.PathLike[str], *, allow_code: bool) -> Subject:
    saved = read_model(model, allow_code=allow_code, remedy=_OTHER_MODELS)
    return _subject(saved, lambda: saved.build(Classifier), run_record(saved.path))


def exported_subject(network: OnnxNetwork, path: Path, document: Mapping[str, Any]) -> Subject:
    saved = saved_from(path, {}, document)
    try:
        record = TypeAdapter(RunRecord).validate_python(document.get("record", {}))
    except ValidationError:
        raise InputError(f"The metadata of {path} is damaged. Export it again.") from None
    return _subject(saved, lambda: _Exported(network, saved.blueprint), record)


def run_record(model: Path) -> RunRecord:
    """Empty if the model has left its run folder."""
    config = model.with_name(CONFIG)
    try:
        if model.name == MODEL:
            names = read_options(config).get("report_by", ())
            return RunRecord(read_record(config).fingerprints, tuple(names))
    except NewerFormatError:  # Going on would score the images that it trained on.
        raise
    except InputError:  # No config, or another program's.
        pass
    return RunRecord()


def _subject(saved: Saved, build: Callable[[], nn.Module], record: RunRecord) -> Subject:
    channels, height, width = saved.blueprint.shape
    return Subject(
        build,
        saved.blueprint.classes,
        (channels, height, width),
        saved.blueprint.white,
        training=saved.training,
        reading=saved.reading,
        given_classes=saved.blueprint.given_classes,
        seen=saved.seen,
        counts=saved.counts,
        record=record,
    )


class _Exported(nn.Module):
    """The graph applies the white level itself, and keeps the data's own order of classes."""

    white: Tensor

    def __init__(self, network: OnnxNetwork, blueprint: Blueprint) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("white", torch.tensor(float(blueprint.white)))
        places = {name: n for n, name in enumerate(blueprint.given_classes or blueprint.classes)}
        self._order = [places[name] for name in blueprint.classes]

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images * self.white)
        return logits[:, self._order]
