"""`splits.csv`: which images a run trained on, and which it held out."""

import csv
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.data.deferred import torch
from scotopic.data.names import SPLITS
from scotopic.data.seen import Seen
from scotopic.data.split import Rows, fingerprints
from scotopic.errors import InputError
from scotopic.runs.files import UNENCODABLE
from scotopic.runs.folder import SPLITS_TABLE
from scotopic.runs.predictions import table_at

R = TypeVar("R", bound=Rows)
Mask = NDArray[np.bool_]


def write_splits(folder: Path, splits: Mapping[str, Rows]) -> None:
    with table_at(folder / SPLITS_TABLE) as append:
        for name, split in splits.items():
            paths = sorted(map(split.name, range(len(split))))
            append({"path": paths, "split": [name] * len(paths)})


def read_splits(folder: Path) -> dict[str, list[str]]:
    """Read the paths of each split. The result is empty if the table is missing or damaged."""
    paths: dict[str, list[str]] = {}
    try:
        with (folder / SPLITS_TABLE).open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file, restval=""):
                paths.setdefault(row["split"], []).append(row["path"])
    except (OSError, UnicodeError, KeyError, csv.Error):
        return {}
    return paths if paths.keys() == set(SPLITS) else {}


@dataclass(frozen=True)
class StoredSplit:
    """What a run recorded of its splits, so that they outlast a change in how data is split.

    Attributes:
        paths: The rows of `splits.csv` by split. Empty if the table is not available.
        seen: The model's record of its training and validation images. It identifies images by
            content, which tells apart the crops of one file and survives renaming.
        fingerprints: Those of the data when the run began.
    """

    paths: Mapping[str, list[str]]
    seen: Seen | None
    fingerprints: Mapping[str, str]

    @classmethod
    def read(cls, folder: Path | None, seen: Seen | None, prints: Mapping[str, str]) -> Self:
        """Read the record of the run in `folder`, which is None for an exported model."""
        return cls(read_splits(folder) if folder else {}, seen, prints)

    def applies_to(self, found: Mapping[str, Rows]) -> bool:
        """Check that there is a record, and that `found` is the data that it describes."""
        stored = {name: value for name, value in self.fingerprints.items() if name in SPLITS}
        return bool(self.paths or self.seen) and fingerprints(found) == stored

    def restore(
        self,
        found: Mapping[str, R],
        derive: Callable[[], dict[str, R]],
        annotate: Callable[[R], R],
    ) -> tuple[dict[str, R], set[str] | None]:
        """Find the run's splits in the data `found`.

        Args:
            found: The data as it was read.
            derive: Splits the data as a new run would. Its result is used if it agrees with the
                record, since it also has the images that steps such as `--per-class` left out.
            annotate: Adds columns to a given split, before the recorded images are taken from it.

        Returns:
            The three splits, and the names of those that the record took from the training
            images. The names are None if the splits are those of `derive`.

        Raises:
            InputError: The record does not identify the images.
        """
        if not self.applies_to(found):
            return derive(), None
        matcher = _Matcher(self, found)
        with suppress(InputError):  # The present rules may refuse data that the run's accepted.
            if matcher.agrees_with(derived := derive()):
                return derived, None
        cut = {name for name in SPLITS if matcher.was_cut(name)}
        sources = {name: annotate(found[name]) for name in {"train", *(set(SPLITS) - cut)}}
        splits = {}
        for name in SPLITS:
            source = sources["train" if name in cut else name]
            if (mask := matcher.locate(name, source)) is None:
                raise InputError(
                    f"The images that the run held out cannot be found from its {SPLITS_TABLE}. "
                    "Give the data with the file names that it had then, or start a new run."
                )
            splits[name] = source.subset(torch.from_numpy(mask))
        return splits, cut


class _Matcher:
    """Finds the images of a stored split in the data, wherever the data lies now."""

    def __init__(self, stored: StoredSplit, found: Mapping[str, Rows]) -> None:
        self._found, self._seen = found, stored.seen
        self._sizes = {name: len(paths) for name, paths in stored.paths.items()}
        # Paths are compared by the fewest trailing parts that tell all the files apart.
        files = {_parts(split.name(row)) for split in found.values() for row in range(len(split))}
        self._depth = 1
        while len({parts[-self._depth :] for parts in files}) < len(files):
            self._depth += 1
        self._listed = {name: set(map(self._key, stored.paths.get(name, ()))) for name in SPLITS}

    def was_cut(self, name: str) -> bool:
        """Tell whether the split `name` was taken from the training images.

        That is also so for a given split that held little but copies of training images.
        """
        if name == "train" or name not in self._found:
            return True
        in_train, in_own = (self._by_name(name, self._found[key]).sum() for key in ("train", name))
        if in_train or in_own:
            return bool(in_train > in_own)
        return bool(self._seen and self._seen.is_known(self._found[name]).mean() > 0.9)

    def agrees_with(self, derived: Mapping[str, Rows]) -> bool:
        """Check that each of the recorded images is in the same split of `derived`."""
        if self._sizes:
            # Under other names only the held-out splits can be checked, since a run may have
            # trained on a part of its training split.
            renamed = not any(self._by_name("train", split).any() for split in derived.values())
            same_size = all(len(derived[name]) == self._sizes[name] for name in ("val", "test"))
            if renamed and same_size:
                return all(self._by_content(name, derived[name]).all() for name in ("val", "test"))
            return all(self.locate(name, derived[name]) is not None for name in SPLITS)
        # Without the table, no image may have moved into or out of the training split.
        assert self._seen is not None
        trained = self._seen.trained[self._seen.trained != 0]
        kept = np.isin(self._found["train"].ids, trained).any(1).sum()
        return bool(
            np.isin(derived["train"].ids, trained).any(1).sum() == kept
            and self._by_content("val", derived["val"]).all()
            and self._by_content("test", derived["test"]).all()
        )

    def locate(self, name: str, split: Rows) -> Mask | None:
        """Mark the images of `split` that the run had in its split `name`, if all are there."""
        by_content = self._by_content(name, split)
        if not self._sizes:
            # The model's record cannot place flat images, so they are not held out.
            mask = by_content & (split.ids.any(1) | (name == "train"))
            return mask if mask.any() else None
        by_name = self._by_name(name, split)
        masks = [by_name & by_content, by_content] if self._seen else []
        if by_name.any() and by_content[by_name].mean() > 0.5:  # Copies may lie in two splits.
            masks.append(by_name)
        return next((mask for mask in masks if mask.sum() == self._sizes[name]), None)

    def _by_content(self, name: str, split: Rows) -> Mask:
        """Mark the images that the model's record allows in the split `name`."""
        if self._seen is None:
            return np.ones(len(split), bool)
        known, validated = self._seen.is_known(split), self._seen.in_validation(split)
        allowed = {"train": known & ~validated, "val": validated, "test": ~known}[name]
        if name == "val" and "val" in self._found:  # The record omits a split that was given.
            allowed = allowed | ~known
        return np.asarray(allowed | ~split.ids.any(1))

    def _by_name(self, name: str, split: Rows) -> Mask:
        """Mark the images that the table lists under `name`."""
        listed = self._listed[name]
        return np.array([self._key(split.name(row)) in listed for row in range(len(split))])

    def _key(self, path: str) -> tuple[str, ...]:
        return _parts(path)[-self._depth :]


def _parts(path: str) -> tuple[str, ...]:
    """Split a path from any system, with the escapes that the table applies to it."""
    escaped = path.encode(errors=UNENCODABLE).decode().lstrip("'")
    return tuple(escaped.replace("\\", "/").split("/"))
