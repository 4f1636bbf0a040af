"""Hash the sequences, patients and other sources of images, for storing in a run's record."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import DIVISIBLE_SET, RELATED, Dataset
from scotopic.data.datasets.groups import find_column
from scotopic.data.names import column_key
from scotopic.data.splits.related import USUAL_SET, series_marks, shares_of
from scotopic.data.splits.source_columns import source_kind

Hashes = NDArray[np.uint64]


def unit_hashes(split: Dataset, columns: Iterable[str | None]) -> Iterator[Hashes]:
    """Hash each image's value in the metadata `columns` that name its source, such as a patient.

    Yield an array [N] for each column that `split` has. A blank cell gives 0. The hash includes the
    column's name. A name with other spellings, such as `seq_id` and `sequence`, gives a second
    array that uses their common name.
    """
    for name in dict.fromkeys(filter(None, columns)):
        if (values := find_column(split.columns, name)) is not None:
            for kind in {column_key(name), source_kind(name) or column_key(name)}:
                yield _hashed(kind, values) * (values != "")


def series_hashes(split: Dataset) -> list[Hashes]:
    """Return two arrays of hashes [N]: of each image's folder, and of its file-name series.

    Each hash occupies the high 32 bits. The list is empty if the images are not files.
    """
    kinds = enumerate(series_marks(split))
    return [_hashed(str(kind), marks) << np.uint64(32) for kind, marks in kinds]


def related_series(splits: Sequence[Dataset]) -> Hashes:
    """Return the hashes of the folders and file-name series whose images are related.

    These are a subset of the `series_hashes` of `splits`. A series is left out if it has only one
    image, or so much of a class that it more likely marks a camera or the class itself.
    """
    labels = np.concatenate([split.labels.numpy() for split in splits])
    sets, selected = np.concatenate([_sets(split) for split in splits]), [np.zeros(0, np.uint64)]
    for kind in zip(*map(series_hashes, splits), strict=False):
        hashes = np.concatenate(kind)
        _, firsts, series = np.unique(hashes, return_index=True, return_inverse=True)
        whole = ~np.isin(series, series[(sets != sets[firsts][series]) | (sets == "")])
        fractions = shares_of(series, labels)
        related = np.where(whole, fractions < 1, fractions <= USUAL_SET)
        selected.append(hashes[related & (np.bincount(series)[series] > 1)])
    return np.unique(np.concatenate(selected))


def _sets(split: Dataset) -> NDArray[np.str_]:
    """Return the name of each image's set of related images, or "" where none is recorded."""
    large, usual = (
        split.columns.get(name, np.full(len(split), "")) for name in (DIVISIBLE_SET, RELATED)
    )
    return np.where(large == "", usual, np.char.add("large ", large))


def _hashed(kind: str, values: NDArray[np.str_]) -> Hashes:
    """Return a 64-bit hash of each of the `values`, salted with `kind`."""
    distinct, inverse = np.unique(values, return_inverse=True)
    texts = (f"{kind}/{value}".encode(errors="replace") for value in distinct.tolist())
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return np.asarray(np.frombuffer(digests, "<u8")[inverse], np.uint64)
