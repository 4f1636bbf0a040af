"""Read the inputs of `predict` as images in the model's shape, in order and a few at a time."""

import os
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import chain, islice
from typing import Any

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.data.inputs.files import Failures, files_to_label
from scotopic.data.inputs.in_memory import Frame, FrameImages, images_in, is_pixels
from scotopic.data.inputs.stream import decode_in_batches, decode_usable
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.pixels.arrays import Shape
from scotopic.data.pixels.white_level import Levels
from scotopic.data.pixels.windows import Proportions
from scotopic.errors import InputError
from scotopic.models.config import ModelConfig
from scotopic.runs.models import SavedModel

_MOST_HELD = 2**25  # The most bytes of in-memory images to collect before they are resized.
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
    """Read `inputs` lazily. Return an iterator of small datasets, and whether any image has a box.

    `inputs` may be paths, arrays, tensors or PIL images. They are converted to the input shape of
    the model `saved`. `every` is the interval at which to sample video frames, and files that
    cannot be used are recorded in `failures`. If `live`, as for a camera, an iterator is never
    asked for an item before the previous one has been predicted.
    """
    config, items = saved.config, _items(inputs)
    channels, reading = config.shape[0], _reading(saved, context, failures)
    first, one_by_one = list(islice(items, 1)), live and isinstance(inputs, Iterator)
    if live and not first:
        return iter(()), False
    if first and is_pixels(first[0]):
        pixels = _pixels(chain(first, items), channels, context.options.axes)
        may_refill = not (isinstance(inputs, list | tuple) or is_pixels(inputs))
        groups = _in_parts(pixels, 1 if one_by_one else chunk_size(reading[0]), copy=may_refill)
        return filter(
            len, (decode_usable(images, *reading, transient=True) for images in groups)
        ), False
    if one_by_one:
        per_path = (
            parts_of(saved, [path], context, failures, every)[0] for path in chain(first, items)
        )
        return chain.from_iterable(per_path), False
    paths = [*first, *items]
    if invalid := [path for path in paths if not isinstance(path, str | os.PathLike)]:
        raise _input_type_error(invalid[0])
    files, boxed = files_to_label(
        paths, saved.data_options, saved.cropping, context, failures, every
    )
    return decode_in_batches(files, *reading), boxed


def decoded_for(
    saved: SavedModel[ModelConfig],
    files: Iterator[ImageFile],
    context: LoadContext,
    failures: Failures,
) -> Iterator[ImageDataset]:
    """Decode `files` into the model's input shape, and yield the usable ones in small datasets."""
    return decode_in_batches(files, *_reading(saved, context, failures))


def _reading(
    saved: SavedModel[ModelConfig], context: LoadContext, failures: Failures
) -> tuple[Shape, Levels, LoadContext, Failures, Proportions | None]:
    """Return the arguments that tell the decoders how to prepare images for this model."""
    config = saved.config
    channels, height, width = config.shape
    return (channels, height, width), config.levels, context, failures, config.proportions


def _items(inputs: object) -> Iterator[Any]:
    """Return an iterator over `inputs`, treating a single image or path as one item."""
    is_single = is_pixels(inputs) or isinstance(inputs, str | bytes | os.PathLike)
    return iter([inputs] if is_single or not isinstance(inputs, Iterable) else inputs)


def _input_type_error(item: object) -> InputError:
    """Return the error for an input `item` of an unsupported type, or of a mixed kind."""
    if is_pixels(item) or isinstance(item, str | os.PathLike):
        return InputError("Both paths and images were given. Give each kind in a call of its own.")
    return InputError(f"Cannot label a {type(item).__name__}. {_REMEDY}")


def _pixels(items: Iterator[object], channels: int, axes: str | None) -> Iterator[Frame]:
    """Yield the single images in in-memory `items`, each of which may be an image or a batch.

    `channels` is the number that the model takes, and `axes` is the value of --axes, if any.
    """
    for place, item in enumerate(items):
        if not is_pixels(item):
            raise _input_type_error(item)
        yield from images_in(item, f"input {place}" if place else "the input", channels, axes)


def _in_parts(images: Iterator[Frame], size: int, *, copy: bool) -> Iterator[FrameImages]:
    """Group `images` into parts of at most `size` images, within a limit on memory.

    Set `copy` if the source may reuse one buffer, as a camera does. Images that must wait for the
    rest of their part are then copied.
    """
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
