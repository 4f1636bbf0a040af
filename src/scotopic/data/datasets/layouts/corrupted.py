"""Read Hendrycks and Dietterich's corrupted test sets: CIFAR-10-C arrays and ImageNet-C folders.

They hold test images at five severities, so they are always listed as the test split.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.arrays import labelled
from scotopic.data.datasets.layouts.folders import class_files
from scotopic.data.datasets.layouts.listing import Listings, listing_of_files
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.npy import read_header
from scotopic.data.io.images import ArrayImages, Joined
from scotopic.data.io.walk import files_in, subfolders
from scotopic.data.pixels.arrays import Pixels
from scotopic.data.pixels.axes import channels_first
from scotopic.errors import InputError
from scotopic.options.corruptions import EXTRA, STANDARD

_NAMES = (*STANDARD, *EXTRA)
_FAMILIES = ("noise", "blur", "weather", "digital", "extra")  # ImageNet-C comes in five archives.
_SEVERITIES = ("1", "2", "3", "4", "5")
_LABELS = "labels.npy"

# An internal column that marks these datasets. A manifest's column names never start with a space.
GRADED = " graded"


def is_corrupted_arrays(path: Path) -> bool:
    """Return whether `path` is a CIFAR-C array, such as `fog.npy`, or a folder of them."""
    return bool(_array_files(path)) and (path.is_file() or (path / _LABELS).exists())


def list_corrupted_arrays(path: Path, context: LoadContext) -> Listings:
    """List CIFAR-C arrays as a test split with the columns `corruption` and `severity`.

    `path` is the folder of arrays, or the file of one corruption. Each file holds all images at
    severity 1, then all at severity 2, and so on.
    """
    files = _array_files(path)
    labels = _memory_map(files[0].with_name(_LABELS))
    parts = [channels_first(_memory_map(file), str(file), "YXC") for file in files]
    count, rest = divmod(len(parts[0]), len(_SEVERITIES))
    if labels.shape == (count,):
        labels = np.tile(labels, len(_SEVERITIES))
    for file, part in zip(files, parts, strict=True):
        alike = (part.shape, part.dtype) == (parts[0].shape, parts[0].dtype)
        if rest or not alike or labels.shape != (len(part),):
            raise InputError(
                f"{file} has the shape {list(part.shape)}, which is not five severities of the "
                f"images that {_LABELS} lists. Download both again."
            )
    if (labels.reshape(-1, count) != labels[:count]).any():
        raise InputError(
            f"The labels beside {files[0]} do not repeat at each severity, as those of CIFAR-C "
            "do. Check that labels.npy belongs to these arrays."
        )
    images = ArrayImages(Joined(parts), str(path))
    listing = labelled(images, np.tile(labels, len(files)), None, context)
    columns = {
        "corruption": np.repeat([file.stem for file in files], len(labels)),
        "severity": np.tile(np.repeat(_SEVERITIES, count), len(files)),
        GRADED: np.full(len(images), ""),
    }
    return {"test": replace(listing, columns=columns, unnamed=True)}


def _array_files(path: Path) -> list[Path]:
    """Return the `.npy` files at `path` that are named after a known corruption."""
    files = [path / name for name in files_in(path)] if path.is_dir() else [path]
    return [file for file in files if file.suffix == ".npy" and file.stem in _NAMES]


def _memory_map(path: Path) -> Pixels:
    """Validate an `.npy` file's header, and memory-map its array."""
    try:
        with path.open("rb") as file:
            read_header(file, os.fstat(file.fileno()).st_size)
        return np.asarray(np.load(path, mmap_mode="r"))
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot read {path}: {reason}. Download it again.") from None


def is_corrupted_tree(path: Path) -> bool:
    """Return whether `path` is a folder in ImageNet-C's layout."""
    return path.is_dir() and bool(_severity_folders(path))


def list_corrupted_tree(root: Path, context: LoadContext) -> Listings:
    """List the images in `CORRUPTION/SEVERITY/CLASS/` folders as a test split.

    `root` may be any level of that tree, down to the folder of one severity.
    """
    rows = [
        (ImageFile(path), label, folder.absolute().parent.name, folder.absolute().name)
        for folder in _severity_folders(root)
        for label, paths in class_files(folder, context).items()
        for path in paths
    ]
    files, labels, corruptions, severities = zip(*rows, strict=True)
    columns = {"corruption": np.array(corruptions), "severity": np.array(severities)}
    columns[GRADED] = np.full(len(files), "")
    return {"test": listing_of_files(files, labels, str(root.resolve()), context, columns)}


def _severity_folders(folder: Path) -> list[Path]:
    """Return the `CORRUPTION/SEVERITY` folders at or below `folder`, if it has that layout."""
    absolute = folder.absolute()
    if absolute.name in _SEVERITIES and absolute.parent.name in _NAMES and subfolders(folder):
        return [folder]
    inner = subfolders(folder)
    if absolute.name in _NAMES and all(subfolder.name in _SEVERITIES for subfolder in inner):
        return [path for subfolder in inner for path in _severity_folders(subfolder)]
    below = [
        _severity_folders(subfolder)
        for subfolder in inner
        if subfolder.name in (*_NAMES, *_FAMILIES)
    ]
    return [path for paths in below for path in paths] if all(below) else []
