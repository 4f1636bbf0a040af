"""A run's final options and its data, ready to train."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from torch import nn

from scotopic.data.datasets import groups
from scotopic.data.datasets.dataset import Dataset, fingerprints
from scotopic.data.datasets.layouts import Data, source_of
from scotopic.data.pixels.arrays import Shape
from scotopic.data.splits.assignment import SplitAssignment
from scotopic.data.splits.seen import SeenImages
from scotopic.errors import InputError, some
from scotopic.evaluation.eval_set import EvalSet
from scotopic.options.checks import Options
from scotopic.options.train import TrainOptions
from scotopic.runs.results import DataDescription, Facts
from scotopic.runs.splits import write_splits
from scotopic.training.workload import Workload

R = TypeVar("R", bound=Dataset)
E = TypeVar("E", bound=EvalSet[Any])


@dataclass(frozen=True)
class Plan(ABC, Generic[R, E]):
    options: TrainOptions
    train: R
    val: E
    test: E
    fingerprints: dict[str, str]  # Of the data as found, which a resumed run must match.
    description: DataDescription  # `data` in the results.
    notes: list[str]
    assignment: SplitAssignment | None = field(default=None, kw_only=True)

    @property
    def holds_out(self) -> bool:
        """Whether the validation images stay out of training."""
        return True

    @abstractmethod
    def headline(self) -> str:
        """What the task adds to the lines that announce the run."""

    @abstractmethod
    def workload(self) -> Workload: ...

    @abstractmethod
    def write_results(self, folder: Path, model: nn.Module, facts: Facts) -> None:
        """Test `model`, and write the results and the report."""

    def images_seen(self) -> SeenImages:
        parts = [self.train] if "val" in self.fingerprints else [self.train, self.val.split]
        seen, by = SeenImages.of(*parts), self.options.split_by
        rest = [] if "test" in self.fingerprints else [self.test.split]
        return seen.with_units(parts, by, *rest) if self.options.keep_together or by else seen

    def scored_on(self, val: R, test: R) -> Self:
        return replace(self, val=replace(self.val, split=val), test=replace(self.test, split=test))

    def write_splits(self, folder: Path) -> None:
        write_splits(folder, {"train": self.train, "val": self.val.split, "test": self.test.split})

    def check_test(self, test: Options) -> dict[str, str]:
        """Check a comparison's further test set. Returns the fingerprints of its own `data`."""
        if "data" in test:
            raise InputError(
                f"--task {self.options.task} tests on the run's data alone. Drop data."
            )
        return {}


def check_has_train(layout: str, splits: Collection[str]) -> None:
    if "train" not in splits:
        raise InputError(
            f"The data is {layout} with only {some(splits)} images. "
            "Add a train split, or score a model on it with scotopic evaluate."
        )


def run_fingerprints(found: Mapping[str, Dataset], options: TrainOptions) -> dict[str, str]:
    return fingerprints(found) | groups.column_fingerprints(found, options.groups, options.split_by)


def described(
    data: Data, shape: Shape, splits: Mapping[str, Dataset], options: TrainOptions
) -> DataDescription:
    """What every task says of its data."""
    train, val, test = (len(splits[name]) for name in ("train", "val", "test"))
    description: DataDescription = {
        "path": source_of(data),
        "shape": shape,
        "splits": {"train": train, "val": val, "test": test},
    }
    if options.groups:
        grouping = groups.grouping(splits["train"], options.groups)
        groups.check_not_too_many(grouping, options.groups)
        description["groups"] = grouping.counts()
    return description
