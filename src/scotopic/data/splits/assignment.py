"""Record which split each image is in. Training decides this once, and later commands reuse it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from scotopic.data.datasets.dataset import Dataset
from scotopic.data.deferred import torch

D = TypeVar("D", bound=Dataset)


@dataclass(frozen=True)
class Selection:
    """The images of one final split, as positions in one of the dataset's original splits."""

    source: str  # The name of the original split that the images come from.
    positions: list[int]  # The images' indices in that split.
    # Columns that splitting added or changed, such as the sets of related images.
    columns: dict[str, list[str]]


@dataclass(frozen=True)
class SplitAssignment:
    """A record of which images went into the training, validation and test splits.

    A dataset's order is determined by its pixels, so the recorded positions stay valid when files
    are renamed or moved.
    """

    splits: dict[str, Selection]

    @classmethod
    def of(cls, original: Mapping[str, Dataset], splits: Mapping[str, Dataset]) -> Self:
        """Record how the final `splits` were taken from the dataset's `original` splits."""
        return cls({name: _selection(original, split) for name, split in splits.items()})

    def fits(self, original: Mapping[str, Dataset]) -> bool:
        """Return whether the record is consistent, and its positions exist in `original`."""
        return all(
            part.source in original
            and min(part.positions, default=-1) >= 0
            and max(part.positions) < len(original[part.source])
            and all(len(cells) == len(part.positions) for cells in part.columns.values())
            for part in self.splits.values()
        )

    def apply(self, original: Mapping[str, D]) -> dict[str, D]:
        """Rebuild the recorded splits from the dataset's `original` splits."""
        splits = {}
        for name, part in self.splits.items():
            columns = {key: np.array(cells, np.str_) for key, cells in part.columns.items()}
            chosen = original[part.source].subset(torch.tensor(part.positions))
            splits[name] = chosen.with_columns(columns)
        return splits


def _selection(original: Mapping[str, Dataset], split: Dataset) -> Selection:
    """Locate the images of `split` in the `original` split that it was taken from."""
    name, source = next(item for item in original.items() if item[1].origin is split.origin)
    order = source.rows.argsort()
    positions = order[np.searchsorted(source.rows, split.rows, sorter=order)]
    added = {
        key: cells.tolist()
        for key, cells in split.columns.items()
        if key not in source.columns or (source.columns[key][positions] != cells).any()
    }
    return Selection(name, positions.tolist(), added)
