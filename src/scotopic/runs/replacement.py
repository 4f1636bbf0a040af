"""Replace a finished folder's files so that either the old set or the new one is always complete.

The new files are written in a hidden subfolder. Renaming that subfolder commits the change. Its
files are then linked into place, and until that is done, readers are directed to it.
"""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from scotopic.runs.files import link_or_copy, write_json

UNFINISHED, FINISHED, _DISCARDED = ".replacement", ".replacement-finished", ".replacement-old"
_OLD_NAMES = ".replaces.json"


def readable_folder(folder: Path) -> Path:
    """Return the folder from which a complete set of the files of `folder` can be read.

    That is `folder` itself, except while a committed replacement is being moved into place.
    """
    return folder / FINISHED if (folder / FINISHED).is_dir() else folder


def begin(folder: Path, old_names: Iterable[str]) -> Path:
    """Create and return an empty hidden subfolder for the files that will replace `old_names`."""
    discard(folder, UNFINISHED)
    (folder / UNFINISHED).mkdir()
    write_json(folder / UNFINISHED / _OLD_NAMES, list(old_names))
    return folder / UNFINISHED


def finish(folder: Path) -> None:
    """Commit the replacement that `begin` started, and move its files into `folder`."""
    (folder / UNFINISHED).rename(folder / FINISHED)
    complete(folder)


def complete(folder: Path) -> None:
    """Move a committed replacement into place, if there is one.

    It is safe to call this again after an interruption.
    """
    if not (new := folder / FINISHED).is_dir():
        return
    for name in json.loads((new / _OLD_NAMES).read_bytes()):
        # A copied folder may come from anyone, so never delete a path outside it.
        if (folder / name).parent.resolve().is_relative_to(folder.resolve()) and not (
            new / name
        ).exists():
            (folder / name).unlink(missing_ok=True)
    for file in (path for path in new.rglob("[!.]*") if path.is_file()):
        (target := folder / file.relative_to(new)).parent.mkdir(parents=True, exist_ok=True)
        link_or_copy(file, target)
    discard(folder, FINISHED)


def discard(folder: Path, name: str) -> None:
    """Delete the subfolder `name` of `folder`, if it exists.

    It is renamed first, so that a half-deleted folder never keeps that name.
    """
    shutil.rmtree(folder / _DISCARDED, ignore_errors=True)
    with suppress(FileNotFoundError):
        shutil.rmtree((folder / name).rename(folder / _DISCARDED), ignore_errors=True)
