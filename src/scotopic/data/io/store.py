"""Decode a split's images once, in parallel: first all headers, then all pixels, resized."""

import hashlib
import math
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.io import cache
from scotopic.data.io.images import FileImages, Images, Joined
from scotopic.data.pixels.arrays import Pixels, Shape, memory_dtype, widened
from scotopic.data.pixels.resizing import resized_type
from scotopic.data.pixels.thumbnails import Thumbnails, thumbnails
from scotopic.data.pixels.white_level import VALUES, pixel_statistics
from scotopic.data.pixels.windows import MIDDLE, Proportions, window
from scotopic.errors import InputError

HEADER = np.dtype([("usable", "?"), ("shape", "i8", 3), ("bits", "i1")])
# `FACTS` holds the statistics of one image. `digest` (a hash), `low`, `peak` and `mean` describe
# the resized image, scaled so that its dtype's maximum is 1. `id` (a hash) and `values` describe
# the image as its file stores it.
_RESIZED_FIELDS = [("digest", "u8"), ("low", "f4"), ("peak", "f4"), ("mean", "f4")]
FACTS = np.dtype([("usable", "?"), *_RESIZED_FIELDS, ("id", "u8"), ("values", VALUES)])

# An 8-bit file with more pixels than this is identified by a hash of its bytes, so that it need not
# be decoded at full size.
_HASH_FILE_ABOVE = 512 * 512
_SAMPLE_STRIDE = 7  # An odd number, so that it reaches every colour of a sensor's mosaic.
_CHUNK_VALUES = 2**19
_WORTH_CACHING = 500  # The number of files from which the disk cache is used.
_BLOCK_BYTES = 2**23
# Images with fewer pixels are decoded on one thread, because most of the time is then spent in
# Python code, which threads cannot run in parallel.
_WORTH_THREADS = 128 * 128
_MOST_COVERS = 2**27  # The most bytes that `Store.covers` may take.
_IN_FLIGHT = 2**28  # The most pixel values that are being decoded at one time.


