"""List labelled images that are held in named arrays, in tuples or in torch Datasets."""

import math
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.listing import Listing, Listings
from scotopic.data.deferred import is_torch
from scotopic.data.io.formats.pillow import visible_pixels
from scotopic.data.io.images import ArrayImages
from scotopic.data.names import SPLIT_NAMES, normalize_unicode
from scotopic.data.pixels.arrays import Pixels
from scotopic.data.pixels.axes import channels_first
from scotopic.errors import InputError, abbreviated_list

_ROLES = {
    **dict.fromkeys(("x", "image", "images", "data"), "images"),
    **dict.fromkeys(("y", "label", "labels", "target", "targets"), "labels"),
    **dict.fromkeys(("g", "groups"), "group"),
    "severities": "severity",
}
_CLASS_KEYS = ("classes", "class_names")


def _role_of(name: str) -> tuple[str, str]:
    """Parse an array's name, such as `x_train` or `site`, into its split and its role.

    The role is "images", "labels" or the name of a metadata column. The default split is `train`.
    """
    words = re.split(r"[-_. ]", name.lower())
    splits = [word for word in words if word in SPLIT_NAMES]
    if len(splits) == 1:
        words.remove(splits[0])
    role = "_".join(words)
    return SPLIT_NAMES[splits[0]] if len(splits) == 1 else "train", _ROLES.get(role, role)


def from_named_arrays(
    arrays: Mapping[str, ArrayLike], source: str, context: LoadContext
) -> Listings:
    """List the splits in arrays with names such as `x_train`, `y_train` and `site_train`.

    `source` describes the data in messages.
    """
    names: dict[str, dict[str, str]] = {}
    for name in arrays:
        split, role = _role_of(str(name))
        if role in names.setdefault(split, {}):
            raise InputError(
                f"{source} has both {names[split][role]} and {name}. Keep one of them."
            )
        if name not in _CLASS_KEYS:
            names[split][role] = name
    classes = next((arrays[key] for key in _CLASS_KEYS if key in arrays), None)
    listings: Listings = {}
    ignored: list[str] = []
    for split, roles in names.items():
        images, labels = roles.pop("images", None), roles.pop("labels", None)
        if (images is None) != (labels is None):
            missing = "labels" if images else "images"
            raise InputError(f"{source} has {images or labels} but no {split} {missing}. Add them.")
        if images is None or labels is None:
            ignored += roles.values()
            continue
        where = f"{images} in {source}"
        listing = from_tuple((arrays[images], arrays[labels]), classes, where, context)
        columns = {}
        for role, name in roles.items():
            values = as_array(arrays[name], source)
            if role in ("group", "severity") or values.shape == listing.labels.shape:
                columns[role] = text_column(values, len(listing.labels), f"{name} in {source}")
            else:
                ignored.append(name)
        if len(np.unique(columns.get("split", ()))) > 1:
            raise InputError(
                f"{source} has the array {roles['split']}, but arrays are split by their names. "
                "Save x_train, x_val and x_test with their labels; or rename it to ignore it."
            )
        listings[split] = replace(listing, columns=columns)
    if not listings:
        raise InputError(
            f"{source} has no arrays named x_train and y_train, or images and labels; it has "
            f"{abbreviated_list(arrays) or 'none'}. Rename them; x_val, y_val, x_test and y_test "
            "are optional."
        )
    if ignored:
        remedy = "A column needs a name such as site_train, and one value for each image."
        context.note("ignored", f"Ignored in {source}: {abbreviated_list(ignored)}.", remedy)
    return listings


def from_tuple(parts: Any, classes: Any, source: str, context: LoadContext) -> Listing:
    """List one split from `parts`, which are (images, labels) or (images, labels, groups).

    `classes` are the class names, or None. `source` describes the data in messages. Each of them is
    an array, a tensor or a list.
    """
    images, labels, *groups = parts
    pixels: Pixels | list[Pixels]
    if isinstance(images, list | tuple) and images:
        pixels = [
            one_image(image, f"image {n} of {source}", context) for n, image in enumerate(images)
        ]
    else:
        pixels = channels_first(as_array(images, source), source, context.options.axes)
    listing = labelled(ArrayImages(pixels, source), as_array(labels, source), classes, context)
    if not groups:
        return listing
    values = text_column(
        as_array(groups[0], source), len(pixels), f"The array of groups of {source}"
    )
    return replace(listing, columns={"group": values})


def from_dataset(dataset: Any, classes: Any, source: str, context: LoadContext) -> Listing:
    """List one split from a dataset of (image, label) or (image, label, group) items.

    Each item is read once, so any random transforms in the dataset are applied only once.
    """
    items = dataset
    if not is_torch(dataset, "utils.data.IterableDataset"):
        items = (dataset[index] for index in range(len(dataset)))
    rows: list[tuple[Any, ...]] = []
    for index, item in enumerate(items):
        name = f"item {index} of {source}"
        lengths = (len(rows[0]),) if rows else (2, 3)
        if not isinstance(item, tuple | list) or len(item) not in lengths:
            raise InputError(
                f"{name} is not a pair. Make all items (image, label), or (image, label, group)."
            )
        rest = (value.tolist() if hasattr(value, "tolist") else value for value in item[1:])
        rows.append((as_array(item[0], name).copy(), *rest))
    if not rows:
        raise InputError(f"{source} is empty. Give it some (image, label) items.")
    # A torch Subset has its class names on the dataset that it wraps.
    while classes is None and dataset is not None:
        classes, dataset = getattr(dataset, "classes", None), getattr(dataset, "dataset", None)
    return from_tuple(list(zip(*rows, strict=True)), classes, source, context)


