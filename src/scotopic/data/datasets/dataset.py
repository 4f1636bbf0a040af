"""The dataset: a row for each image, with its target, its metadata and its related images."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scotopic.data.deferred import torch
from scotopic.data.io.images import FileImages
from scotopic.data.io.store import Store, ids_of
from scotopic.data.pixels.arrays import Pixels, Shape, unit_array
from scotopic.data.pixels.thumbnails import previews
from scotopic.data.pixels.white_level import Levels
from scotopic.data.pixels.windows import WINDOWS
from scotopic.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

Columns = Mapping[str, NDArray[np.str_]]  # What else is known of each image, as text.
# Columns that scotopic adds, since a manifest's never start with a space. A scene is the planes
# of a stack, with all that shares a frame with them.
RELATED, SCENE = " related", " scene"
UNCROPPED = " uncropped"  # The file that a crop or a frame is from.
LARGE = " large"  # A set of related images that a cut may part. Blank for the other images.

_CHUNK_VALUES = 2**19  # Larger chunks fall out of the processor's cache, and run slower.


class Dataset(Protocol):
    """What splitting, grouping and slicing need of any task's examples.

    `labels` index `classes`. Splits are stratified by them, so a task without classes has one.
    """

    @property
    def origin(self) -> object:
        """The decoded data that `rows` index. Subsets of one dataset share it."""

    @property
    def rows(self) -> NDArray[np.intp]: ...

    @property
    def labels(self) -> Tensor: ...

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def columns(self) -> Columns: ...

    @property
    def facts(self) -> NDArray[Any]: ...

    @property
    def ids(self) -> NDArray[np.uint64]:
        """[N, k]: hashes of each example's images. No option changes the first."""

    def __len__(self) -> int: ...

    def name(self, index: int) -> str: ...

    def paths(self) -> list[str]:
        """Empty for arrays."""

    def thumbnails(self) -> ArrayLike: ...

    def previews(self, ids: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return small square versions of some images, with their own brightness and colour."""

    def measure(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply `function` to batches of the input images, and return its values [N] in order."""

    def names(self, chosen: NDArray[np.bool_]) -> list[str]: ...

    def with_columns(self, columns: Columns) -> Self:
        """Return the dataset with these columns added or replaced."""

    def subset(self, keep: Tensor) -> Self: ...

    def fingerprint(self) -> str: ...


@dataclass(frozen=True)
class ImageDataset:
    """Images of one shape, each with a class or a number as its target.

    It is a view of N `rows` of a store, so a subset copies no pixels. A row may be a whole file, a
    crop or a video's frame.
    """

    store: Store
    rows: NDArray[np.intp]
    label_array: NDArray[np.int64]
    classes: tuple[str, ...]
    columns: Columns
    levels: Levels = field(default_factory=Levels)
    whites: NDArray[np.float32] | None = None  # By the store's row: what `images` scales to 1.
    numbers: NDArray[np.float32] | None = None  # [N, K], if the targets are not the labels.

    def __len__(self) -> int:
        return len(self.label_array)

    @cached_property
    def labels(self) -> Tensor:
        return torch.from_numpy(self.label_array)

    @property
    def targets(self) -> Tensor:
        """What a model learns to give: the `labels` [N], or else the `numbers` [N, K]."""
        return self.labels if self.numbers is None else torch.from_numpy(self.numbers)

    def with_numeric_targets(self, name: str) -> Self:
        """Read each image's label as a number. The model's one output is called `name`."""
        values = np.array([_number(text) for text in self.classes], np.float32)[self.label_array]
        if not (valid := np.isfinite(values)).all():
            text = self.classes[self.label_array[~valid][0]]
            raise InputError(
                f"The label {text!r} of {self.names(~valid)[0]} is not a number. Give every image "
                "a number such as 0.25 as its label."
            )
        strata = np.zeros_like(self.label_array)
        return replace(self, label_array=strata, classes=(name,), numbers=values[:, None])

    @property
    def origin(self) -> object:
        return self.store

    @property
    def shape(self) -> Shape:
        _, channels, height, width = self.store.pixels.shape
        return channels, height, width

    @property
    def facts(self) -> NDArray[Any]:
        return self.store.facts[self.rows]

    @property
    def ids(self) -> NDArray[np.uint64]:
        """The second is of the fitted pixels, which a file that was saved again still has."""
        return np.column_stack([ids_of(self.facts), ids_of(self.facts, "digest")])

    @property
    def values(self) -> NDArray[Any]:
        return self.store.facts["values"][self.rows]

    @property
    def headers(self) -> NDArray[Any]:
        return self.store.headers[self.rows]

    def names(self, chosen: NDArray[np.bool_]) -> list[str]:
        """The files, or the places in their array, of the images that are `chosen` [N]."""
        return [self.store.images.name(row) for row in np.sort(self.rows[chosen]).tolist()]

    def name(self, index: int) -> str:
        return self.store.images.name(int(self.rows[index]))

    def white_of(self, rows: Any) -> NDArray[np.float32]:
        """Of rows of the store, as shares of their types' largest values."""
        return np.ones_like(rows, np.float32) if self.whites is None else self.whites[rows]

    def share(self, fact: str) -> NDArray[np.float32]:
        """Each image's `low`, `peak` or `mean` [N], as a share of its white."""
        values = self.store.facts[fact][self.rows]
        return np.asarray(values if self.whites is None else values / self.whites[self.rows])

    def with_whites(self, whites: NDArray[Any], levels: Levels) -> Self:
        """`whites` are [N]."""
        by_row = np.ones(len(self.store.facts), np.float32)
        by_row[self.rows] = whites
        return replace(self, levels=levels, whites=None if (by_row == 1).all() else by_row)

    def images(self, ids: Tensor) -> Tensor:
        """Return some images as float32 [n, C, H, W] in 0..1."""
        return torch.from_numpy(self.image_array(ids.numpy()))

    def ends(self, ids: Tensor) -> list[Tensor]:
        """Return the `end_arrays` as tensors."""
        return [torch.from_numpy(end) for end in self.end_arrays(ids.numpy())]

    def image_array(self, ids: NDArray[np.intp]) -> Pixels:
        """Return the `images` as an array, which needs no torch."""
        rows = self.rows[ids]
        return self._in_unit(self.store.pixels[rows], rows)

    def end_arrays(self, ids: NDArray[np.intp]) -> list[Pixels]:
        """Return the images through the two outer windows, or nothing if no frame has any."""
        rows, ends = self.rows[ids], []
        for place in (0, WINDOWS - 1) if self.store.proportions else ():
            found = [self.store.window(row, place) for row in rows.tolist()]
            if all(one is None for one in found):
                break
            pairs = zip(found, self.store.pixels[rows], strict=True)
            ends.append(self._in_unit(np.stack([b if a is None else a for a, b in pairs]), rows))
        return ends

    def _in_unit(self, pixels: Pixels, rows: NDArray[np.intp]) -> Pixels:
        images = unit_array(pixels)
        if self.whites is not None:
            images /= self.whites[rows][:, None, None, None]
        if self.whites is not None or pixels.dtype.kind != "u":
            images.clip(0, 1, out=images)
        return images

    def thumbnails(self) -> NDArray[np.int16]:
        return self.store.thumbnails[self.rows]

    def previews(self, ids: NDArray[np.intp]) -> NDArray[np.float32]:
        rows, step = self.rows[ids], chunk_size(self.shape)
        chunks = (rows[start : start + step] for start in range(0, len(rows), step))
        return np.concatenate([previews(self.store.pixels[chunk]) for chunk in chunks])

    def paths(self) -> list[str]:
        files = isinstance(self.store.images, FileImages)
        return list(map(self.store.images.name, self.rows.tolist())) if files else []

    def chunks(self) -> Iterator[Tensor]:
        """All ids in order, as many at a time as a forward pass takes comfortably."""
        count, step = len(self), chunk_size(self.shape)
        for start in range(0, max(1, count), step):
            yield torch.arange(start, min(count, start + step))

    def measure(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([function(self.images(ids)) for ids in self.chunks()])

    def with_columns(self, columns: Columns) -> Self:
        return replace(self, columns={**self.columns, **columns})

    def subset(self, keep: Tensor) -> Self:
        """The images that `keep` selects: a mask [N], or ids in any order."""
        return self.where(keep.numpy())

    def where(self, keep: NDArray[Any]) -> Self:
        columns = {name: values[keep] for name, values in self.columns.items()}
        rows, labels = self.rows[keep], self.label_array[keep]
        numbers = None if self.numbers is None else self.numbers[keep]
        return replace(self, rows=rows, label_array=labels, columns=columns, numbers=numbers)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.label_array, minlength=len(self.classes)).tolist()
        return dict(zip(self.classes, counts, strict=True))

    def fingerprint(self) -> str:
        """Return a hash that changes with any pixel, target or class name."""
        digest = hashlib.sha256(json.dumps([self.classes, self.shape]).encode())
        digest.update(self.label_array.astype("<i8").tobytes())
        digest.update(self.facts["digest"].astype("<u8").tobytes())
        if self.numbers is not None:
            digest.update(self.numbers.astype("<f4").tobytes())
        return digest.hexdigest()[:32]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def labels_of(split: Dataset) -> NDArray[np.int64]:
    """`split.labels`, for which a `ImageDataset` then needs no torch."""
    return split.label_array if isinstance(split, ImageDataset) else split.labels.numpy()


def chunk_size(shape: Sequence[int]) -> int:
    return max(4, _CHUNK_VALUES // math.prod(shape))


def fingerprints(found: Mapping[str, Dataset]) -> dict[str, str]:
    return {name: split.fingerprint() for name, split in found.items()}
