"""The defaults that a new run takes from the run that `--weights` names."""

from dataclasses import dataclass
from typing import Any

from scotopic.data.datasets.layouts import Data, source_of
from scotopic.errors import InputError
from scotopic.options.checks import Options
from scotopic.options.models import FAST, has_published_weights
from scotopic.options.train import Exposure
from scotopic.runs.weights import read_earlier_model


@dataclass(frozen=True)
class _Network:
    """The fields of a saved model's config that a new run can inherit, for any task."""

    model: str
    shape: tuple[int, int, int] | None = None
    network_size: tuple[int, int] | None = None
    exposure: Exposure | None = None
    width: int | None = None
    attention: bool = False


def with_inherited_options(data: Data, given: Options) -> dict[str, Any]:
    """Return `given`, with defaults added from the earlier run that `--weights` names.

    They include the task, the model and the image size. The seed of the splits is inherited too, so
    that images that the earlier run trained on are not held out.
    """
    start = read_earlier_model(given["weights"], _Network)
    network, task = start.config, start.document.get("task")
    if given.get("task") not in (None, task):
        raise InputError(
            f"{given['weights']} was trained to {task}, and this task is to {given['task']}. "
            "Give --weights a run of that task, or drop it."
        )
    inherited = {"task": task, "model": network.model, "data_seed": start.seed}
    if start.images.seen is None and start.record.data == source_of(data):
        # Inherit the rules of splitting, to get the same splits from the same data.
        inherited["keep_together"] = start.training.get("keep_together", False)
        inherited |= {
            name: value for name, value in start.data_options.items() if name == "split_by"
        }
    if network.shape:
        inherited["image_size"] = f"{network.shape[2]}x{network.shape[1]}"
        inherited["exposure"] = network.exposure or "none"
    if network.model == FAST and given.get("model") in (None, FAST):
        inherited["width"] = network.width
    if network.attention:
        inherited["attention"] = True
    if network.network_size and not has_published_weights(network.model):
        inherited["network_size"] = max(network.network_size)
    return inherited | {name: value for name, value in given.items() if value is not None}
