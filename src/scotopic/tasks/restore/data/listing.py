"""List which input goes with which target, before any image is decoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import Columns
from scotopic.data.datasets.layouts import parts_by_split
from scotopic.data.datasets.layouts.arrays import as_array, one_image, text_column
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.stacks import Stack, array_stack
from scotopic.data.pixels.axes import channels_first, has_stack_axes
from scotopic.errors import InputError, abbreviated_list

Picture = ImageFile | Stack


@dataclass(frozen=True)
class PairListing:
    """The inputs of one split and their targets, as files or arrays that are not yet decoded.

    `source` names where they came from. `columns` holds metadata, with one value per input.
    """

    inputs: Sequence[Picture]
    targets: Sequence[Picture] | None  # None if the images have no targets.
    source: str
    columns: Columns = field(default_factory=dict)


PairListings = dict[str, PairListing]  # Keyed by split: some of `train`, `val` and `test`.


def list_objects(data: Any, context: LoadContext) -> PairListings:
    """List data that was passed from Python instead of as a path, by split.

    `data` may be an array of images, a tuple (inputs, targets) or (inputs, targets, groups), a
    Dataset of such items, or a dict that maps split names to any of these.
    """
    if not isinstance(data, Mapping):
        return {"train": _list_split(data, "the data", context)}
    return {name: _list_split(*part, context) for name, part in parts_by_split(data).items()}


def _list_split(part: Any, source: str, context: LoadContext) -> PairListing:
    """List the data of one split, which error messages call `source`."""
    if hasattr(part, "shape"):
        part = (part,)
    elif not isinstance(part, tuple):
        part = _columns_of(part, source)
    if not 1 <= len(part) <= 3:
        raise InputError(
            f"{source} has {len(part)} parts. Give a tuple (inputs, targets) or "
            "(inputs, targets, groups)."
        )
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
    """Turn a Dataset or an iterable of items into a tuple of inputs, targets and groups.

    The tuple has as many parts as each item has.
    """
    if isinstance(items, str) or not (hasattr(items, "__iter__") or hasattr(items, "__len__")):
        raise InputError(
            f"Cannot read {source}, of type {type(items).__name__}. Give one path that holds all "
            "splits, a tuple (inputs, targets), or a Dataset of such items."
        )
    iterator = (items[n] for n in range(len(items))) if hasattr(items, "__len__") else items
    rows = [
        [as_array(part, source).copy() for part in (item if isinstance(item, tuple) else [item])]
        for item in iterator
    ]
    if len({len(row) for row in rows}) != 1:
        raise InputError(
            f"{source} is empty, or its items differ in their number of parts. Make every item "
            "a tuple (input, target)."
        )
    return tuple(zip(*rows, strict=True))


def _with_axes(images: Any, axes: str, source: str) -> list[Stack]:
    """Wrap arrays whose axes are named by `axes` as stacks.

    `images` is one stack, a list of stacks, or an array that holds several along an extra first
    axis.
    """
    if not isinstance(images, list | tuple):
        images = as_array(images, source)
        images = images if images.ndim == len(axes) + 1 else [images]
    arrays = [as_array(array, source) for array in images]
    if not arrays or any(array.ndim != len(axes) or not array.size for array in arrays):
        shapes = (
            abbreviated_list(dict.fromkeys(str(list(array.shape)) for array in arrays)) or "nothing"
        )
        raise InputError(
            f"--axes {axes} does not suit {source}: {shapes}. Give one letter for each axis."
        )
    return [array_stack(array, f"stack {n} of {source}", axes) for n, array in enumerate(arrays)]


def _stacks(images: Any, source: str, context: LoadContext) -> list[Stack]:
    """Wrap the user's arrays as stacks: one for each image, unless `--axes` names planes."""
    if (axes := context.options.axes) and has_stack_axes(axes):
        return _with_axes(images, axes, source)
    if isinstance(images, list | tuple) and images:
        images = [
            one_image(array, f"image {n} of {source}", context) for n, array in enumerate(images)
        ]
    else:
        images = channels_first(as_array(images, source), source.capitalize(), context.options.axes)
    return [array_stack(image, f"image {n} of {source}") for n, image in enumerate(images)]
