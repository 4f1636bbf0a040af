"""`model.safetensors` of a run that restores images."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from scotopic.models.factories import check_allowed
from scotopic.models.restorer import Restorer, RestorerBlueprint
from scotopic.options.train import RESTORE, TrainOptions
from scotopic.runs.folder import MODEL
from scotopic.runs.model_files import model_file, no_model, origin_from, origin_of
from scotopic.runs.tensors import read_tensors, write_tensors

Model = TypeVar("Model", bound=Restorer)


def write_restorer(
    folder: Path, blueprint: RestorerBlueprint, weights: Mapping[str, Tensor], options: TrainOptions
) -> None:
    document = {"task": RESTORE, "blueprint": asdict(blueprint), **origin_of(options)}
    write_tensors(folder / MODEL, weights, document)


@dataclass(frozen=True)
class SavedRestorer:
    path: Path
    weights: Mapping[str, Tensor]
    blueprint: RestorerBlueprint
    training: dict[str, Any]
    reading: dict[str, Any]

    def build(self, kind: type[Model]) -> Model:
        """On the CPU, and in evaluation mode."""
        try:
            with torch.random.fork_rng([]):
                model = kind(self.blueprint)
            model.load_state_dict(self.weights)
        except (KeyError, RuntimeError, ValueError):
            raise no_model(self.path) from None
        return model.eval()


def read_restorer(run: str | os.PathLike[str], *, allow_code: bool) -> SavedRestorer:
    path = model_file(run)
    weights, document = read_tensors(path, "")
    try:
        blueprint = TypeAdapter(RestorerBlueprint).validate_python(document.get("blueprint"))
    except ValidationError:
        raise no_model(path) from None
    check_allowed(blueprint.model, path, allowed=allow_code)
    return SavedRestorer(path, weights, blueprint, *origin_from(document, path))
