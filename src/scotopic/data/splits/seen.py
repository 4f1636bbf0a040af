"""Record the images that a model was trained on, so that evaluation can exclude them and copies.

An image's id is an exact hash of the image as it is stored. Its perceptual hash consists of the
signs of 256 random projections of its thumbnail. A copy in another format, size or exposure changes
few of those bits.
"""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, NotRequired, Self, TypedDict

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scotopic.data.datasets.dataset import Dataset, labels_of
from scotopic.data.datasets.groups import column_names
from scotopic.data.names import class_indices
from scotopic.data.splits.source_columns import source_columns, source_kind
from scotopic.data.splits.unit_hashes import Hashes, related_series, series_hashes, unit_hashes

# A perceptual hash has this many bands of 32 bits. Two hashes that differ in fewer bits than this
# must agree in at least one whole band.
_BANDS = 8
_ALIKE = 24  # Hashes that differ in fewer bits than this are similar.
_COMMON_HASH = 0.25  # A hash that is similar to over this fraction of a class marks a background.
_MOST_HASHES = 10**6
_MAX_QUERIES, _MIN_AGREEMENT = 100, 0.7
_HALF = np.uint64(32)  # Half of the bits of a 64-bit hash.
_PERCEPTUAL_HASH = np.dtype([("bands", "<u4", _BANDS), ("label", "<u4")])


class SeenEntry(TypedDict):
    """The JSON form of `SeenImages`, in which each array's bytes are encoded in base64."""

    trained: str
    validated: str
    units: NotRequired[str]
    series: NotRequired[str]
    looks: str  # The perceptual hashes.
    classes: Sequence[str]


_ArrayName = Literal["trained", "validated", "units", "series", "looks"]


