"""The dataset types, which hold a row for each image with its target and its metadata."""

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

# Metadata by column name, with one text value for each image.
Columns = Mapping[str, NDArray[np.str_]]

# Internal columns. Their names start with a space, which those of a manifest never do. RELATED
# identifies sets of images that must stay in one split. SCENE identifies the planes of one stack,
# together with all images that share a frame with them.
RELATED, SCENE = " related", " scene"
SOURCE_FILE = " uncropped"  # Identifies the file that a crop or a video frame comes from.
# Identifies a set of related images that may be divided between splits. It is blank for the other
# images.
DIVISIBLE_SET = " large"
# The split folder that a manifest names for each image, where the folders do not form groups.
UNGROUPED_FOLDER = " split folder"

_CHUNK_VALUES = 2**19  # Larger chunks do not fit the CPU's cache, and are slower.


class Dataset(Protocol):
    """The interface that splitting, grouping and subsetting require of any task's dataset.

    `labels` are indices into `classes`. Splits are stratified by label, so a task without classes
    puts all of its examples in a single class.
    """

    @property
    def origin(self) -> object:
        """Return the decoded data that `rows` index, which all subsets of a dataset share."""

    @property
    def rows(self) -> NDArray[np.intp]:
        """Return each example's index in `origin`."""

    @property
    def labels(self) -> Tensor:
        """Return each example's index in `classes`."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Return the class names."""

    @property
    def columns(self) -> Columns:
        """Return the metadata columns, each with one text value for each example."""

    @property
    def facts(self) -> NDArray[Any]:
        """Return a structured array with each image's pixel statistics and hashes."""

    @property
    def ids(self) -> NDArray[np.uint64]:
        """Return hashes [N, k] that identify each example's images.

        The first of the k hashes does not depend on any loading option.
        """

    def __len__(self) -> int: ...

    def name(self, index: int) -> str:
        """Return the name by which messages refer to the example at `index`."""

    def paths(self) -> list[str]:
        """Return each example's file path, or an empty list if the data came from arrays."""

    def thumbnails(self) -> ArrayLike:
        """Return a thumbnail of each image, for finding near-duplicates."""

    def previews(self, ids: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return small square versions of some images, with their own brightness and colour."""

    def measure(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply `function` to batches of the input images, and return its values [N] in order."""

    def names(self, chosen: NDArray[np.bool_]) -> list[str]:
        """Return the names of the examples that the boolean mask `chosen` selects."""

    def with_columns(self, columns: Columns) -> Self:
        """Return the dataset with these columns added or replaced."""

    def subset(self, keep: Tensor) -> Self:
        """Return the examples that `keep` selects, given as a boolean mask or as indices."""

    def fingerprint(self) -> str:
        """Return a hash of the contents, which shows whether the data has changed."""


@dataclass(frozen=True)
class ImageDataset:
    """A dataset of images of one shape, each with a class or a number as its target.

    The dataset is a view of N `rows` of a `Store` of decoded images, so taking a subset copies no
    pixels. A row may be a whole file, a crop or a video frame.
    """

    store: Store
    rows: NDArray[np.intp]
    label_array: NDArray[np.int64]
    classes: tuple[str, ...]
    columns: Columns
    levels: Levels = field(default_factory=Levels)
    # The white level of each row of the store, which `images` scales to 1. None means that all are
    # 1.
    whites: NDArray[np.float32] | None = None
    # Regression targets [N, K]. None for classification.
    numbers: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.label_array)

    @cached_property
    def labels(self) -> Tensor:
        """Return each image's index in `classes`, as a tensor [N]."""
        return torch.from_numpy(self.label_array)

    @property
    def targets(self) -> Tensor:
        """Return the training targets: the `numbers` [N, K] if any, or else the `labels` [N]."""
        return self.labels if self.numbers is None else torch.from_numpy(self.numbers)

    def with_numeric_targets(self, name: str) -> Self:
        """Return the dataset with each label parsed as a number, for regression.

        `name` becomes the name of the model's single output. The numbers go into `numbers`, and all
        images are put into one class. A label that is not a number is an error.
        """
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
        """Return the store of decoded images, which all subsets of this dataset share."""
        return self.store

    @property
    def shape(self) -> Shape:
        """Return the (channels, height, width) that all images share."""
        _, channels, height, width = self.store.pixels.shape
        return channels, height, width

    @property
    def facts(self) -> NDArray[Any]:
        """Return a structured array with each image's pixel statistics and hashes."""
        return self.store.facts[self.rows]

    @property
    def ids(self) -> NDArray[np.uint64]:
        """Return two hashes [N, 2] that identify each image.

        The first does not depend on any loading option. The second is a hash of the resized pixels,
        so it still matches after a file has been saved again.
        """
        return np.column_stack([ids_of(self.facts), ids_of(self.facts, "digest")])

    @property
    def values(self) -> NDArray[Any]:
        """Return a record of each image's bit depth and extreme values, in its file's own units.

        These are statistics and not pixels. `white_level.VALUES` describes the fields.
        """
        return self.store.facts["values"][self.rows]

    @property
    def headers(self) -> NDArray[Any]:
        """Return a structured array with each image's header, such as its original shape."""
        return self.store.headers[self.rows]

    def names(self, chosen: NDArray[np.bool_]) -> list[str]:
        """Return the names of the images that the boolean mask `chosen` [N] selects.

        A name is a file's path, or an image's position in its array. The names are in the order of
        the store.
        """
        return [self.store.images.name(row) for row in np.sort(self.rows[chosen]).tolist()]

    def name(self, index: int) -> str:
        """Return the file path, or the position in its array, of the image at `index`."""
        return self.store.images.name(int(self.rows[index]))

    def white_levels_of(self, rows: Any) -> NDArray[np.float32]:
        """Return the white level of the given `rows` of the store.

        Each level is a fraction of the largest value that the image's data type can hold.
        """
        return np.ones_like(rows, np.float32) if self.whites is None else self.whites[rows]

    def relative_statistic(self, fact: str) -> NDArray[np.float32]:
        """Return a pixel statistic of each image [N], as a fraction of its white level.

        `fact` names the statistic: "low", "peak" or "mean".
        """
        values = self.store.facts[fact][self.rows]
        return np.asarray(values if self.whites is None else values / self.whites[self.rows])

    def with_white_levels(self, whites: NDArray[Any], levels: Levels) -> Self:
        """Return the dataset with a white level for each image, given as `whites` [N].

        Each is a fraction of the largest value that the image's data type can hold, and `images`
        divides by it. `levels` records the white level and bit depth of the training files.
        """
        by_row = np.ones(len(self.store.facts), np.float32)
        by_row[self.rows] = whites
        return replace(self, levels=levels, whites=None if (by_row == 1).all() else by_row)

    def images(self, ids: Tensor) -> Tensor:
        """Return the images at the indices `ids`, as float32 [n, C, H, W] in 0..1."""
        return torch.from_numpy(self.image_array(ids.numpy()))

    def outer_windows(self, ids: Tensor) -> list[Tensor]:
        """Return the crops at the two ends of each unusually wide or tall image, as two tensors.

        The list is empty if none of the images at `ids` needs several crops. See
        `outer_window_arrays`.
        """
        return [torch.from_numpy(end) for end in self.outer_window_arrays(ids.numpy())]

    def image_array(self, ids: NDArray[np.intp]) -> Pixels:
        """Return the images at `ids` as a NumPy array in 0..1, without importing torch."""
        rows = self.rows[ids]
        return self._to_unit_range(self.store.pixels[rows], rows)

    def outer_window_arrays(self, ids: NDArray[np.intp]) -> list[Pixels]:
        """Return the first and the last window of the images at `ids`, as two arrays.

        An image whose aspect ratio differs from that of the training images is covered by several
        crops, called windows, of which the store holds the middle one. An image without windows is
        returned whole. The list is empty if none of the images has windows.
        """
        rows, ends = self.rows[ids], []
        for position in (0, WINDOWS - 1) if self.store.proportions else ():
            windows = [self.store.window(row, position) for row in rows.tolist()]
            if all(window is None for window in windows):
                break
            pairs = zip(windows, self.store.pixels[rows], strict=True)
            ends.append(
                self._to_unit_range(
                    np.stack([whole if window is None else window for window, whole in pairs]), rows
                )
            )
        return ends

    def _to_unit_range(self, pixels: Pixels, rows: NDArray[np.intp]) -> Pixels:
        """Scale the `pixels` of the store's `rows` to 0..1, with each white level at 1."""
        images = unit_array(pixels)
        if self.whites is not None:
            images /= self.whites[rows][:, None, None, None]
        if self.whites is not None or pixels.dtype.kind != "u":
            images.clip(0, 1, out=images)
        return images

    def thumbnails(self) -> NDArray[np.int16]:
        """Return a thumbnail of each image, for finding near-duplicates."""
        return self.store.thumbnails[self.rows]

    def previews(self, ids: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return small square versions of the images at `ids`, keeping brightness and colour."""
        rows, step = self.rows[ids], chunk_size(self.shape)
        chunks = (rows[start : start + step] for start in range(0, len(rows), step))
        return np.concatenate([previews(self.store.pixels[chunk]) for chunk in chunks])

    def paths(self) -> list[str]:
        """Return each image's file path, or an empty list if the data came from arrays."""
        from_files = isinstance(self.store.images, FileImages)
        return list(map(self.store.images.name, self.rows.tolist())) if from_files else []

    def chunks(self) -> Iterator[Tensor]:
        """Yield the indices of all images in order, in batches sized for one forward pass."""
        count, step = len(self), chunk_size(self.shape)
        for start in range(0, max(1, count), step):
            yield torch.arange(start, min(count, start + step))

    def measure(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply `function` to batches of the images, and return its values [N] in order."""
        return torch.cat([function(self.images(ids)) for ids in self.chunks()])

    def with_columns(self, columns: Columns) -> Self:
        """Return the dataset with these metadata columns added or replaced."""
        return replace(self, columns={**self.columns, **columns})

    def subset(self, keep: Tensor) -> Self:
        """Return the images that `keep` selects: a boolean mask [N], or indices in any order."""
        return self.where(keep.numpy())

    def where(self, keep: NDArray[Any]) -> Self:
        """Return the images that a NumPy mask or index array selects, without importing torch."""
        columns = {name: values[keep] for name, values in self.columns.items()}
        rows, labels = self.rows[keep], self.label_array[keep]
        numbers = None if self.numbers is None else self.numbers[keep]
        return replace(self, rows=rows, label_array=labels, columns=columns, numbers=numbers)

    def counts(self) -> dict[str, int]:
        """Return the number of images in each class, by class name."""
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
    """Parse `text` as a float, or return NaN if it is not a number."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def labels_of(split: Dataset) -> NDArray[np.int64]:
    """Return the labels of `split` as a NumPy array, without torch for an `ImageDataset`."""
    return split.label_array if isinstance(split, ImageDataset) else split.labels.numpy()


def chunk_size(shape: Sequence[int]) -> int:
    """Return how many images of this `shape` to process in one batch."""
    return max(4, _CHUNK_VALUES // math.prod(shape))


def fingerprints(splits: Mapping[str, Dataset]) -> dict[str, str]:
    """Return the content hash of each split, by the split's name."""
    return {name: split.fingerprint() for name, split in splits.items()}
