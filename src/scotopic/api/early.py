"""Catch mistakes in the options of `train` before the slow import of torch."""

import os
from typing import Any

from scotopic.data.datasets.layouts import Data
from scotopic.options.data import NONE
from scotopic.options.models import check_code_allowed
from scotopic.options.process import distributed_launch
from scotopic.planning.user_options import check_option_conflicts, given_options
from scotopic.tasks.registry import check_options, outline_named, with_task


def check_training(
    data: Data,
    *,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    allow_code: bool = False,
    **options: Any,
) -> None:
    """Raise the `InputError` that `train` would raise for bad options or a missing data path.

    This is a quick, partial check that reads no images. It does nothing in a distributed run, and
    checks less when the run resumes or starts from `weights`.
    """
    # In a distributed run, a process must first connect to the others, so that it can tell them why
    # it stops.
    if distributed_launch():
        return
    given, _ = given_options(config, options, allow_code=allow_code)
    if resume:  # The run's stored options may supply what these lack.
        return
    # The weights may be an earlier run, which then decides the task and the model.
    if given.get("weights", NONE) != NONE:
        check_option_conflicts(given)
        return
    requested = with_task(data, given)
    allowed = allow_code or options.get("model") is not None
    check_code_allowed(requested.get("model"), config, allowed=allowed)
    check_options(requested)
    outline_named(requested.get("task")).check_exists(data)
