"""Decode a split once, in parallel: first every header, then every image in the run's shape."""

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
from scotopic.data.pixels.arrays import Pixels, Shape, held_type, widened
from scotopic.data.pixels.resizing import resized_type
from scotopic.data.pixels.thumbnails import Thumbnails, thumbnails
from scotopic.data.pixels.white_level import VALUES, values_of
from scotopic.data.pixels.windows import MIDDLE, Proportions, window
from scotopic.errors import InputError

HEADER = np.dtype([("usable", "?"), ("shape", "i8", 3), ("bits", "i1")])
# Of the fitted image, with its type's largest value at 1; and then of the image as it is stored.
_OF_THE_FITTED = [("digest", "u8"), ("low", "f4"), ("peak", "f4"), ("mean", "f4")]
FACTS = np.dtype([("usable", "?"), *_OF_THE_FITTED, ("id", "u8"), ("values", VALUES)])

_KNOWN_BY_BYTES = 512 * 512  # Pixels. A larger 8-bit file is never decoded whole just for its id.
_CHUNK_VALUES = 2**19
_WORTH_CACHING = 500  # Files.
_BLOCK_BYTES = 2**23
_WORTH_THREADS = 128 * 128  # Pixels. Below it Python's own work, which threads share, outweighs.
_MOST_COVERS = 2**27  # Bytes.
_IN_FLIGHT = 2**28  # Values of the files that are being decoded at one time.