@dataclass(frozen=True)
class Store:
    """The decoded and resized images of a split, with their headers and statistics.

    There is one row for each image, in the order in which the images were listed. The row of an
    image that is not `usable` holds zeros.
    """

    images: Images
    headers: NDArray[Any]  # HEADER [N]
    pixels: Pixels | Joined  # [N, C, H, W]
    facts: NDArray[Any]  # FACTS [N]
    # The range of aspect ratios that are simply stretched to the stored shape. A wider or taller
    # frame is divided into three crops, called windows, and `pixels` holds only the middle one.
    proportions: Proportions | None = None
    # Whole resized frames by row, for those that have three windows and would be slow to decode
    # again.
    covers: Mapping[int, Pixels] = field(default_factory=dict)

    @cached_property
    def thumbnails(self) -> Thumbnails:
        """Compute a small standardised thumbnail of every image, for finding near-duplicates."""
        step = max(1, _CHUNK_VALUES // math.prod(self.pixels.shape[1:]))
        rows = np.arange(len(self.pixels))
        return np.concatenate([thumbnails(self.pixels[rows[n : n + step]]) for n in rows[::step]])

    def window(self, row: int, place: int) -> Pixels | None:
        """Return one of the three crops (windows) of an unusually wide or tall image `row`.

        `place` is 0 for the top or left end, 1 for the middle and 2 for the other end. The crop has
        the shape and dtype of `pixels`. Return None if the image is not cropped, so that `pixels`
        holds the whole frame.
        """
        _, channels, height, width = self.pixels.shape
        shape = channels, height, width
        if (cover := _cover_shape(self.headers[row], shape, self.proportions)) == shape:
            return None
        image = self.covers[row] if row in self.covers else self.images.image(row, cover)
        return widened(window(image, shape, place), self.pixels.dtype)

    def failures(self) -> dict[str, str]:
        """Return a mapping from the name of each unusable image to its error message."""
        _, channels, height, width = self.pixels.shape
        (rows,) = (~self.facts["usable"]).nonzero()
        return failures(self.images, rows, (channels, height, width))


def failures(images: Images, rows: NDArray[Any], shape: Shape) -> dict[str, str]:
    """Try to decode the images in `rows`, and map the name of each that fails to its error."""
    reasons = {}
    for row in rows.tolist():
        try:
            usable_image(images, row, shape)
        except InputError as error:
            reasons[images.name(row)] = str(error)
    return reasons


def usable_image(images: Images, row: int, shape: Shape) -> Pixels:
    """Decode image `row` in `shape`. Raise `InputError` if it holds NaN or infinity."""
    return _require_finite(images.image(row, shape), images.name(row))


def _require_finite(image: Pixels, name: str) -> Pixels:
    """Return `image` unchanged, or raise `InputError` if it holds NaN or infinity."""
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise InputError(f"{name} holds NaN or infinity. Replace those values.")
    return image


def _cover_shape(header: Any, shape: Shape, proportions: Proportions | None) -> Shape:
    """Return the shape to which an image is resized before crops of `shape` are cut from it.

    This is `shape` itself, unless the aspect ratio in the image's `header` is outside the range
    `proportions`. One side is then longer.
    """
    size = header["shape"][1:].tolist()
    return (shape[0], *proportions.cover(size, shape[1:])) if proportions else shape


def _read(
    images: Images,
    row: int,
    header: Any,
    shape: Shape,
    proportions: Proportions | None,
    hashed: bool,
) -> tuple[Pixels, tuple[Any, ...]]:
    """Decode and resize image `row`, and return it with its hashes and statistics (`FACTS`).

    The image has `shape`, or one longer side if its aspect ratio is outside `proportions`. The
    fields `low`, `peak` and `mean` are left at 0 for the caller to fill in. The hashes are 0 unless
    `hashed` is true.
    """
    if not header["usable"]:
        raise InputError("Its header cannot be read.")
    original_shape, bits = tuple(header["shape"].tolist()), int(header["bits"])
    cover = _cover_shape(header, shape, proportions)
    large = original_shape[1] * original_shape[2] > _HASH_FILE_ABOVE
    if bits == 8 and isinstance(images, FileImages) and (large or images.files[row].box):
        original = image = images.image(row, cover)
        identity = _digest(images.content(row)) if hashed else 0
    elif bits == 8 and large and not hashed:  # As for a file, only the resized pixels are measured.
        original, identity = (image := images.image(row, cover)), 0
    elif not bits and large and not hashed:
        original = images.image(row, original_shape)
        image, identity = images.resized(row, original, cover), 0
        # Floats that never exceed 1 cannot be counts, so a sample of them settles their white
        # level. Measuring all of them would take longer than a small model does.
        sample = original[:, ::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE]
        is_representative = 2 * np.count_nonzero(sample != sample.round()) > sample.size
        if is_representative and original.max() <= 1:  # The maximum is NaN if any value is.
            original = sample
    else:
        original = usable_image(images, row, original_shape)
        image = images.resized(row, original, cover)
        identity = digest_of(original) if hashed else 0
    _require_finite(image, images.name(row))
    digest = digest_of(window(image, shape, MIDDLE)) if hashed else 0
    return image, (True, digest, 0, 0, 0, identity, pixel_statistics(original, bits))


def read_headers(images: Images, context: LoadContext) -> NDArray[Any]:
    """Read the shape and bit depth of every image, and return them as a `HEADER` array [N].

    An image whose header cannot be read is marked as not `usable`.
    """
    if not isinstance(images, FileImages) and not isinstance(images.arrays, list):
        return np.array([(True, *images.header(0))], HEADER).repeat(len(images))

    def block(rows: range) -> cache.Arrays:
        headers = np.zeros(len(rows), HEADER)
        for index, row in enumerate(rows):
            try:
                headers[index] = (True, *images.header(row))
            except InputError:
                continue
        return [headers]

    forms = [((len(images),), HEADER)]
    return _build_arrays(images, "headers", forms, block, 256, 1, context)[0]


def build_store(
    images: Images,
    headers: NDArray[Any],
    shape: Shape,
    context: LoadContext,
    proportions: Proportions | None = None,
    *,
    transient: bool = False,
) -> Store:
    """Decode all `images`, resize them to `shape`, and return them as a `Store`.

    `headers` comes from `read_headers`. An image that cannot be decoded is marked as unusable, and
    raises no error. One whose aspect ratio is outside `proportions` is cropped to its middle
    instead of being stretched. Large sets of files are cached on disk.

    A `transient` store is used for one round of predictions and then discarded. It has no hashes,
    which only serve to find duplicates, and it keeps the ends of cropped frames, which are needed
    next.
    """
    dtype = _common_type(headers, shape)
    reusable = None if isinstance(images, FileImages) else images.arrays
    if isinstance(reusable, list) or (
        reusable is not None and (reusable.shape[1:], reusable.dtype.kind) != (shape, dtype.kind)
    ):
        reusable = None
    covers: dict[int, Pixels] = {}
    has_clips = isinstance(images, FileImages) and any(
        file.time is not None for file in images.files
    )
    keeps_covers = has_clips or transient

    def block(rows: range) -> cache.Arrays:
        facts, pixels = np.zeros(len(rows), FACTS), np.zeros((len(rows), *shape), dtype)
        for index, row in enumerate(rows):
            try:
                image, facts[index] = _read(
                    images, row, headers[row], shape, proportions, not transient
                )
            except InputError:
                continue
            pixels[index] = widened(window(image, shape, MIDDLE), dtype)
            if keeps_covers and image.shape != shape and len(images) * image.nbytes < _MOST_COVERS:
                covers[row] = image
        facts["low"], facts["peak"], facts["mean"] = facts_of(pixels)
        return [facts, pixels] if reusable is None else [facts]

    forms: cache.Forms = [((len(images),), FACTS), ((len(images), *shape), dtype)]
    step = max(1, min(256, _BLOCK_BYTES // (math.prod(shape) * dtype.itemsize)))
    threads = 1 if has_clips else _threads(headers)  # A video decoder has its own threads.
    if reusable is not None:  # An array that already has the right shape is used without copying.
        (facts,) = _build_arrays(images, "", forms[:1], block, step, 1, context)
        return Store(images, headers, reusable, facts, proportions)
    step = min(step, 8) if threads > 1 else step
    purpose = f"pixels {shape} {proportions}"
    facts, pixels = _build_arrays(images, purpose, forms, block, step, threads, context)
    return Store(images, headers, pixels, facts, proportions, covers)


def _common_type(headers: NDArray[Any], shape: Shape) -> np.dtype[Any]:
    """Return the narrowest type that holds every usable image once it is in `shape`.

    Resized images are kept at twice their bit depth, because a dim frame's signal lies between
    whole counts.
    """
    types = {np.dtype(np.uint8)}
    kinds = {
        (bits, *image_shape.tolist()[1:])
        for usable, image_shape, bits in headers.tolist()
        if usable
    }
    for bits, height, width in kinds:
        dtype = memory_dtype(bits)
        types.add(dtype if (height, width) == shape[1:] else resized_type(dtype))
    return np.result_type(*types)


def facts_of(pixels: Pixels) -> tuple[Pixels, Pixels, Pixels]:
    """Return the minimum, maximum and mean of each image in `pixels` [N, C, H, W].

    Integer values are divided by their dtype's maximum.
    """
    values = pixels.reshape(len(pixels), -1)
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    return values.min(1) / white, values.max(1) / white, values.mean(1) / white


def ids_of(facts: NDArray[Any], kind: str = "id") -> NDArray[np.uint64]:
    """Return each image's hash from the field `kind` of `facts`, which is "id" or "digest".

    Images of one constant value get 0, so that they do not count as duplicates of each other.
    """
    return np.where(facts["low"] < facts["peak"], facts[kind], np.uint64(0))


def digest_of(image: Pixels) -> int:
    """Return a 64-bit hash of an image's pixel values."""
    return _digest(image.tobytes())


def _digest(content: bytes) -> int:
    """Return the first 64 bits of the SHA-256 hash of `content`, as an integer."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def _threads(headers: NDArray[Any]) -> int:
    """Choose the number of decoding threads from the images' sizes and the available cores."""
    shapes = headers["shape"][headers["usable"]]
    if len(shapes) < 2 or shapes[:, 1:].prod(1).mean() < _WORTH_THREADS:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, 16, _IN_FLIGHT // int(shapes.prod(1).max())))


def _build_arrays(
    images: Images,
    purpose: str,
    forms: cache.Forms,
    block: Callable[[range], cache.Arrays],
    step: int,
    threads: int,
    context: LoadContext,
) -> cache.Arrays:
    """Build arrays with a row for each image, using the disk cache for a large set of files.

    `block` computes a range of rows of every array. It is called for `step` rows at a time, on
    `threads` threads. `forms` gives each array's shape and dtype, and `purpose` distinguishes these
    arrays from others that are cached for the same images.
    """
    if len(images) == 1:  # A thread and a progress bar would cost more than a small frame does.
        return block(range(1))

    def blocks() -> Iterator[cache.Arrays]:
        rows = range(len(images))
        parts = [rows[start : start + step] for start in rows[::step]]
        with context.bar() as bar, ThreadPoolExecutor(threads) as pool:
            task = bar.add_task("reading images", total=len(rows))
            # Submit a few blocks at a time, so that few results wait in memory.
            for start in range(0, len(parts), 4 * threads):
                for arrays in pool.map(block, parts[start : start + 4 * threads]):
                    bar.advance(task, len(arrays[0]))
                    yield arrays

    def still_fail(arrays: cache.Arrays) -> bool:
        """Check that the files which the cached arrays mark as unusable still cannot be read.

        A file may have failed for a temporary reason, such as a network error.
        """
        failed = np.flatnonzero(~arrays[0]["usable"]).tolist()
        return not any(block(range(row, row + 1))[0]["usable"][0] for row in failed)

    large = len(images) >= _WORTH_CACHING or cache.size_of(forms) > cache.FITS_IN_MEMORY
    if not large or not isinstance(images, FileImages) or images.source is None:
        return cache.assemble_in_memory(forms, blocks())
    key = replace(images.key, slot=f"{images.key.slot} {purpose}")
    return cache.cached_arrays(key, forms, blocks, f"{len(images):,} decoded images", still_fail)
