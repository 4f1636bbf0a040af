"""Recover the splits of an old run from its `splits.csv` and the image hashes in its model."""

import csv
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import DIVISIBLE_SET, RELATED, Dataset, ImageDataset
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
    """Return the paths in each split of `splits.csv`, or {} if it is missing or damaged."""
    paths: dict[str, list[str]] = {}
    try:
        with (folder / SPLITS_TABLE).open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file, restval=""):
                paths.setdefault(row["split"], []).append(row["path"])
    except (OSError, UnicodeError, KeyError, csv.Error):
        return {}
    return paths if paths.keys() == set(SPLITS) else {}


def embedded_record(document: Mapping[str, Any]) -> SeenImages | None:
    """Return the hashes of the training images from a model's metadata, or None.

    Only format 2 stored them in the model file.
    """
    return SeenImages.read(entry) if (entry := document.get("images")) else None


def without_embedded_record(document: Mapping[str, T]) -> dict[str, T]:
    """Return a model's metadata without the hashes of its training images."""
    return {name: value for name, value in document.items() if name != "images"}


def recover_splits(
    table: Table,
    seen: SeenImages | None,
    datasets: Mapping[str, D],
    derive: Callable[[], dict[str, D]],
    annotate: Callable[[D], D],
) -> dict[str, D]:
    """Find an old run's splits in the data that it trained on, and return them by name.

    Args:
        table: The rows of `splits.csv`, if it is available.
        seen: The hashes of the training and validation images, which survive renaming.
        datasets: The data as it was read.
        derive: A function that splits the data as a new run would. Its result is preferred if it
            agrees with the record, since it also has the images that `--per-class` and similar
            steps left out.
        annotate: A function that marks the related images in a split. It is applied before the
            recorded images are selected.

    Raises:
        InputError: The record does not identify the images.
    """
    matcher = _SplitMatcher(table, seen, datasets)
    with suppress(InputError):  # The current rules may refuse data that the old run accepted.
        if matcher.agrees_with(derived := derive()):
            return derived
    from_train = {name for name in SPLITS if matcher.was_cut(name)}
    sources = {name: annotate(datasets[name]) for name in {"train", *(set(SPLITS) - from_train)}}
    splits = {}
    for name in SPLITS:
        source = sources["train" if name in from_train else name]
        if (mask := matcher.locate(name, source)) is None:
            raise InputError(
                f"The images that the run held out cannot be found from its {SPLITS_TABLE}. "
                "Give the data with the file names that it had then, or start a new run."
            )
        splits[name] = source.subset(torch.from_numpy(mask))
    train, test = splits["train"], splits["test"]
    if "test" in from_train and isinstance(train, ImageDataset) and isinstance(test, ImageDataset):
        splits["test"] = _with_recorded_leaks(test, train)  # type: ignore[assignment]
    return splits


def _with_recorded_leaks(test: ImageDataset, train: ImageDataset) -> ImageDataset:
    """Return `test` with the images that are related to training images marked as leaked."""
    # It imports torch.
    from scotopic.data.splits.large_sets import marked_as_leaked, with_large_sets_as_units

    leaked = np.zeros(len(test), bool)
    for name in test.columns.keys() & {RELATED, DIVISIBLE_SET}:
        leaked |= np.isin(test.columns[name], train.columns[name]) & (test.columns[name] != "")
    return marked_as_leaked(with_large_sets_as_units(test), leaked)


class _SplitMatcher:
    """A helper that locates the images of a stored split in data that may have moved."""

    def __init__(
        self, table: Table, seen: SeenImages | None, datasets: Mapping[str, Dataset]
    ) -> None:
        self._datasets, self._seen = datasets, seen
        self._sizes = {name: len(paths) for name, paths in table.items()}
        # Paths are compared by the fewest trailing parts that tell all the files apart.
        files = {
            _parts(split.name(row)) for split in datasets.values() for row in range(len(split))
        }
        self._depth = 1
        while len({parts[-self._depth :] for parts in files}) < len(files):
            self._depth += 1
        self._listed = {name: set(map(self._key, table.get(name, ()))) for name in SPLITS}

    def was_cut(self, name: str) -> bool:
        """Return whether the run made its split `name` from the data's training images.

        It did if the data came without such a split. It also did if the data had one, but that held
        mostly duplicates of training images.
        """
        if name == "train" or name not in self._datasets:
            return True
        in_train, in_given_split = (
            self._by_name(name, self._datasets[key]).sum() for key in ("train", name)
        )
        if in_train or in_given_split:
            return bool(in_train > in_given_split)
        return bool(self._seen and self._seen.is_known(self._datasets[name]).mean() > 0.9)

    def agrees_with(self, derived: Mapping[str, Dataset]) -> bool:
        """Return whether every recorded image is in the same split in `derived`."""
        if self._sizes:
            # If the files were renamed, only the held-out splits can be checked, since a run may
            # have trained on only part of its training split.
            renamed = not any(self._by_name("train", split).any() for split in derived.values())
            same_size = all(len(derived[name]) == self._sizes[name] for name in ("val", "test"))
            if renamed and same_size:
                return all(self._by_content(name, derived[name]).all() for name in ("val", "test"))
            return all(self.locate(name, derived[name]) is not None for name in SPLITS)
        # Without the table, no image may have moved into or out of the training split.
        assert self._seen is not None
        trained = self._seen.trained[self._seen.trained != 0]
        kept = np.isin(self._datasets["train"].ids, trained).any(1).sum()
        return bool(
            np.isin(derived["train"].ids, trained).any(1).sum() == kept
            and self._by_content("val", derived["val"]).all()
            and self._by_content("test", derived["test"]).all()
        )

    def locate(self, name: str, split: Dataset) -> Mask | None:
        """Return a mask of the images in `split` that the run had in its split `name`.

        Return None if they cannot all be identified.
        """
        by_content = self._by_content(name, split)
        if not self._sizes:
            # Uniform images have no hash in the model's record, so they are never held out.
            mask = by_content & (split.ids.any(1) | (name == "train"))
            return mask if mask.any() else None
        by_name = self._by_name(name, split)
        masks = [by_name & by_content, by_content] if self._seen else []
        if by_name.any() and by_content[by_name].mean() > 0.5:  # Duplicates may be in two splits.
            masks.append(by_name)
        return next((mask for mask in masks if mask.sum() == self._sizes[name]), None)

    def _by_content(self, name: str, split: Dataset) -> Mask:
        """Return a mask of the images whose hashes allow them to be in the split `name`."""
        if self._seen is None:
            return np.ones(len(split), bool)
        known, validated = self._seen.is_known(split), self._seen.in_validation(split)
        allowed = {"train": known & ~validated, "val": validated, "test": ~known}[name]
        # The record omits a validation split that came with the data.
        if name == "val" and "val" in self._datasets:
            allowed = allowed | ~known
        return np.asarray(allowed | ~split.ids.any(1))

    def _by_name(self, name: str, split: Dataset) -> Mask:
        """Return a mask of the images whose paths `splits.csv` lists under `name`."""
        listed = self._listed[name]
        return np.array([self._key(split.name(row)) in listed for row in range(len(split))])

    def _key(self, path: str) -> tuple[str, ...]:
        """Return the trailing parts of `path` by which files are compared."""
        return _parts(path)[-self._depth :]


def _parts(path: str) -> tuple[str, ...]:
    """Split a POSIX or Windows path into parts, escaped as they are in `splits.csv`."""
    escaped = path.encode(errors=UNENCODABLE).decode().lstrip("'")
    return tuple(escaped.replace("\\", "/").split("/"))
