"""The public function `scotopic.load`."""

import os
from typing import cast

from torch import nn
from typing_extensions import TypeVar

from scotopic.models.image_model import LoadedModel
from scotopic.runs.models import read_model
from scotopic.tasks.registry import task_of

# The model's type depends on the run's task. Type checkers assume a classifier, unless the caller
# annotates another type.
Model = TypeVar("Model", bound=nn.Module, default=LoadedModel)


def load(  # type: ignore[type-var]
    run: str | os.PathLike[str], *, allow_code: bool = False
) -> Model:
    """Load a run's trained model as an `nn.Module`, on the CPU and in evaluation mode.

    The module takes a batch of images [N, C, H, W], with values as `read_image` returns them, and
    applies the run's white level itself. A classifier also resizes the images, and returns logits
    in the order of its `classes` attribute. A restorer returns images of the same size, on the
    scale on which `read_image` would read their targets.

    Args:
        run: A run folder, or its `model.safetensors` file.
        allow_code: Allow importing the `package.module:factory` model that the run names.
    """
    task = task_of(run)
    return cast(Model, read_model(run, task.config, allow_code=allow_code).build(task.loaded))
