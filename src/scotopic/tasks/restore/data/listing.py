"""Which input goes with which target, before any is decoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import Columns
from scotopic.data.datasets.layouts import parts_by_split
from scotopic.data.datasets.layouts.arrays import as_array, one_image, text_column
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.stacks import Stack, array_stack
from scotopic.data.pixels.axes import channels_first, names_planes
from scotopic.errors import InputError, some

Picture = ImageFile | Stack


@dataclass(frozen=True)
class PairListing:
    inputs: Sequence[Picture]
    targets: Sequence[Picture] | None  # None if the inputs are clean, and their own targets.
    source: str
    columns: Columns = field(default_factory=dict)


PairListings = dict[str, PairListing]  # Some of `train`, `val` and `test`.


def list_objects(data: Any, context: LoadContext) -> PairListings:
    """From Python: images, (inputs, targets[, groups]), a Dataset, or a dict of them by split."""
    if not isinstance(data, Mapping):
        return {"train": _part(data, "the data", context)}
    return {name: _part(*part, context) for name, part in parts_by_split(data).items()}


def _part(part: Any, source: str, context: LoadContext) -> PairListing:
    if hasattr(part, "shape"):
        part = (part,)
    elif not isinstance(part, tuple):
        part = _columns_of(part, source)
    if not 1 <= len(part) <= 3:
        raise InputError(f"{source} has {len(part)} parts. Give (inputs, targets), or add groups.")
    inputs = _stacks(part[0], f"the inputs of {source}", context)
    targets = _stacks(part[1], f"the targets of {source}", context) if part[1:] else None
    if targets and len(targets) != len(inputs):
        raise InputError(
            f"There are {len(inputs):,} inputs and {len(targets):,} targets in {source}. "
            "Give one target for each input."
        )
    columns = {}
    if part[2:]:
        groups = as_array(part[2], source)
        columns["group"] = text_column(groups, len(inputs), f"The array of groups of {source}")
    return PairListing(inputs, targets, source, columns)


def _columns_of(items: Any, source: str) -> tuple[Any, ...]:
    if isinstance(items, str) or not (hasattr(items, "__iter__") or hasattr(items, "__len__")):
        raise InputError(
            f"Cannot read {source}, of type {type(items).__name__}. Give one path that holds all "
            "splits, a tuple (inputs, targets), or a Dataset of such items."
        )
    each = (items[n] for n in range(len(items))) if hasattr(items, "__len__") else items
    rows = [
        [as_array(one, source).copy() for one in (item if isinstance(item, tuple) else [item])]
        for item in each
    ]
    if len({len(row) for row in rows}) != 1:
        raise InputError(f"{source} is empty, or its items differ. Make each (input, target).")
    return tuple(zip(*rows, strict=True))


def _with_axes(images: Any, axes: str, source: str) -> list[Stack]:
    """One stack; or several, in a list or along one more axis."""
    if not isinstance(images, list | tuple):
        images = as_array(images, source)
        images = images if images.ndim == len(axes) + 1 else [images]
    arrays = [as_array(one, source) for one in images]
    if not arrays or any(one.ndim != len(axes) or not one.size for one in arrays):
        shapes = some(dict.fromkeys(str(list(one.shape)) for one in arrays)) or "nothing"
        raise InputError(
            f"--axes {axes} does not suit {source}: {shapes}. Give one letter for each axis."
        )
    return [array_stack(one, f"stack {n} of {source}", axes) for n, one in enumerate(arrays)]


def _stacks(images: Any, source: str, context: LoadContext) -> list[Stack]:
    if (axes := context.options.axes) and names_planes(axes):
        return _with_axes(images, axes, source)
    if isinstance(images, list | tuple) and images:
        images = [one_image(one, f"image {n} of {source}", context) for n, one in enumerate(images)]
    else:
        images = channels_first(as_array(images, source), source.capitalize(), context.options.axes)
    return [array_stack(image, f"image {n} of {source}") for n, image in enumerate(images)]
