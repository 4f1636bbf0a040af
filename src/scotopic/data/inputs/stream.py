"""Decode unlabelled images in batches, so that memory does not limit their number."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.data.datasets.white import scale_for_model
from scotopic.data.inputs.files import Failures
from scotopic.data.io.formats.clips import ClipReader
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.images import FileImages, Images
from scotopic.data.io.store import build_store, read_headers
from scotopic.data.pixels.arrays import Shape
from scotopic.data.pixels.white_level import Levels
from scotopic.data.pixels.windows import Proportions

_MOST_AT_ONCE = 256


def decode_in_batches(
    files: Iterator[ImageFile],
    shape: Shape,
    levels: Levels,
    context: LoadContext,
    failures: Failures,
    proportions: Proportions | None = None,
) -> Iterator[ImageDataset]:
    """Decode `files` in order, and yield the usable ones as a series of small datasets.

    The images are preprocessed exactly as in training, with the model's `shape`, white `levels` and
    `proportions`. Unusable files are added to `failures`. The next batch is decoded in the
    background while the caller works on the current one.
    """
    step, reader = min(_MOST_AT_ONCE, 4 * chunk_size(shape)), ClipReader()

    def next_batch() -> ImageDataset | None:
        while batch := list(islice(files, step)):
            images = FileImages(batch, None, context.options.axes, reader=reader)
            split = decode_usable(
                images, shape, levels, context, failures, proportions, transient=True
            )
            if len(split):
                return split
        return None

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next_batch)
        while split := future.result():
            future = pool.submit(next_batch)
            yield split


def decode_usable(
    images: Images,
    shape: Shape,
    levels: Levels,
    context: LoadContext,
    failures: Failures,
    proportions: Proportions | None = None,
    *,
    transient: bool = False,
) -> ImageDataset:
    """Decode `images` for a model, and return the usable ones in order as an unlabelled dataset.

    `shape`, `levels` and `proportions` are those of the model's training data. The reason for each
    unusable image is added to `failures`. With `transient`, which is meant for images that are only
    predicted on, no hashes are computed.
    """
    headers = read_headers(images, context)
    store = build_store(images, headers, shape, context, proportions, transient=transient)
    rows, batch_context = store.facts["usable"].nonzero()[0], LoadContext(context.options)
    split = ImageDataset(store, rows, np.zeros(len(rows), np.int64), (), {})
    split, reasons = scale_for_model(split, levels, batch_context)
    for reason in dict.fromkeys([*store.failures().values(), *reasons]):
        failures.add(reason)
    reported_kinds = {problem.kind for problem in context.problems}  # One note of a kind is enough.
    context.problems += [
        problem for problem in batch_context.problems if problem.kind not in reported_kinds
    ]
    return split
