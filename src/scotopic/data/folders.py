"""Class folders, with or without split folders above them."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch

from scotopic.data.decode import IMAGE_SUFFIXES, decode
from scotopic.data.pixels import stack, storable
from scotopic.data.split import SPLIT_NAMES, Split
from scotopic.errors import InputError, some

log = logging.getLogger(__name__)

_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"})
_EXPECTED = "Put each class's images in a folder of its own, such as DATA/cat/1.png"


def read_folders(root: Path) -> dict[str, Split]:
    """The splits under `root`. Class folders without split folders are all `train`."""
    listings = {name: _list_classes(folder) for name, folder in _split_folders(root).items()}
    problems: list[str] = []
    decoded = {}
    for path in (path for files in listings.values() for paths in files.values() for path in paths):
        try:
            decoded[path] = storable(decode(path), str(path))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    splits = {}
    for name, files in listings.items():
        paths = [path for paths in files.values() for path in paths]
        labels = [label for label, paths in enumerate(files.values()) for _ in paths]
        pixels = stack([decoded.pop(path) for path in paths], paths)
        splits[name] = Split(pixels, torch.tensor(labels), tuple(files))
    return splits


def images_under(folder: Path) -> list[Path]:
    """The image files at any depth under `folder`, in a fixed order. Other files are counted."""
    return _images_among(list(_files_under(folder)), folder)


def visible(folder: Path) -> list[Path]:
    """What `folder` holds, sorted, without the files that systems and editors leave behind."""
    try:
        names = sorted(entry.name for entry in folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check the path.") from None
    return [
        folder / name
        for name in names
        if not name.startswith(".") and name.lower() not in _SYSTEM_NAMES
    ]


def _files_under(folder: Path, above: frozenset[str] = frozenset()) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a folder that holds this one.
        return
    for entry in visible(folder):
        if entry.is_dir():
            yield from _files_under(entry, above | {real})
        else:
            yield entry


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _images_among(files: list[Path], folder: Path) -> list[Path]:
    others = Counter(path.suffix.lower() or "no suffix" for path in files if not _is_image(path))
    if others:
        kinds = some(f"{count} {suffix}" for suffix, count in others.most_common())
        log.warning("Ignored the files in %s that are not images: %s.", folder, kinds)
    return [path for path in files if _is_image(path)]


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in visible(folder) if entry.is_dir()]


def _split_name(folder: Path) -> str | None:
    """The split that `folder` is named for. `training_set` needs class folders to count as one."""
    words = re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", folder.name).lower())
    names = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return names.pop() if len(names) == 1 and (len(words) == 1 or _subfolders(folder)) else None


def _split_folders(root: Path) -> dict[str, Path]:
    """Tell split folders from class folders, although `train` is a fair name for a class."""
    folders = _subfolders(root)
    named = {folder: name for folder in folders if (name := _split_name(folder))}
    nested = [folder for folder in named if _subfolders(folder)]
    if not named or (not nested and list(named) != folders):
        return {"train": root}
    others = [
        folder.name
        for folder in folders
        if folder not in named and any(map(_is_image, _files_under(folder)))
    ]
    if others and len(nested) == 1:
        raise InputError(
            f"Cannot tell whether {nested[0]} is a split or a class, because it stands beside "
            f"{some(others)}. If it is a split, name the others val and test, or pass it alone. "
            "If it is a class, rename it."
        )
    if others:
        log.warning("Ignored the folders in %s that are not splits: %s.", root, some(others))
    splits: dict[str, Path] = {}
    for folder, name in named.items():
        if name in splits:
            raise InputError(f"{splits[name]} and {folder} are both the {name} split. Keep one.")
        splits[name] = folder
    return splits


def _list_classes(folder: Path) -> dict[str, list[Path]]:
    found = {inner.name: list(_files_under(inner)) for inner in _subfolders(folder)}
    loose = [entry for entry in visible(folder) if entry.is_file() and _is_image(entry)]
    if not found:
        holds = "images but no class folders" if loose else "no class folders"
        raise InputError(f"{folder} holds {holds}. {_EXPECTED}.")
    if not _images_among([path for paths in found.values() for path in paths], folder):
        suffixes = ", ".join(sorted(IMAGE_SUFFIXES))
        raise InputError(f"The folders in {folder} hold no images ({suffixes}). {_EXPECTED}.")
    if loose:
        log.warning("Ignored the images outside any class folder: %s.", some(loose))
    return {name: list(filter(_is_image, paths)) for name, paths in found.items()}
