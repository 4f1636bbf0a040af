"""`--weights RUN`: one of our own runs, from which training goes on."""

from pathlib import Path
from typing import TypeVar

from scotopic.errors import InputError
from scotopic.options.data import NONE
from scotopic.runs.models import SavedModel, read_model, stored_task

B = TypeVar("B")


def names_run(weights: str | None) -> bool:
    """Whether `weights` is a folder or a model file of ours, and no plain file of tensors."""
    if weights is None or weights == NONE:
        return False
    return Path(weights).expanduser().is_dir() or stored_task(weights) is not None


def names_plain_file(weights: str | None) -> bool:
    """A resumed run's start may be gone, so a path that does not exist is not one."""
    return weights is not None and Path(weights).expanduser().is_file() and not names_run(weights)


def read_start(weights: str, kind: type[B]) -> SavedModel[B]:
    """Reading imports nothing: the network is built from the new run's own --model."""
    return read_model(weights, kind, allow_code=True)


def check_same(weights: str, what: str, theirs: object, ours: object, remedy: str) -> None:
    if theirs != ours:
        raise InputError(f"{weights} has {what} {theirs}, and this run {ours}. {remedy}")
