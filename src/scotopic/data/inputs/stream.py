"""Unlabelled images, a few at a time, so that there may be any number of them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.data.datasets.white import for_model
from scotopic.data.inputs.files import Failures
from scotopic.data.io.formats.clips import ClipReader
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.images import FileImages, Images
from scotopic.data.io.store import stored, survey
from scotopic.data.pixels.arrays import Shape
from scotopic.data.pixels.white_level import Levels
from scotopic.data.pixels.windows import Proportions

_MOST_AT_ONCE = 256


def decoded(
    files: Iterator[ImageFile],
    shape: Shape,
    levels: Levels,
    context: LoadContext,
    failures: Failures,
    proportions: Proportions | None = None,
) -> Iterator[ImageDataset]:
    """The usable `files` in order, by the very steps that training took.

    The next part is decoded while the caller works on this one.
    """
    step, reader = min(_MOST_AT_ONCE, 4 * chunk_size(shape)), ClipReader()

    def part() -> ImageDataset | None:
        while some := list(islice(files, step)):
            images = FileImages(some, None, context.options.axes, reader=reader)
            split = usable(images, shape, levels, context, failures, proportions, transient=True)
            if len(split):
                return split
        return None

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(part)
        while split := coming.result():
            coming = pool.submit(part)
            yield split


def usable(
    images: Images,
    shape: Shape,
    levels: Levels,
    context: LoadContext,
    failures: Failures,
    proportions: Proportions | None = None,
    *,
    transient: bool = False,
) -> ImageDataset:
    """Return those `images` that a model with these `levels` can take, in order and unlabelled.

    Images that are only to be labelled are `transient`, and get no hashes.
    """
    headers = survey(images, context)
    store = stored(images, headers, shape, context, proportions, transient=transient)
    rows, own = store.facts["usable"].nonzero()[0], LoadContext(context.options)
    split = ImageDataset(store, rows, np.zeros(len(rows), np.int64), (), {})
    split, reasons = for_model(split, levels, own)
    for reason in dict.fromkeys([*store.failures().values(), *reasons]):
        failures.add(reason)
    known = {problem.kind for problem in context.problems}  # One note of a kind is enough.
    context.problems += [one for one in own.problems if one.kind not in known]
    return split
