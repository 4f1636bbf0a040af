"""The defaults that a new run takes from the run that `--weights` names."""

from dataclasses import dataclass
from typing import Any

from scotopic.data.datasets.layouts import Data, source_of
from scotopic.errors import InputError
from scotopic.options.checks import Options
from scotopic.options.models import FAST, is_published
from scotopic.options.train import Exposure
from scotopic.runs.weights import read_start


@dataclass(frozen=True)
class _Network:
    """What any task's config may say of its network."""

    model: str
    shape: tuple[int, int, int] | None = None
    network_size: tuple[int, int] | None = None
    exposure: Exposure | None = None
    width: int | None = None


def with_start(data: Data, given: Options) -> dict[str, Any]:
    """The run's seed for the splits comes too, so that what it trained on is not held out."""
    start = read_start(given["weights"], _Network)
    network, task = start.config, start.document.get("task")
    if given.get("task") not in (None, task):
        raise InputError(
            f"{given['weights']} was trained to {task}, and this task is to {given['task']}. "
            "Give --weights a run of that task, or drop it."
        )
    found = {"task": task, "model": network.model, "data_seed": start.seed}
    if start.images.seen is None and start.record.data == source_of(data):
        found["keep_together"] = start.training.get("keep_together", False)  # For the same cut.
        found |= {name: one for name, one in start.data_options.items() if name == "split_by"}
    if network.shape:
        found["image_size"] = f"{network.shape[2]}x{network.shape[1]}"
        found["exposure"] = network.exposure or "none"
    if network.model == FAST and given.get("model") in (None, FAST):
        found["width"] = network.width
    if network.network_size and not is_published(network.model):
        found["network_size"] = max(network.network_size)
    return found | {name: value for name, value in given.items() if value is not None}
