"""Find files in folders. Paths are strings here: a million `Path` objects take seconds to make."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.suffixes import (
    HDF5_SUFFIXES,
    IMAGE_SUFFIXES,
    MICROSCOPE_SUFFIXES,
    RAW_SUFFIX,
    SHARED_SUFFIXES,
    UNREAD_SUFFIXES,
    VIDEO_SUFFIXES,
    ZARR_SUFFIX,
)
from scotopic.errors import InputError, some

_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"})
_LIVE_PHOTO_SUFFIXES = (".heic", ".jpg", ".jpeg")
_DEVELOPED_SUFFIXES = tuple(suffix for suffix in IMAGE_SUFFIXES if suffix != RAW_SUFFIX)


def visible(folder: str | Path) -> list[os.DirEntry[str]]:
    """What `folder` holds, sorted, without the files that systems and editors leave behind."""
    return sorted(_entries(folder), key=attrgetter("name"))


def _entries(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES:
                    yield entry
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check the path.") from None


def is_folder(entry: os.DirEntry[str] | Path) -> bool:
    """An OME-Zarr folder counts as a file."""
    return entry.is_dir() and not entry.name.lower().endswith(ZARR_SUFFIX)


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in visible(folder) if is_folder(entry)]


def files_in(folder: Path) -> list[str]:
    """The names of the files directly in `folder`."""
    return [entry.name for entry in visible(folder) if not is_folder(entry)]


def files_under(
    folder: str | Path,
    unlisted: Callable[[str], None] | None = None,
    above: frozenset[str] = frozenset(),
) -> Iterator[str]:
    """The files at any depth, in a fixed order. Only the open folders' names are held.

    A folder that cannot be listed is an error, unless `unlisted` takes the message.
    """
    real = os.path.realpath(folder)
    if real in above:  # A link back to a folder that holds this one.
        return
    try:  # A null marks a folder: no name holds one, and it leaves the order alone.
        names = sorted(entry.name + "\0" * is_folder(entry) for entry in _entries(folder))
    except InputError as error:
        if unlisted is None:
            raise
        unlisted(str(error))
        return
    start = os.path.join(folder, "")  # noqa: PTH118
    for name in names:
        if name.endswith("\0"):
            yield from files_under(start + name[:-1], unlisted, above | {real})
        else:
            yield start + name


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES + MICROSCOPE_SUFFIXES)


def is_image(path: str) -> bool:
    """Whether a file in a folder counts as a picture. One that cannot be read does, to be named.

    A raw file beside an image of the same name is that image's sidecar, and does not. Nor does
    the video of a Live Photo.
    """
    name = path.lower()
    if name.endswith(RAW_SUFFIX):
        return not _has_twin(path, _DEVELOPED_SUFFIXES)
    if name.endswith(HDF5_SUFFIXES):  # Among photographs, these hold weights or features.
        return False
    if name.endswith(SHARED_SUFFIXES) and not _is_mrc(path):
        return False
    if name.endswith(".ts") and _is_text(path):  # TypeScript, and no transport stream.
        return False
    if name.endswith(VIDEO_SUFFIXES) and not EARLIER_RULES.get():
        is_live_photo = name.endswith(".mov") and _has_twin(path, _LIVE_PHOTO_SUFFIXES)
        return os.path.lexists(path) and not is_live_photo
    if name.endswith(UNREAD_SUFFIXES):
        return os.path.lexists(path) and not _has_twin(path, IMAGE_SUFFIXES)
    return name.endswith(IMAGE_SUFFIXES)


def _is_text(path: str) -> bool:
    try:
        with Path(path).open("rb") as file:
            return b"\0" not in file.read(4096)
    except OSError:
        return False


def is_restorable(path: str) -> bool:
    """Tell whether a file in a folder counts as an image to restore.

    An instrument's file always does, even beside a preview of the same name.
    """
    name = path.lower()
    if EARLIER_RULES.get():
        return is_image(path)
    if name.endswith(VIDEO_SUFFIXES) and _has_twin(path, IMAGE_SUFFIXES):  # A stack's preview.
        return False
    if name.endswith(SHARED_SUFFIXES):
        return _is_mrc(path)
    return name.endswith(MICROSCOPE_SUFFIXES) or is_image(path)


def _is_mrc(path: str) -> bool:
    try:
        with Path(path).open("rb") as file:
            return file.read(211)[208:] == b"MAP"
    except OSError:
        return False


def _has_twin(path: str, suffixes: Iterable[str]) -> bool:
    stem = path.rpartition(".")[0]
    names = (stem + case for suffix in suffixes for case in (suffix, suffix.upper()))
    return any(map(os.path.exists, names))


def images_among(
    files: list[str], folder: Path, context: LoadContext, wanted: Callable[[str], bool] = is_image
) -> list[str]:
    """Select the `wanted` files, and note how many others there are."""
    images: list[str] = []
    others: list[str] = []
    for path in files:
        (images if wanted(path) else others).append(path)
    if others:
        note_others(Counter(map(kind_of, others)), folder, context, others)
    return images


def kind_of(path: str) -> str:
    return Path(path).suffix.lower() or "no suffix"


def note_others(
    kinds: Counter[str], folder: Path, context: LoadContext, files: Iterable[str] = ()
) -> None:
    counts = some(f"{count} {suffix}" for suffix, count in kinds.most_common())
    message = f"Ignored the files in {folder} that are not images, or are their sidecars: {counts}."
    context.note(
        "ignored", message, "Convert any that are pictures to PNG or TIFF.", files, harmless=True
    )