def one_image(image: Any, name: str, context: LoadContext) -> Pixels:
    """Convert a PIL image, an array or a tensor to an array [C, H, W].

    `name` describes the image in error messages.
    """
    axes = "YXC" if isinstance(image, Image.Image) else context.options.axes
    pixels: Pixels = channels_first(as_array(image, name)[None], name, axes)[0]
    return pixels


def as_array(values: Any, source: str) -> NDArray[Any]:
    """Convert a tensor, a PIL image or a sequence to a NumPy array.

    `source` describes the values in error messages.
    """
    if is_torch(values, "Tensor"):
        values = values.detach().cpu()
        values = (values.float() if values.is_floating_point() else values).numpy()
    if isinstance(values, list | tuple) and any(
        value != value for value in values if isinstance(value, float)
    ):
        # In a list of strings, NumPy would turn NaN into the string "nan".
        values = np.array(values, object)
    if isinstance(values, Image.Image):
        try:
            return visible_pixels(values)
        except InputError as error:
            raise InputError(f"Cannot use {source}: {error}") from None
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"The items of {source} differ in shape. Give them one shape.") from None


def text_column(values: NDArray[Any], count: int, name: str) -> NDArray[np.str_]:
    """Convert an array with one value for each of `count` images to a column of strings.

    Missing values become empty strings, as in a manifest. `name` describes the array in error
    messages.
    """
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{name} has the shape {list(values.shape)}, but there are {count:,} images. "
            "Give one value for each."
        )
    return np.array(_texts(values.ravel(), name))


def _text(value: Any) -> str:
    """Format a value as a cell: None and NaN become empty, and 1.0 becomes "1"."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return normalize_unicode(
        value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    )


def labelled(
    images: ArrayImages, labels: NDArray[Any], classes: Any, context: LoadContext
) -> Listing:
    """Validate the `labels` of `images`, and return both as a listing.

    If `classes` is given, integer labels are indices into it and text labels must occur in it.
    Otherwise each distinct label becomes a class of that name.
    """
    source = images.source
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (len(images),):
        remedy = "For one-hot labels, take the argmax." if labels.ndim == 2 else ""
        raise InputError(
            f"{source} has {len(images):,} images, but its labels have the shape "
            f"{list(labels.shape)}. Give one label for each image. {remedy}".strip()
        )
    if labels.dtype.kind == "O" and all(isinstance(label, str) for label in labels):
        labels = labels.astype(str)
    are_integers = labels.dtype.kind in "biu" or (
        labels.dtype.kind == "f"
        and np.isfinite(labels).all()
        and ((labels == labels.round()) & (abs(labels) < np.float64(2**63))).all()
    )
    texts = _texts(labels, f"A label of {source}") if labels.dtype.kind in "US" else ("",)
    if not are_integers and not all(map(str.strip, texts)):
        raise InputError(
            f"Some labels of {source} are missing, or are neither whole numbers nor names. "
            "Give each image its class."
        )
    if labels.dtype.kind != "u":  # Large unsigned labels would overflow int64.
        labels = labels.astype(np.int64) if are_integers else np.array(texts)
    values, indices = np.unique(labels, return_inverse=True)
    if classes is None:
        if are_integers and values[0] < 0 and 0 in values:
            raise InputError(
                f"The label {values[0]} of {source} may be a class, or mark images without one. "
                "Remove those images; or if it is a class, give the labels as text."
            )
        return Listing(images, indices, _texts(values, source))
    names = _texts(np.ravel(classes), f"A class name of {source}")
    if len(set(names)) != len(names):
        raise InputError(f"The class names of {source} repeat. Give each class its own name.")
    class_indices: dict[object, int] = {
        (i if are_integers else name): i for i, name in enumerate(names)
    }
    if unknown := [key for key in values.tolist() if key not in class_indices]:
        raise InputError(
            f"{source} has labels ({abbreviated_list(unknown)}) outside its {len(names)} classes "
            f"({abbreviated_list(names)}). Number the labels from 0, or complete the list of "
            "classes."
        )
    return Listing(
        images, np.array([class_indices[key] for key in values.tolist()])[indices], names
    )


def _texts(values: NDArray[Any], name: str) -> tuple[str, ...]:
    """Format each of `values` as a string. `name` describes the array in error messages."""
    # NumPy accepts any 32-bit value as a character, but Python does not.
    if values.dtype.kind == "U":
        codes = np.frombuffer(values.tobytes(), f"{values.dtype.byteorder}u4")
        if (codes > sys.maxunicode).any():
            raise InputError(f"{name} holds damaged text. Save the array again.")
    return tuple(map(_text, values.tolist()))
