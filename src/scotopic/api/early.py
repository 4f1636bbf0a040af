"""The mistakes that a command can refuse before it waits for torch."""

import os
from typing import Any

from scotopic.data.datasets.layouts import Data
from scotopic.options.data import NONE
from scotopic.options.models import check_allowed
from scotopic.options.process import launched
from scotopic.planning.given import check, given_options
from scotopic.tasks.registry import check_options, outline_named, with_task


def check_training(
    data: Data,
    *,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    allow_code: bool = False,
    **options: Any,
) -> None:
    """Raise what `train` would raise of these options, and of a path that does not exist."""
    if launched():  # A rank must join the others first, to tell them why it stops.
        return
    given, _ = given_options(config, options, allow_code=allow_code)
    if resume:  # The stored options may complete these.
        return
    if given.get("weights", NONE) != NONE:  # If it is a run, that gives the task and the model.
        check(given)
        return
    wanted = with_task(data, given)
    allowed = allow_code or options.get("model") is not None
    check_allowed(wanted.get("model"), config, allowed=allowed)
    check_options(wanted)
    outline_named(wanted.get("task")).check_exists(data)
