"""A run keeps its last two checkpoints, so that it outlives damage to the newer."""

import logging
import os
import shutil
from pathlib import Path
from typing import Any

from scotopic.errors import DamagedError
from scotopic.runs.checkpoint import read_checkpoint, write_checkpoint
from scotopic.runs.files import atomically
from scotopic.runs.folder import CHECKPOINT, CHECKPOINT_BEFORE

log = logging.getLogger(__name__)


def save_newest(folder: Path, state: dict[str, Any], *, sound_before: bool) -> None:
    """Unless the checkpoint in `folder` is known to be sound, it displaces no older one."""
    newest, before = folder / CHECKPOINT, folder / CHECKPOINT_BEFORE
    if sound_before and newest.exists():
        before.unlink(missing_ok=True)
        try:
            os.link(newest, before)
        except OSError:  # Not every file system has links.
            with newest.open("rb") as source, atomically(before) as copy:
                shutil.copyfileobj(source, copy)
    write_checkpoint(newest, state)


def read_newest(folder: Path) -> dict[str, Any] | None:
    newest, before = folder / CHECKPOINT, folder / CHECKPOINT_BEFORE
    if not newest.exists() and not before.exists():
        return None
    try:
        return read_checkpoint(newest)
    except DamagedError as error:
        try:
            state = read_checkpoint(before)
        except DamagedError:
            raise error from None
    log.warning("%s is damaged or missing, so the run goes on from the checkpoint before.", newest)
    return state
