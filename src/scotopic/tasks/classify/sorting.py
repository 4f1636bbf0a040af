"""Copy or link the labelled files into a folder for each label."""

import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path

from scotopic.errors import InputError, counted
from scotopic.runs.files import check_writable

log = logging.getLogger(__name__)

UNTRUSTED = "untrusted"

_LONGEST_NAME = 60  # The most characters in a folder's name. Each may take four bytes.
_DEVICE = re.compile(r"(?i)con|prn|aux|nul|com\d|lpt\d")  # Windows allows no such folder.


def check_sorting_folder(folder: Path, inputs: Sequence[Path]) -> None:
    """Raise `InputError` unless the --sort `folder` is new or empty, and outside the `inputs`."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is not an empty folder, and sorting never replaces a file. Give --sort a "
            "new one."
        )
    for path in inputs:
        if path.is_dir() and folder.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{folder} lies inside {path}. Give --sort a folder outside it.")
    check_writable(folder / UNTRUSTED, overwrite=False)


def sort_files(
    labelled: Iterable[tuple[str, str | None]],
    folder: Path,
    start: Path,
    on_failure: Callable[[str], None],
    *,
    link: bool,
) -> None:
    """Copy or link each file into a subfolder of `folder` that is named after its label.

    `labelled` holds pairs of a path and a label. A label of None goes to `UNTRUSTED`. Each file
    keeps its path relative to `start`, since different cameras use the same file names. If some
    files lie outside `start`, the paths are relative to their common parent. `on_failure` receives
    a message for each file that cannot be placed.
    """
    pairs = dict.fromkeys((os.path.abspath(path), label) for path, label in labelled)  # noqa: PTH100
    if not pairs:
        return
    root = os.path.commonpath([Path(path).parent for path, _ in pairs])
    if Path(root).is_relative_to(whole := os.path.abspath(start)):  # noqa: PTH100
        root = whole
    names = _folder_names(sorted({label for _, label in pairs if label is not None}))
    placed = set[str]()
    for path, label in pairs:
        target = (
            folder / (UNTRUSTED if label is None else names[label]) / os.path.relpath(path, root)
        )
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if link:
                target.symlink_to(path)
            else:
                target.touch(exist_ok=False)
                shutil.copy2(path, target)
        except OSError as error:
            on_failure(f"Cannot put {path} at {target}: {error.strerror}.")
        else:
            placed.add(path)
    verb = "Linked" if link else "Copied"
    log.info("%s %s into %s, by label.", verb, counted(len(placed), "file"), folder)


def _folder_names(labels: Sequence[str]) -> dict[str, str]:
    """Map each label to a distinct folder name that is valid on every operating system."""
    names, taken = {}, {UNTRUSTED}
    for label in labels:
        stem = re.sub(r"[^\w ()+,'-]", "_", label)[:_LONGEST_NAME].strip() or "_"
        if _DEVICE.fullmatch(stem):
            stem += "_"
        candidates = (stem if number == 1 else f"{stem} ({number})" for number in count(1))
        names[label] = next(name for name in candidates if name.casefold() not in taken)
        taken.add(names[label].casefold())
    return names
