"""Find image files in folders.

Paths are handled as strings here, because creating a million `Path` objects takes seconds.
"""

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
from scotopic.errors import InputError, abbreviated_list

_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"})
_LIVE_PHOTO_SUFFIXES = (".heic", ".jpg", ".jpeg")
_DEVELOPED_SUFFIXES = tuple(suffix for suffix in IMAGE_SUFFIXES if suffix != RAW_SUFFIX)


def visible(folder: str | Path) -> list[os.DirEntry[str]]:
    """List the entries of `folder` by name, without hidden files and those that systems leave."""
    return sorted(_entries(folder), key=attrgetter("name"))


def _entries(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    """Yield the entries of `folder` in no particular order, skipping hidden and system files."""
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES:
                    yield entry
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check the path.") from None


def is_folder(entry: os.DirEntry[str] | Path) -> bool:
    """Return whether `entry` is a folder. An OME-Zarr folder is one image, and counts as a file."""
    return entry.is_dir() and not entry.name.lower().endswith(ZARR_SUFFIX)


def subfolders(folder: Path) -> list[Path]:
    """List the folders directly in `folder` by name, without hidden, system and Zarr folders."""
    return [Path(entry) for entry in visible(folder) if is_folder(entry)]


def files_in(folder: Path) -> list[str]:
    """List the names of the visible files directly in `folder`."""
    return [entry.name for entry in visible(folder) if not is_folder(entry)]


def files_under(
    folder: str | Path,
    unlisted: Callable[[str], None] | None = None,
    above: frozenset[str] = frozenset(),
) -> Iterator[str]:
    """Yield the paths of all visible files under `folder`, recursively and in a fixed order.

    Only the listings of the folders that are being visited are held in memory.

    Args:
        folder: The folder to search.
        unlisted: Called with the error message if a folder cannot be listed. Without it,
            `InputError` is raised.
        above: The real paths of the enclosing folders, which the recursion uses to detect cycles of
            symbolic links.
    """
    real = os.path.realpath(folder)
    if real in above:  # A link back to a folder that holds this one.
        return
    # A trailing null character marks a folder. No name contains one, and it does not change the
    # sort order.
    try:
        names = sorted(
            entry.name + ("\0" if is_folder(entry) else "") for entry in _entries(folder)
        )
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
    """Return whether `name` has the suffix of a supported picture or instrument format.

    Videos do not count. Unlike `is_image`, this does not look at the disk.
    """
    return name.lower().endswith(IMAGE_SUFFIXES + MICROSCOPE_SUFFIXES)


def is_image(path: str) -> bool:
    """Return whether a file that was found in a folder should be treated as an image or video.

    Pictures in unsupported formats count, so that they are reported and not silently skipped. A raw
    file next to an image of the same name is that image's sidecar and does not count. Neither does
    the video of a Live Photo.
    """
    name = path.lower()
    if name.endswith(RAW_SUFFIX):
        return not _has_sibling(path, _DEVELOPED_SUFFIXES)
    if name.endswith(HDF5_SUFFIXES):  # Among photographs, these hold weights or features.
        return False
    if name.endswith(SHARED_SUFFIXES) and not _is_mrc(path):
        return False
    if name.endswith(".ts") and _is_text(path):  # A TypeScript file, not an MPEG transport stream.
        return False
    if name.endswith(VIDEO_SUFFIXES) and not EARLIER_RULES.get():
        is_live_photo = name.endswith(".mov") and _has_sibling(path, _LIVE_PHOTO_SUFFIXES)
        return os.path.lexists(path) and not is_live_photo
    if name.endswith(UNREAD_SUFFIXES):
        return os.path.lexists(path) and not _has_sibling(path, IMAGE_SUFFIXES)
    return name.endswith(IMAGE_SUFFIXES)


def _is_text(path: str) -> bool:
    """Return whether a file looks like text, that is, has no null byte near its start."""
    try:
        with Path(path).open("rb") as file:
            return b"\0" not in file.read(4096)
    except OSError:
        return False


def is_restorable(path: str) -> bool:
    """Return whether a file that was found in a folder should be treated as an image to restore.

    A file in a scientific instrument's format always counts, even next to a preview of the same
    name.
    """
    name = path.lower()
    if EARLIER_RULES.get():
        return is_image(path)
    # A video next to an image of the same name is a preview of that stack.
    if name.endswith(VIDEO_SUFFIXES) and _has_sibling(path, IMAGE_SUFFIXES):
        return False
    if name.endswith(SHARED_SUFFIXES):
        return _is_mrc(path)
    return name.endswith(MICROSCOPE_SUFFIXES) or is_image(path)


def _is_mrc(path: str) -> bool:
    """Return whether a file has the signature of the MRC format in its header."""
    try:
        with Path(path).open("rb") as file:
            return file.read(211)[208:] == b"MAP"
    except OSError:
        return False


def _has_sibling(path: str, suffixes: Iterable[str]) -> bool:
    """Return whether a file exists with the same path as `path`, but with one of the `suffixes`."""
    stem = path.rpartition(".")[0]
    names = (stem + case for suffix in suffixes for case in (suffix, suffix.upper()))
    return any(map(os.path.exists, names))


def images_among(
    files: list[str], folder: Path, context: LoadContext, wanted: Callable[[str], bool] = is_image
) -> list[str]:
    """Return the `files` that `wanted` accepts, and record a note that counts the ignored ones."""
    images: list[str] = []
    others: list[str] = []
    for path in files:
        (images if wanted(path) else others).append(path)
    if others:
        note_others(Counter(map(kind_of, others)), folder, context, others)
    return images


def kind_of(path: str) -> str:
    """Return a file's suffix in lower case, or "no suffix", for use in messages."""
    return Path(path).suffix.lower() or "no suffix"


def note_others(
    kinds: Counter[str], folder: Path, context: LoadContext, files: Iterable[str] = ()
) -> None:
    """Record a note about the ignored files in `folder`. `kinds` counts them by suffix."""
    counts = abbreviated_list(f"{count} {suffix}" for suffix, count in kinds.most_common())
    message = (
        f"Ignored the files in {folder} that are not images, or that only accompany an image of "
        f"the same name: {counts}."
    )
    context.note(
        "ignored", message, "Convert any that are pictures to PNG or TIFF.", files, harmless=True
    )
