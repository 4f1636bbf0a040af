"""The plan of a run: its final options and its data, ready for training."""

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
from scotopic.errors import InputError, abbreviated_list
from scotopic.evaluation.eval_set import EvalSet
from scotopic.options.checks import Options
from scotopic.options.train import TrainOptions
from scotopic.runs.results import DataDescription, RunFacts
from scotopic.runs.splits import write_splits
from scotopic.training.workload import Workload

R = TypeVar("R", bound=Dataset)
E = TypeVar("E", bound=EvalSet[Any])


@dataclass(frozen=True)
class Plan(ABC, Generic[R, E]):
    """The final options, splits and notes of a run. Each task has a subclass.

    `R` is the type of the training dataset, and `E` that of the validation and test sets.
    """

    options: TrainOptions
    train: R
    val: E
    test: E
    # Hashes of the data as it was read, which a resumed run must match.
    fingerprints: dict[str, str]
    description: DataDescription  # The `data` entry of `results.json`.
    notes: list[str]
    assignment: SplitAssignment | None = field(default=None, kw_only=True)

    @property
    def holds_out(self) -> bool:
        """Return whether the validation and test images are kept out of training.

        This is true unless a task overrides it, as a denoiser that is tested on its training images
        does.
        """
        return True

    @abstractmethod
    def headline(self) -> str:
        """Return the task's line in the summary that is printed before training."""

    @abstractmethod
    def workload(self) -> Workload:
        """Build the object that supplies the trainer with batches, the model and validation."""

    @abstractmethod
    def write_results(self, folder: Path, model: nn.Module, facts: RunFacts) -> None:
        """Test `model`, and write the results and the report to `folder`.

        `facts` holds the entries of `results.json` other than the test scores.
        """

    def images_seen(self) -> SeenImages:
        """Return the record of the images that the run trains on, for later commands.

        It includes the validation images if they were split off from the training data.
        """
        parts = [self.train] if "val" in self.fingerprints else [self.train, self.val.split]
        seen, by = SeenImages.of(*parts), self.options.split_by
        rest = [] if "test" in self.fingerprints else [self.test.split]
        return seen.with_units(parts, by, *rest) if self.options.keep_together or by else seen

    def scored_on(self, val: R, test: R) -> Self:
        """Return a copy of the plan with other validation and test images."""
        return replace(self, val=replace(self.val, split=val), test=replace(self.test, split=test))

    def write_splits(self, folder: Path) -> None:
        """Write `splits.csv`, which lists the split of each image, to `folder`."""
        write_splits(folder, {"train": self.train, "val": self.val.split, "test": self.test.split})

    def check_test(self, test: Options) -> dict[str, str]:
        """Validate `test`, the options of an extra test set of a comparison (`[tests.NAME]`).

        Return the fingerprints of its `data`, or an empty dictionary if it uses the run's data.
        This base version accepts only the latter, and raises `InputError` if `test` names other
        data.
        """
        if "data" in test:
            raise InputError(
                f"--task {self.options.task} tests on the run's data alone. Drop data from the "
                "test's table in the config."
            )
        return {}


def check_has_train(layout: str, splits: Collection[str]) -> None:
    """Raise an `InputError` if `splits` has no training split. `layout` describes the data."""
    if "train" not in splits:
        raise InputError(
            f"The data is {layout} with only {abbreviated_list(splits)} images. "
            "Add a train split, or score a model on it with scotopic evaluate."
        )


def run_fingerprints(datasets: Mapping[str, Dataset], options: TrainOptions) -> dict[str, str]:
    """Return hashes of each split, and of the columns that define groups and splits."""
    return fingerprints(datasets) | groups.column_fingerprints(
        datasets, options.groups, options.split_by
    )


def describe_data(
    data: Data, shape: Shape, splits: Mapping[str, Dataset], options: TrainOptions
) -> DataDescription:
    """Return the description of the data that all tasks share: its path, shape and counts."""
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
