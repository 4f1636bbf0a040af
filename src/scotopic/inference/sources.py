"""From what `predict` is given to images in the model's shape, a few at a time and in order."""

import os
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import chain, islice
from typing import Any

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.data.inputs.files import Failures, files_to_label
from scotopic.data.inputs.in_memory import Frame, FrameImages, images_in, is_pixels
from scotopic.data.inputs.stream import decoded, usable
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.pixels.arrays import Shape
from scotopic.data.pixels.white_level import Levels
from scotopic.data.pixels.windows import Proportions
from scotopic.errors import InputError
from scotopic.models.config import ModelConfig
from scotopic.runs.models import SavedModel

_MOST_HELD = 2**25  # Bytes of images at their own size.
_REMEDY = "Give paths, PIL images, or arrays or tensors of numbers."


def parts_of(
    saved: SavedModel[ModelConfig],
    inputs: object,
    context: LoadContext,
    failures: Failures,
    every: float | None = None,
    *,
    live: bool = False,
) -> tuple[Iterator[ImageDataset], bool]:
    """Return the images of `inputs` in parts, and whether any has a box.

    If `live`, an iterator is never asked for an item before the last one has been answered.
    """
    config, items = saved.config, _items(inputs)
    channels, how = config.shape[0], _reading(saved, context, failures)
    first, one_by_one = list(islice(items, 1)), live and isinstance(inputs, Iterator)
    if live and not first:
        return iter(()), False
    if first and is_pixels(first[0]):
        pixels = _pixels(chain(first, items), channels, context.options.axes)
        may_refill = not (isinstance(inputs, list | tuple) or is_pixels(inputs))
        groups = _in_parts(pixels, 1 if one_by_one else chunk_size(how[0]), copy=may_refill)
        return filter(len, (usable(images, *how, transient=True) for images in groups)), False
    if one_by_one:
        each = (
            parts_of(saved, [path], context, failures, every)[0] for path in chain(first, items)
        )
        return chain.from_iterable(each), False
    paths = [*first, *items]
    if odd := [path for path in paths if not isinstance(path, str | os.PathLike)]:
        raise _unknown(odd[0])
    files, boxed = files_to_label(
        paths, saved.data_options, saved.cropping, context, failures, every
    )
    return decoded(files, *how), boxed


def decoded_for(
    saved: SavedModel[ModelConfig],
    files: Iterator[ImageFile],
    context: LoadContext,
    failures: Failures,
) -> Iterator[ImageDataset]:
    """Return the usable `files` in parts, in the model's shape."""
    return decoded(files, *_reading(saved, context, failures))


def _reading(
    saved: SavedModel[ModelConfig], context: LoadContext, failures: Failures
) -> tuple[Shape, Levels, LoadContext, Failures, Proportions | None]:
    config = saved.config
    channels, height, width = config.shape
    return (channels, height, width), config.levels, context, failures, config.proportions


def _items(given: object) -> Iterator[Any]:
    alone = is_pixels(given) or isinstance(given, str | bytes | os.PathLike)
    return iter([given] if alone or not isinstance(given, Iterable) else given)


def _unknown(item: object) -> InputError:
    if is_pixels(item) or isinstance(item, str | os.PathLike):
        return InputError("Both paths and images were given. Give each kind in a call of its own.")
    return InputError(f"Cannot label a {type(item).__name__}. {_REMEDY}")


def _pixels(items: Iterator[object], channels: int, axes: str | None) -> Iterator[Frame]:
    for place, item in enumerate(items):
        if not is_pixels(item):
            raise _unknown(item)
        yield from images_in(item, f"input {place}" if place else "the input", channels, axes)


def _in_parts(images: Iterator[Frame], size: int, *, copy: bool) -> Iterator[FrameImages]:
    """Group the images. If a camera may refill one buffer, `copy` those that wait for others."""
    part: list[Frame] = []
    first = held = 0
    for image in images:
        held += image.nbytes
        is_last = len(part) + 1 == size or held >= _MOST_HELD
        part.append(deepcopy(image) if copy and not is_last else image)
        if is_last:
            yield FrameImages(part, "the input", first=first)
            part, first, held = [], first + len(part), 0
    if part:
        yield FrameImages(part, "the input", first=first)
