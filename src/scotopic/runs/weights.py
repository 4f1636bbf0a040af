"""Helpers for `--weights RUN`, which starts training from the model of an earlier run."""

from pathlib import Path
from typing import TypeVar

from scotopic.errors import InputError
from scotopic.options.data import NONE
from scotopic.runs.models import SavedModel, read_model, stored_task

B = TypeVar("B")


def is_run_path(weights: str | None) -> bool:
    """Return whether `weights` is a folder or a scotopic model file, not a plain weights file."""
    if weights is None or weights == NONE:
        return False
    return Path(weights).expanduser().is_dir() or stored_task(weights) is not None


def is_plain_weights_file(weights: str | None) -> bool:
    """Return whether `weights` is an existing file that is not a scotopic model.

    A missing path does not count, because it may be a run that was deleted before this one resumed.
    """
    return weights is not None and Path(weights).expanduser().is_file() and not is_run_path(weights)


def read_earlier_model(weights: str, kind: type[B]) -> SavedModel[B]:
    """Read the model of the earlier run `weights`, with a config of type `kind`.

    This needs no `--allow-code`, since it imports nothing. The network is built from the new run's
    own `--model`.
    """
    return read_model(weights, kind, allow_code=True)


def check_same(weights: str, what: str, theirs: object, ours: object, remedy: str) -> None:
    """Raise an `InputError` if a property differs between the run `weights` and the new run.

    `what` names the property, `theirs` and `ours` are its two values, and `remedy` is the advice.
    """
    if theirs != ours:
        raise InputError(f"{weights} has {what} {theirs}, and this run {ours}. {remedy}")