def _no_hashes() -> Hashes:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True)
class SeenImages:
    """Hashes of the images, and of their sources, that were used to train and validate a model."""

    trained: NDArray[np.uint64]
    # The ids of the images that were held out from training to choose an epoch.
    validated: NDArray[np.uint64]
    perceptual_hashes: NDArray[Any]  # Of the training and validation images.
    classes: tuple[str, ...]
    # Hashes of the sequences, patients and similar sources.
    units: Hashes = field(default_factory=_no_hashes)
    # Each combines the hash of a file series' name with that of an image in it.
    series: Hashes = field(default_factory=_no_hashes)

    @classmethod
    def of(cls, train: Dataset, val: Dataset | None = None) -> Self:
        """Hash the images of a training split and, optionally, of a validation split."""
        parts = [train] if val is None else [train, val]
        perceptual_hashes = np.concatenate([perceptual_hashes_of(split) for split in parts])[
            :_MOST_HASHES
        ]
        validated = np.zeros(0, np.uint64) if val is None else np.unique(val.ids)
        return cls(
            np.unique(train.ids),
            validated,
            perceptual_hashes[perceptual_hashes["bands"].any(1)],
            train.classes,
        )

    @classmethod
    def read(cls, entry: SeenEntry) -> Self:
        """Rebuild the record from its JSON form, as the method `entry` returns it."""

        def array(name: _ArrayName, dtype: DTypeLike) -> NDArray[Any]:
            return np.frombuffer(base64.b64decode(entry.get(name, "")), dtype)

        ids = array("trained", "<u8"), array("validated", "<u8")
        units = array("units", "<u8"), array("series", "<u8")
        return cls(*ids, array("looks", _PERCEPTUAL_HASH), tuple(entry["classes"]), *units)

    def with_units(self, parts: Sequence[Dataset], split_by: str | None, *rest: Dataset) -> Self:
        """Return a copy that also records the sources of the images, such as patients and clips.

        Sources are taken from metadata columns and from series of file names. `parts` are the
        splits that the model has seen, and `split_by` is the user's `--split-by` column, if any.
        The held-out splits `rest` only help to decide which series of files hold related images.
        """
        units, series, related = [self.units], [self.series], related_series([*parts, *rest])
        for split in parts:
            units += unit_hashes(split, [split_by, *source_columns(parts[0])])
            for names in series_hashes(split):
                if (kept := np.isin(names, related)).any():
                    series.append((names ^ _folded_hashes(perceptual_hashes_of(split)))[kept])
        known, keys = (
            np.unique(np.concatenate(hashes))[:_MOST_HASHES] for hashes in (units, series)
        )
        return replace(self, units=known[known != 0], series=keys)

    def entry(self) -> SeenEntry:
        """Return the record as JSON values."""

        def text(array: NDArray[np.generic]) -> str:
            return base64.b64encode(array.tobytes()).decode()

        return {
            "trained": text(self.trained.astype("<u8")),
            "validated": text(self.validated.astype("<u8")),
            "units": text(self.units.astype("<u8")),
            "series": text(self.series.astype("<u8")),
            "looks": text(self.perceptual_hashes),
            "classes": self.classes,
        }

    def all_trained(self) -> Self:
        """Return a copy in which the validation images also count as training images.

        This is for a model that was fitted to both.
        """
        return replace(self, trained=np.union1d(self.trained, self.validated))

    def in_validation(self, split: Dataset) -> NDArray[np.bool_]:
        """Return a mask [N] of the images in `split` that were used only for validation."""
        return _has_id(split, self.validated) & ~_has_id(split, self.trained)

    def is_known(self, split: Dataset) -> NDArray[np.bool_]:
        """Return a mask [N] of the exact copies of training or validation images in `split`."""
        return _has_id(split, np.append(self.trained, self.validated))

    def among(self, split: Dataset) -> NDArray[np.bool_]:
        """Return a mask [N] of the images in `split` that were seen, or are near-duplicates.

        A near-duplicate must have the same class as the image that was seen.
        """
        is_seen, perceptual_hashes = self.is_known(split), perceptual_hashes_of(split)
        sharing = [
            np.isin(perceptual_hashes["bands"][:, n], self.perceptual_hashes["bands"][:, n])
            for n in range(_BANDS)
        ]
        labels = class_indices(split.classes, self.classes)
        for row in np.flatnonzero(np.any(sharing, 0) & ~is_seen).tolist():
            is_seen[row] = self._is_copy(
                perceptual_hashes["bands"][row], labels[perceptual_hashes["label"][row]]
            )
        return is_seen

    def among_unlabelled(self, split: Dataset) -> NDArray[np.bool_]:
        """Return a mask [N] of the seen images and their near-duplicates in an unlabelled split.

        Each image is assumed to have the class of the seen image with the nearest perceptual hash.
        """
        is_seen, bands = self.is_known(split), perceptual_hashes_of(split)["bands"]
        sharing = [
            np.isin(bands[:, n], self.perceptual_hashes["bands"][:, n]) for n in range(_BANDS)
        ]
        for row in np.flatnonzero(np.any(sharing, 0) & ~is_seen).tolist():
            nearest = self._distances(bands[row]).argmin()
            is_seen[row] = self._is_copy(bands[row], self.perceptual_hashes["label"][nearest])
        return is_seen

    def in_units(self, split: Dataset, split_by: str | None = None) -> NDArray[np.bool_]:
        """Return a mask [N] of the images from a sequence, patient or file series that was seen.

        Values of the column `split_by` count too. Folder and file names may match by chance, so for
        most of the matching images, the most similar seen image must also be in the same series.
        """
        is_seen = np.zeros(len(split), bool)
        for hashes in unit_hashes(split, [split_by, *filter(source_kind, column_names(split))]):
            is_seen |= np.isin(hashes, self.units)
        for names in (
            series_hashes(split) if len(self.series) and len(self.perceptual_hashes) else ()
        ):
            named = np.flatnonzero(np.isin(names >> _HALF, self.series >> _HALF))
            if len(queries := named[:: max(1, len(named) // _MAX_QUERIES)]):
                nearest = [
                    self._distances(bands).argmin()
                    for bands in perceptual_hashes_of(split)["bands"][queries]
                ]
                agree = np.isin(
                    names[queries] ^ _folded_hashes(self.perceptual_hashes[nearest]), self.series
                )
                is_seen[named] |= agree.mean() > _MIN_AGREEMENT
        return is_seen

    def _distances(self, bands: NDArray[np.uint32]) -> NDArray[Any]:
        """Return the Hamming distance from the perceptual hash `bands` to each recorded hash."""
        return np.asarray(np.bitwise_count(self.perceptual_hashes["bands"] ^ bands).sum(1))

    def _is_copy(self, bands: NDArray[np.uint32], label: int) -> bool:
        """Return whether the perceptual hash `bands` matches a seen image of the class `label`.

        A hash that also resembles other classes, or much of this class, comes from a fixed camera's
        static background and is not a match.
        """
        distances = self._distances(bands)
        same_class, similar = self.perceptual_hashes["label"] == label, distances < _ALIKE
        is_background = (similar & ~same_class).any() or similar.sum() > max(
            3, _COMMON_HASH * same_class.sum()
        )
        return bool((distances[same_class] < _BANDS).any() and not is_background)


def _has_id(split: Dataset, ids: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return a mask [N] of the examples in `split` that have one of the nonzero image `ids`."""
    return np.asarray(np.isin(split.ids, ids[ids != 0]).any(1))


def _folded_hashes(perceptual_hashes: NDArray[Any]) -> Hashes:
    """Fold each perceptual hash into 32 bits, which identify it but reveal nothing of the image."""
    return np.asarray(np.bitwise_xor.reduce(perceptual_hashes["bands"], axis=1), np.uint64)


def perceptual_hashes_of(split: Dataset) -> NDArray[Any]:
    """Compute each image's 256-bit perceptual hash, as records [N] with `bands` and `label`.

    The hash of an image of one constant value is all zeros.
    """
    thumbnails, perceptual_hashes = (
        np.asarray(split.thumbnails()),
        np.zeros(len(split), _PERCEPTUAL_HASH),
    )
    parts = (
        part.astype(np.float32) for part in np.split(thumbnails, range(4096, len(thumbnails), 4096))
    )
    signs = np.concatenate([part @ _projections(thumbnails.shape[1]) > 0 for part in parts])
    perceptual_hashes["bands"] = np.packbits(signs, 1).view("<u4")
    perceptual_hashes["label"] = labels_of(split)
    return perceptual_hashes


@cache
def _projections(values: int) -> NDArray[np.float32]:
    """Return the fixed random projection matrix [values, 256], whose entries are ±1.

    Saved hashes depend on it, so it is derived from SHAKE-256. A library's random generator could
    change between releases.
    """
    content = np.frombuffer(hashlib.shake_256(b"looks").digest(values * _BANDS * 4), np.uint8)
    return np.unpackbits(content).reshape(values, -1).astype(np.float32) * 2 - 1
