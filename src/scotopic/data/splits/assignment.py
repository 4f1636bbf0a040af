"""Which split each image is in. A run decides that once, and later commands read it back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from scotopic.data.datasets.dataset import Dataset
from scotopic.data.deferred import torch

D = TypeVar("D", bound=Dataset)


@dataclass(frozen=True)
class Selection:
    """The images of one split."""

    source: str  # The split of the data as found that they come from.
    positions: list[int]  # Their places in it.
    columns: dict[str, list[str]]  # What splitting added, such as the sets of related images.


@dataclass(frozen=True)
class SplitAssignment:
    """A dataset's order follows from its pixels, so positions outlast renaming and moving."""

    splits: dict[str, Selection]

    @classmethod
    def of(cls, found: Mapping[str, Dataset], splits: Mapping[str, Dataset]) -> Self:
        """Record how the `splits` were taken from the data as it was `found`."""
        return cls({name: _selection(found, split) for name, split in splits.items()})

    def fits(self, found: Mapping[str, Dataset]) -> bool:
        return all(
            part.source in found
            and min(part.positions, default=-1) >= 0
            and max(part.positions) < len(found[part.source])
            and all(len(cells) == len(part.positions) for cells in part.columns.values())
            for part in self.splits.values()
        )

    def apply(self, found: Mapping[str, D]) -> dict[str, D]:
        """Take the same splits from the same data."""
        splits = {}
        for name, part in self.splits.items():
            columns = {key: np.array(cells, np.str_) for key, cells in part.columns.items()}
            chosen = found[part.source].subset(torch.tensor(part.positions))
            splits[name] = chosen.with_columns(columns)
        return splits


def _selection(found: Mapping[str, Dataset], split: Dataset) -> Selection:
    name, source = next(item for item in found.items() if item[1].origin is split.origin)
    order = source.rows.argsort()
    positions = order[np.searchsorted(source.rows, split.rows, sorter=order)]
    added = {
        key: cells.tolist()
        for key, cells in split.columns.items()
        if key not in source.columns or (source.columns[key][positions] != cells).any()
    }
    return Selection(name, positions.tolist(), added)
