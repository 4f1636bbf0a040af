"""`scotopic.load`."""

import os
from typing import Any

from scotopic.runs.models import read_model
from scotopic.tasks.registry import task_of


def load(run: str | os.PathLike[str], *, allow_code: bool = False) -> Any:
    """The selected model of a run, on the CPU and in evaluation mode.

    It is an `nn.Module` from images [N, C, H, W], as `read_image` gives them, to logits in the
    order of its `classes`. It resizes them and applies the white level itself. `run` is the run's
    folder, or its `model.safetensors` alone. A `package.module:factory` needs `allow_code`.

    A restorer gives images of the same size, as `read_image` would give their targets.
    """
    task = task_of(run)
    return read_model(run, task.config, allow_code=allow_code).build(task.loaded)
