"""Labelled images from arrays: named ones as in an `.npz` file, pairs, and torch Datasets."""

import logging
import math
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import IterableDataset

from scotopic.data.pixels import Pixels, channels_first, stack, storable
from scotopic.data.split import SPLIT_NAMES, Split
from scotopic.errors import InputError, some

log = logging.getLogger(__name__)

_ROLES = {
    **dict.fromkeys(("x", "image", "images", "data"), "images"),
    **dict.fromkeys(("y", "label", "labels", "target", "targets"), "labels"),
}
_CLASS_KEYS = ("classes", "class_names")


def role_of(name: str) -> tuple[str, str] | None:
    """(split, "images" or "labels") for a name such as `x_train`, `test_labels` or `y`."""
    words = re.split(r"[-_. ]", name.lower())
    roles = [_ROLES[word] for word in words if word in _ROLES]
    splits = [SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES]
    if len(roles) != 1 or len(splits) > 1 or len(words) != len(roles) + len(splits):
        return None
    return (splits[0] if splits else "train"), roles[0]


def read_npz(path: Path) -> dict[str, Split]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return from_named_arrays(archive, str(path))
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds pickled Python objects, which could run code, so it was not read. "
                "Save plain arrays of numbers or strings, with images of one size."
            ) from None
        raise InputError(f"{path} is damaged ({error}). Save it again with numpy.savez.") from None


def from_named_arrays(arrays: Mapping[str, Any], source: str) -> dict[str, Split]:
    names: dict[tuple[str, str], str] = {}
    ignored = []
    for name in arrays:
        role = role_of(str(name))
        if role in names:
            raise InputError(f"{source} has both {names[role]} and {name}. Keep one of them.")
        if role:
            names[role] = name
        elif name not in _CLASS_KEYS:
            ignored.append(name)
    if not names:
        raise InputError(
            f"{source} has no arrays named x_train and y_train, or images and labels; it has "
            f"{some(arrays) or 'none'}. Rename them; x_val, y_val, x_test and y_test are optional."
        )
    if ignored:
        log.warning("Ignored in %s: %s.", source, some(ignored))
    classes = next((arrays[key] for key in _CLASS_KEYS if key in arrays), None)
    splits = {}
    for (split, kind), name in names.items():
        partner = "labels" if kind == "images" else "images"
        if (split, partner) not in names:
            raise InputError(f"{source} has {name} but no {split} {partner}. Add them.")
        if kind == "images":
            labels = arrays[names[split, "labels"]]
            splits[split] = from_pair(arrays[name], labels, classes, f"{name} in {source}")
    return splits


def from_pair(images: Any, labels: Any, classes: Any, source: str) -> Split:
    pixels = storable(channels_first(_as_array(images, source), source), source)
    return _labelled(pixels, _as_array(labels, source), classes, source)


def from_dataset(dataset: Any, classes: Any, source: str) -> Split:
    """Read each (image, label) item once. Random transforms in the dataset are drawn once too."""
    items = dataset
    if not isinstance(dataset, IterableDataset):
        items = (dataset[index] for index in range(len(dataset)))
    images, labels, names = [], [], []
    for index, item in enumerate(items):
        names.append(f"item {index} of {source}")
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise InputError(f"{names[-1]} is not a pair. Make each item (image, label).")
        image = _as_array(item[0], names[-1])
        images.append(storable(channels_first(image[None], names[-1])[0], names[-1]).copy())
        labels.append(item[1].tolist() if hasattr(item[1], "tolist") else item[1])
    if not images:
        raise InputError(f"{source} is empty. Give it some (image, label) items.")
    while classes is None and dataset is not None:  # A Subset keeps its names one level down.
        classes, dataset = getattr(dataset, "classes", None), getattr(dataset, "dataset", None)
    return _labelled(stack(images, names), _as_array(labels, source), classes, source)


def _as_array(values: Any, source: str) -> NDArray[Any]:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = (values.float() if values.is_floating_point() else values).numpy()
    if isinstance(values, list | tuple):
        if any(isinstance(value, float) and math.isnan(value) for value in values):
            raise _missing_labels(source)  # Among names, NumPy would make it the name "nan".
        values = [_as_array(v, source) if isinstance(v, Image.Image) else v for v in values]
    if isinstance(values, Image.Image) and values.mode not in ("1", "L", "I;16", "I", "F"):
        values = values.convert("L" if values.mode == "LA" else "RGB")
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"The items of {source} differ in shape. Give them one shape.") from None


def _labelled(pixels: Pixels, labels: NDArray[Any], classes: Any, source: str) -> Split:
    """Whole numbers index `classes`, if given. Otherwise each label is its own class's name."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (len(pixels),):
        remedy = "For one-hot labels, take the argmax." if labels.ndim == 2 else ""
        raise InputError(
            f"{source} has {len(pixels):,} images, but its labels have the shape "
            f"{list(labels.shape)}. Give one label for each image. {remedy}".strip()
        )
    if labels.dtype.kind == "O" and all(isinstance(label, str) for label in labels):
        labels = labels.astype(str)
    whole = labels.dtype.kind in "biu" or (
        labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels == labels.round()).all()
    )
    if not whole and (labels.dtype.kind not in "US" or not all(map(str.strip, _names(labels)))):
        raise _missing_labels(source)
    values, indices = np.unique(labels.astype(np.int64) if whole else labels, return_inverse=True)
    if classes is None:
        if whole and values[0] < 0:
            log.warning(
                "The label %s of %s counts as a class, not as unlabelled.", values[0], source
            )
        return Split(pixels, torch.from_numpy(indices).long(), _names(values))
    names = _names(np.ravel(classes))
    if len(set(names)) != len(names):
        raise InputError(f"The class names of {source} repeat. Give each class its own name.")
    keys = values.tolist() if whole else _names(values)
    known: dict[object, int] = {(i if whole else name): i for i, name in enumerate(names)}
    if unknown := [key for key in keys if key not in known]:
        raise InputError(
            f"{source} has labels ({some(unknown)}) outside its {len(names)} classes "
            f"({some(names)}). Number the labels from 0, or complete the list of classes."
        )
    return Split(pixels, torch.tensor([known[key] for key in keys])[indices], names)


def _missing_labels(source: str) -> InputError:
    return InputError(
        f"Some labels of {source} are missing, or are neither whole numbers nor names. "
        "Give each image its class."
    )


def _names(values: NDArray[Any]) -> tuple[str, ...]:
    return tuple(
        value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for value in values.tolist()
    )
