"""The images that a model has seen, so that no score counts them or their copies.

An image's id is a hash of it as it is stored. Its perceptual hash is the signs of 256 random
projections of its thumbnail. A copy in another format, size or light changes few of them.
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
from scotopic.data.names import places_among
from scotopic.data.splits.source_columns import source_columns, source_kind
from scotopic.data.splits.unit_hashes import Hashes, related_series, series_hashes, unit_hashes

_BANDS = 8  # Of 32 bits. Looks that differ in fewer bits than this share a whole band.
_ALIKE = 24  # Bits.
_COMMON_HASH = 0.25  # Of a class.
_MOST_HASHES = 10**6
_MOST_ASKED, _MOSTLY = 100, 0.7
_HALF = np.uint64(32)  # Bits of a hash.
_PERCEPTUAL_HASH = np.dtype([("bands", "<u4", _BANDS), ("label", "<u4")])


class SeenEntry(TypedDict):
    """`SeenImages` as JSON values. Each array's bytes are in base64."""

    trained: str
    validated: str
    units: NotRequired[str]
    series: NotRequired[str]
    looks: str  # The perceptual hashes.
    classes: Sequence[str]


_ArrayName = Literal["trained", "validated", "units", "series", "looks"]


def _nothing() -> Hashes:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True)
class SeenImages:
    trained: NDArray[np.uint64]
    validated: NDArray[np.uint64]  # Those that were cut from the training data to choose an epoch.
    perceptual_hashes: NDArray[Any]  # Of both.
    classes: tuple[str, ...]
    units: Hashes = field(default_factory=_nothing)  # Sequences, patients and the like.
    series: Hashes = field(default_factory=_nothing)  # Each joins a series' name and a look in it.

    @classmethod
    def of(cls, train: Dataset, val: Dataset | None = None) -> Self:
        parts = [train] if val is None else [train, val]
        perceptual_hashes = np.concatenate([perceptual_hashes_of(one) for one in parts])[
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
        def array(name: _ArrayName, dtype: DTypeLike) -> NDArray[Any]:
            return np.frombuffer(base64.b64decode(entry.get(name, "")), dtype)

        ids = array("trained", "<u8"), array("validated", "<u8")
        units = array("units", "<u8"), array("series", "<u8")
        return cls(*ids, array("looks", _PERCEPTUAL_HASH), tuple(entry["classes"]), *units)

    def with_units(self, parts: Sequence[Dataset], split_by: str | None, *rest: Dataset) -> Self:
        """Also know the units of these `parts` of the training data. The `rest` was held out."""
        units, series, related = [self.units], [self.series], related_series([*parts, *rest])
        for split in parts:
            units += unit_hashes(split, [split_by, *source_columns(parts[0])])
            for names in series_hashes(split):
                if (kept := np.isin(names, related)).any():
                    series.append((names ^ _keys(perceptual_hashes_of(split)))[kept])
        known, keys = (np.unique(np.concatenate(one))[:_MOST_HASHES] for one in (units, series))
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
        """Count the validation images as training images, for a model that was fitted to them."""
        return replace(self, trained=np.union1d(self.trained, self.validated))

    def in_validation(self, split: Dataset) -> NDArray[np.bool_]:
        return _among(split, self.validated) & ~_among(split, self.trained)

    def is_known(self, split: Dataset) -> NDArray[np.bool_]:
        return _among(split, np.append(self.trained, self.validated))

    def among(self, split: Dataset) -> NDArray[np.bool_]:
        """A mask [N] of the images that were seen, or that are near copies of some."""
        found, perceptual_hashes = self.is_known(split), perceptual_hashes_of(split)
        sharing = [
            np.isin(perceptual_hashes["bands"][:, n], self.perceptual_hashes["bands"][:, n])
            for n in range(_BANDS)
        ]
        labels = places_among(split.classes, self.classes)
        for row in np.flatnonzero(np.any(sharing, 0) & ~found).tolist():
            found[row] = self._is_copy(
                perceptual_hashes["bands"][row], labels[perceptual_hashes["label"][row]]
            )
        return found

    def among_unlabelled(self, split: Dataset) -> NDArray[np.bool_]:
        """As `among`, with each image taken to have the label of the nearest look."""
        found, bands = self.is_known(split), perceptual_hashes_of(split)["bands"]
        sharing = [
            np.isin(bands[:, n], self.perceptual_hashes["bands"][:, n]) for n in range(_BANDS)
        ]
        for row in np.flatnonzero(np.any(sharing, 0) & ~found).tolist():
            nearest = self._distances(bands[row]).argmin()
            found[row] = self._is_copy(bands[row], self.perceptual_hashes["label"][nearest])
        return found

    def in_units(self, split: Dataset, split_by: str | None = None) -> NDArray[np.bool_]:
        """A mask [N] of the images whose sequence, patient or unit of `split_by` was seen.

        Folders and file names may agree by chance, so most of those must also look most like their
        own series.
        """
        found = np.zeros(len(split), bool)
        for hashes in unit_hashes(split, [split_by, *filter(source_kind, column_names(split))]):
            found |= np.isin(hashes, self.units)
        for names in (
            series_hashes(split) if len(self.series) and len(self.perceptual_hashes) else ()
        ):
            named = np.flatnonzero(np.isin(names >> _HALF, self.series >> _HALF))
            if len(asked := named[:: max(1, len(named) // _MOST_ASKED)]):
                nearest = [
                    self._distances(one).argmin()
                    for one in perceptual_hashes_of(split)["bands"][asked]
                ]
                agree = np.isin(names[asked] ^ _keys(self.perceptual_hashes[nearest]), self.series)
                found[named] |= agree.mean() > _MOSTLY
        return found

    def _distances(self, bands: NDArray[np.uint32]) -> NDArray[Any]:
        return np.asarray(np.bitwise_count(self.perceptual_hashes["bands"] ^ bands).sum(1))

    def _is_copy(self, bands: NDArray[np.uint32], label: int) -> bool:
        """Match a perceptual hash, ignoring hashes that a static background makes common."""
        distances = self._distances(bands)
        own, alike = self.perceptual_hashes["label"] == label, distances < _ALIKE
        usual = (alike & ~own).any() or alike.sum() > max(3, _COMMON_HASH * own.sum())
        return bool((distances[own] < _BANDS).any() and not usual)


def _among(split: Dataset, ids: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return np.asarray(np.isin(split.ids, ids[ids != 0]).any(1))


def _keys(perceptual_hashes: NDArray[Any]) -> Hashes:
    """32 bits that find a look again, and tell nothing of the picture."""
    return np.asarray(np.bitwise_xor.reduce(perceptual_hashes["bands"], axis=1), np.uint64)


def perceptual_hashes_of(split: Dataset) -> NDArray[Any]:
    """A flat image's bands are zeros."""
    small, perceptual_hashes = (
        np.asarray(split.thumbnails()),
        np.zeros(len(split), _PERCEPTUAL_HASH),
    )
    parts = (one.astype(np.float32) for one in np.split(small, range(4096, len(small), 4096)))
    signs = np.concatenate([one @ _projections(small.shape[1]) > 0 for one in parts])
    perceptual_hashes["bands"] = np.packbits(signs, 1).view("<u4")
    perceptual_hashes["label"] = labels_of(split)
    return perceptual_hashes


@cache
def _projections(values: int) -> NDArray[np.float32]:
    """[values, 256] of ±1. Stored looks depend on them, so no library's generator may draw them."""
    content = np.frombuffer(hashlib.shake_256(b"looks").digest(values * _BANDS * 4), np.uint8)
    return np.unpackbits(content).reshape(values, -1).astype(np.float32) * 2 - 1
