"""Find the splits of a run that stored no assignment: from `splits.csv`, and its model's hashes."""

import csv
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import LARGE, RELATED, Dataset, ImageDataset
from scotopic.data.deferred import torch
from scotopic.data.names import SPLITS
from scotopic.data.splits.seen import SeenImages
from scotopic.errors import InputError
from scotopic.runs.files import UNENCODABLE
from scotopic.runs.folder import SPLITS_TABLE

T = TypeVar("T")
D = TypeVar("D", bound=Dataset)
Mask = NDArray[np.bool_]
Table = Mapping[str, list[str]]  # The paths of each split.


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


def embedded_record(document: Mapping[str, Any]) -> SeenImages | None:
    """Read the hashes of the training images, which format 2 kept in the model's own file."""
    return SeenImages.read(entry) if (entry := document.get("images")) else None


def without_embedded_record(document: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in document.items() if name != "images"}


def recover_splits(
    table: Table,
    seen: SeenImages | None,
    found: Mapping[str, D],
    derive: Callable[[], dict[str, D]],
    annotate: Callable[[D], D],
) -> dict[str, D]:
    """Find a run's splits in the data that it trained on.

    Args:
        table: The rows of `splits.csv`, if it is available.
        seen: The hashes of the training and validation images, which survive renaming.
        found: The data as it was read.
        derive: Splits the data as a new run would. Its result is used if it agrees with the
            record, since it also has the images that steps such as `--per-class` left out.
        annotate: Marks the related images of a split, before the recorded ones are taken from it.

    Raises:
        InputError: The record does not identify the images.
    """
    matcher = _Matcher(table, seen, found)
    with suppress(InputError):  # The present rules may refuse data that the run's accepted.
        if matcher.agrees_with(derived := derive()):
            return derived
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
    train, test = splits["train"], splits["test"]
    if "test" in cut and isinstance(train, ImageDataset) and isinstance(test, ImageDataset):
        splits["test"] = _with_recorded_leaks(test, train)  # type: ignore[assignment]
    return splits


def _with_recorded_leaks(test: ImageDataset, train: ImageDataset) -> ImageDataset:
    """Mark the test images of a recorded split that are now known to be related to training."""
    # It imports torch.
    from scotopic.data.splits.large_sets import marked_as_leaked, with_large_sets_as_units

    leaked = np.zeros(len(test), bool)
    for name in test.columns.keys() & {RELATED, LARGE}:
        leaked |= np.isin(test.columns[name], train.columns[name]) & (test.columns[name] != "")
    return marked_as_leaked(with_large_sets_as_units(test), leaked)


class _Matcher:
    """Finds the images of a stored split in the data, wherever the data lies now."""

    def __init__(self, table: Table, seen: SeenImages | None, found: Mapping[str, Dataset]) -> None:
        self._found, self._seen = found, seen
        self._sizes = {name: len(paths) for name, paths in table.items()}
        # Paths are compared by the fewest trailing parts that tell all the files apart.
        files = {_parts(split.name(row)) for split in found.values() for row in range(len(split))}
        self._depth = 1
        while len({parts[-self._depth :] for parts in files}) < len(files):
            self._depth += 1
        self._listed = {name: set(map(self._key, table.get(name, ()))) for name in SPLITS}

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

    def agrees_with(self, derived: Mapping[str, Dataset]) -> bool:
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

    def locate(self, name: str, split: Dataset) -> Mask | None:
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

    def _by_content(self, name: str, split: Dataset) -> Mask:
        """Mark the images that the model's record allows in the split `name`."""
        if self._seen is None:
            return np.ones(len(split), bool)
        known, validated = self._seen.is_known(split), self._seen.in_validation(split)
        allowed = {"train": known & ~validated, "val": validated, "test": ~known}[name]
        if name == "val" and "val" in self._found:  # The record omits a split that was given.
            allowed = allowed | ~known
        return np.asarray(allowed | ~split.ids.any(1))

    def _by_name(self, name: str, split: Dataset) -> Mask:
        """Mark the images that the table lists under `name`."""
        listed = self._listed[name]
        return np.array([self._key(split.name(row)) in listed for row in range(len(split))])

    def _key(self, path: str) -> tuple[str, ...]:
        return _parts(path)[-self._depth :]


def _parts(path: str) -> tuple[str, ...]:
    """Split a path from any system, with the escapes that the table applies to it."""
    escaped = path.encode(errors=UNENCODABLE).decode().lstrip("'")
    return tuple(escaped.replace("\\", "/").split("/"))
