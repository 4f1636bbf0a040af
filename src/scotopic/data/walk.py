"""Find files in folders. Paths are strings here: a million `Path` objects take seconds to make."""

import os
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from scotopic.data.decode import IMAGE_SUFFIXES
from scotopic.data.reading import Reading
from scotopic.errors import InputError, some

_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"})


def visible(folder: str | Path) -> list[os.DirEntry[str]]:
    """What `folder` holds, sorted, without the files that systems and editors leave behind."""
    try:
        with os.scandir(folder) as entries:
            found = sorted(entries, key=attrgetter("name"))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check the path.") from None
    return [e for e in found if not e.name.startswith(".") and e.name.lower() not in _SYSTEM_NAMES]


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in visible(folder) if entry.is_dir()]


def files_in(folder: Path) -> list[str]:
    """The names of the files directly in `folder`."""
    return [entry.name for entry in visible(folder) if not entry.is_dir()]


def files_under(folder: str | Path, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """The files at any depth, in a fixed order."""
    real = os.path.realpath(folder)
    if real in above:  # A link back to a folder that holds this one.
        return
    for entry in visible(folder):
        if entry.is_dir():
            yield from files_under(entry.path, above | {real})
        else:
            yield entry.path


def is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def images_among(files: list[str], folder: Path, reading: Reading) -> list[str]:
    """The other files are counted."""
    if others := [path for path in files if not is_image(path)]:
        kinds = Counter(Path(path).suffix.lower() or "no suffix" for path in others)
        counts = some(f"{count} {suffix}" for suffix, count in kinds.most_common())
        message = f"Ignored the files in {folder} that are not images: {counts}."
        reading.note("ignored", message, "Convert any that are pictures to PNG or TIFF.", others)
    return list(filter(is_image, files))
