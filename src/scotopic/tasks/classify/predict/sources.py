"""From what `predict` is given to images in the model's shape, a few at a time and in order."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import Any

from scotopic.data.given_pixels import images_in, is_pixels
from scotopic.data.images import ArrayImages
from scotopic.data.inputs import Failures, files_to_label
from scotopic.data.split import Split, chunk_size
from scotopic.data.stream import decoded, usable
from scotopic.errors import InputError
from scotopic.runs.models import SavedModel
from scotopic.tasks.base import PredictionRequest
from scotopic.tasks.classify.blueprint import Blueprint
from scotopic.tasks.classify.stored_cropping import stored_cropping

_REMEDY = "Give paths, PIL images, or arrays or tensors of numbers."


def parts_of(
    saved: SavedModel[Blueprint], request: PredictionRequest, failures: Failures
) -> tuple[Iterator[Split], bool]:
    """The images, and whether any has a box."""
    blueprint, context = saved.blueprint, request.context
    channels, height, width = blueprint.shape
    how = (channels, height, width), blueprint.levels, context, failures, blueprint.proportions
    items = _items(request.paths)
    first = list(islice(items, 1))
    if first and is_pixels(first[0]):
        pixels = _pixels(chain(first, items), channels, context.options.axes)
        parts = (usable(images, *how) for images in _in_parts(pixels, chunk_size(how[0])))
        return filter(len, parts), False
    paths = [*first, *items]
    if odd := [one for one in paths if not isinstance(one, str | os.PathLike)]:
        raise _unknown(odd[0])
    every = request.options.get("every")
    files, boxed = files_to_label(
        paths, saved.data_options, stored_cropping(saved), context, failures, every
    )
    return decoded(files, *how), boxed


def _items(given: Any) -> Iterator[Any]:
    alone = is_pixels(given) or isinstance(given, str | bytes | os.PathLike)
    return iter([given] if alone or not isinstance(given, Iterable) else given)


def _unknown(item: object) -> InputError:
    if is_pixels(item) or isinstance(item, str | os.PathLike):
        return InputError("Both paths and images were given. Give each kind in a call of its own.")
    return InputError(f"Cannot label a {type(item).__name__}. {_REMEDY}")


def _pixels(items: Iterator[Any], channels: int, axes: str | None) -> Iterator[Any]:
    for place, item in enumerate(items):
        if not is_pixels(item):
            raise _unknown(item)
        yield from images_in(item, f"input {place}" if place else "the input", channels, axes)


def _in_parts(images: Iterator[Any], size: int) -> Iterator[ArrayImages]:
    for number, part in groupby(enumerate(images), lambda one: one[0] // size):
        yield ArrayImages([image for _, image in part], "the input", first=number * size)