@dataclass(frozen=True)
class Store:
    """Row by row, as the layout listed them. A row that is not `usable` holds zeros."""

    images: Images
    headers: NDArray[Any]  # HEADER [N]
    pixels: Pixels | Joined  # [N, C, H, W]
    facts: NDArray[Any]  # FACTS [N]
    proportions: Proportions | None = None  # Of a frame in others, `pixels` has the middle window.
    # By row, frames that have further windows, where decoding them again would be slow.
    covers: Mapping[int, Pixels] = field(default_factory=dict)

    @cached_property
    def thumbnails(self) -> Thumbnails:
        step = max(1, _CHUNK_VALUES // math.prod(self.pixels.shape[1:]))
        rows = np.arange(len(self.pixels))
        return np.concatenate([thumbnails(self.pixels[rows[n : n + step]]) for n in rows[::step]])

    def window(self, row: int, place: int) -> Pixels | None:
        """Return a window in the type of `pixels`, or None if `pixels` has the whole frame."""
        _, channels, height, width = self.pixels.shape
        shape = channels, height, width
        if (cover := _cover(self.headers[row], shape, self.proportions)) == shape:
            return None
        image = self.covers[row] if row in self.covers else self.images.image(row, cover)
        return widened(window(image, shape, place), self.pixels.dtype)

    def failures(self) -> dict[str, str]:
        """Why each image that cannot be used cannot, by its name."""
        _, channels, height, width = self.pixels.shape
        (rows,) = (~self.facts["usable"]).nonzero()
        return failures(self.images, rows, (channels, height, width))


def failures(images: Images, rows: NDArray[Any], shape: Shape) -> dict[str, str]:
    reasons = {}
    for row in rows.tolist():
        try:
            usable_image(images, row, shape)
        except InputError as error:
            reasons[images.name(row)] = str(error)
    return reasons


def usable_image(images: Images, row: int, shape: Shape) -> Pixels:
    return _finite(images.image(row, shape), images.name(row))


def _finite(image: Pixels, name: str) -> Pixels:
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise InputError(f"{name} holds NaN or infinity. Replace those values.")
    return image


def _cover(header: Any, shape: Shape, proportions: Proportions | None) -> Shape:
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
    """Return the image fitted to cover `shape`, and its `FACTS` without those of `facts_of`."""
    if not header["usable"]:
        raise InputError("Its header cannot be read.")
    own, bits = tuple(header["shape"].tolist()), int(header["bits"])
    cover = _cover(header, shape, proportions)
    large = own[1] * own[2] > _KNOWN_BY_BYTES
    if bits == 8 and isinstance(images, FileImages) and (large or images.files[row].box):
        original = image = images.image(row, cover)
        identity = _digest(images.content(row)) if hashed else 0
    elif bits == 8 and large and not hashed:  # As for a file, only the resized pixels are measured.
        original, identity = (image := images.image(row, cover)), 0
    else:
        original = usable_image(images, row, own)
        image = images.resized(row, original, cover)
        identity = digest_of(original) if hashed else 0
    _finite(image, images.name(row))
    digest = digest_of(window(image, shape, MIDDLE)) if hashed else 0
    return image, (True, digest, 0, 0, 0, identity, values_of(original, bits))


def survey(images: Images, context: LoadContext) -> NDArray[Any]:
    """HEADER [N]."""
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
    return _made(images, "headers", forms, block, 256, 1, context)[0]


def stored(
    images: Images,
    headers: NDArray[Any],
    shape: Shape,
    context: LoadContext,
    proportions: Proportions | None = None,
    *,
    transient: bool = False,
) -> Store:
    """Decode the images in `shape`.

    A `transient` store is labelled once and then dropped. It has no hashes, which only serve to
    find duplicates, and it keeps the outer windows of wide frames, which are needed next.
    """
    dtype = _common_type(headers, shape)
    own = None if isinstance(images, FileImages) else images.arrays
    if isinstance(own, list) or (
        own is not None and (own.shape[1:], own.dtype.kind) != (shape, dtype.kind)
    ):
        own = None
    covers: dict[int, Pixels] = {}
    has_clips = isinstance(images, FileImages) and any(f.time is not None for f in images.files)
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
        return [facts, pixels] if own is None else [facts]

    forms: cache.Forms = [((len(images),), FACTS), ((len(images), *shape), dtype)]
    step = max(1, min(256, _BLOCK_BYTES // (math.prod(shape) * dtype.itemsize)))
    threads = 1 if has_clips else _threads(headers)  # A video's decoder has its own.
    if own is not None:  # An array of the right shape is used where it lies.
        (facts,) = _made(images, "", forms[:1], block, step, 1, context)
        return Store(images, headers, own, facts, proportions)
    step = min(step, 8) if threads > 1 else step
    purpose = f"pixels {shape} {proportions}"
    facts, pixels = _made(images, purpose, forms, block, step, threads, context)
    return Store(images, headers, pixels, facts, proportions, covers)


def _common_type(headers: NDArray[Any], shape: Shape) -> np.dtype[Any]:
    """Return the narrowest type that holds every usable image once it is in `shape`."""
    types = {np.dtype(np.uint8)}
    kinds = {(bits, *own.tolist()[1:]) for usable, own, bits in headers.tolist() if usable}
    for bits, height, width in kinds:
        dtype = held_type(bits)
        types.add(dtype if (height, width) == shape[1:] else resized_type(dtype))
    return np.result_type(*types)


def facts_of(pixels: Pixels) -> tuple[Pixels, Pixels, Pixels]:
    """The lowest, the highest and the mean value of each of `pixels` [N, C, H, W]."""
    values = pixels.reshape(len(pixels), -1)
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    return values.min(1) / white, values.max(1) / white, values.mean(1) / white


def ids_of(facts: NDArray[Any], kind: str = "id") -> NDArray[np.uint64]:
    """Flat images have 0: they are no copies of each other."""
    return np.where(facts["low"] < facts["peak"], facts[kind], np.uint64(0))


def digest_of(image: Pixels) -> int:
    return _digest(image.tobytes())


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def _threads(headers: NDArray[Any]) -> int:
    shapes = headers["shape"][headers["usable"]]
    if len(shapes) < 2 or shapes[:, 1:].prod(1).mean() < _WORTH_THREADS:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, 16, _IN_FLIGHT // int(shapes.prod(1).max())))


def _made(
    images: Images,
    purpose: str,
    forms: cache.Forms,
    block: Callable[[range], cache.Arrays],
    step: int,
    threads: int,
    context: LoadContext,
) -> cache.Arrays:
    """All rows of the arrays that `block` makes: through the cache, if that pays."""
    if len(images) == 1:  # A thread and a progress bar would cost more than a small frame does.
        return block(range(1))

    def blocks() -> Iterator[cache.Arrays]:
        rows = range(len(images))
        parts = [rows[start : start + step] for start in rows[::step]]
        with context.bar() as bar, ThreadPoolExecutor(threads) as pool:
            task = bar.add_task("reading images", total=len(rows))
            for start in range(0, len(parts), 4 * threads):  # So that few blocks wait in memory.
                for arrays in pool.map(block, parts[start : start + 4 * threads]):
                    bar.advance(task, len(arrays[0]))
                    yield arrays

    def still_fail(arrays: cache.Arrays) -> bool:
        """A file may have failed for a passing reason, such as a network's."""
        failed = np.flatnonzero(~arrays[0]["usable"]).tolist()
        return not any(block(range(row, row + 1))[0]["usable"][0] for row in failed)

    large = len(images) >= _WORTH_CACHING or cache.size_of(forms) > cache.FITS_IN_MEMORY
    if not large or not isinstance(images, FileImages) or images.source is None:
        return cache.gathered(forms, blocks())
    key = replace(images.key, slot=f"{images.key.slot} {purpose}")
    return cache.kept(key, forms, blocks, f"{len(images):,} decoded images", still_fail)
