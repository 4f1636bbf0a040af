"""`scotopic.load`."""

import os
from typing import cast

from torch import nn
from typing_extensions import TypeVar

from scotopic.models.image_model import LoadedModel
from scotopic.runs.models import read_model
from scotopic.tasks.registry import task_of

# It depends on the run's task, and is a classifier unless the caller annotates another.
Model = TypeVar("Model", bound=nn.Module, default=LoadedModel)


def load(  # type: ignore[type-var]
    run: str | os.PathLike[str], *, allow_code: bool = False
) -> Model:
    """Load the selected model of a run, on the CPU and in evaluation mode.

    It is an `nn.Module` from images [N, C, H, W], as `read_image` gives them, to logits in the
    order of its `classes`. It resizes them and applies the white level itself. `run` is the run's
    folder, or its `model.safetensors` alone. A `package.module:factory` needs `allow_code`.

    A restorer gives images of the same size, as `read_image` would give their targets.
    """
    task = task_of(run)
    return cast(Model, read_model(run, task.config, allow_code=allow_code).build(task.loaded))
