"""The base class for tasks with one target per image, such as classification or regression."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, Generic

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data
from scotopic.data.datasets.layouts.listing import Listing
from scotopic.data.pixels.arrays import Shape
from scotopic.data.splits.missing import Splits
from scotopic.errors import abbreviated_list
from scotopic.evaluation.findings import Findings
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.scores import S, Scorer
from scotopic.inference.backend import PredictSettings
from scotopic.inference.formats import ResultFormat
from scotopic.inference.images import ImageBackend
from scotopic.models.config import ModelConfig
from scotopic.options.checks import Options
from scotopic.options.train import TrainOptions
from scotopic.pipeline.recipe import recipe_for
from scotopic.pipeline.workload import ImageWorkload
from scotopic.planning.recipes import Recipe, TrainingData, resolve
from scotopic.reports.pages import write_report
from scotopic.runs.models import SavedModel
from scotopic.runs.results import Outcome
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.probe.features import FeatureCache


@dataclass(frozen=True)
class OptionSelectionInputs:
    """The information from which a task chooses the options that the user did not set."""

    asked: Options  # The options that the user set.
    values: Options  # The user's options, and the defaults that the data's listing suggests.
    facts: TrainingData
    splits: Splits
    context: LoadContext
    cluster: Cluster
    cache: FeatureCache


@dataclass(frozen=True)
class TrainingInputs(Generic[S]):
    """The options and the data from which a task builds its training workload."""

    options: TrainOptions
    train: ImageDataset
    classes: Sequence[str]  # In the data's own order.
    validation: ImageEvalSet[S]
    unlabelled: ImageDataset | None
    cache: FeatureCache
    own_validation: bool  # True if the data came with a validation split.


class ImageTask(ABC, Generic[S]):
    """The base class of a task with one target per image.

    A subclass sets `name`, `scorer` and optionally `defaults`, and implements `with_targets` and
    `result_format`. The other methods have defaults that suit any task.
    `pipeline.assembly.task_for` turns an instance into the `Task` that the commands use.
    """

    name: str  # A verb, as in `--task classify`.
    scorer: Scorer[S]
    # Default options that take precedence over the shared recipe's.
    defaults: Options = MappingProxyType({})

    @abstractmethod
    def with_targets(self, dataset: ImageDataset) -> ImageDataset:
        """Return `dataset` with its labels, which are read as text, converted to targets."""

    @abstractmethod
    def result_format(
        self, saved: SavedModel[ModelConfig], settings: PredictSettings
    ) -> ResultFormat[Any]:
        """Return the object that converts the model's outputs into the results of `predict`."""

    def backend(
        self, saved: SavedModel[ModelConfig], settings: PredictSettings
    ) -> ImageBackend[Any]:
        """Load the saved model, and return the backend that `predict` runs."""
        return ImageBackend(saved, settings, self.result_format(saved, settings))

    @property
    def recipe(self) -> Recipe:
        """Return the table of default options for this task."""
        return recipe_for(self.name)

    def inherited_options(self, data: Data, given: Options) -> Options:
        """Return default options taken from other runs, such as a teacher, before data is read.

        There are none unless a subclass overrides this.
        """
        return {}

    def check_listing(self, listing: Listing, shape: Shape, asked: Options) -> None:
        """Check the list of training files, before any is decoded. By default, do nothing.

        A subclass raises `InputError` if the data is unsuitable. `shape` is the images' (C, H, W),
        and `asked` holds the user's options.
        """

    def check_training(self, train: ImageDataset) -> None:
        """Check the decoded training images. By default, do nothing.

        A subclass raises `InputError` if they are unsuitable.
        """

    def select_options(self, choice: OptionSelectionInputs) -> TrainOptions:
        """Fill in the options that the user did not set, and return the final ones.

        Flipping is off by default, because mirroring an image may change its target.
        """
        return resolve(self.recipe, {"flip": False, **choice.values}, choice.facts)

    def describe(self, train: ImageDataset) -> str:
        """Return the line that describes the targets in the summary printed before training."""
        return f"The target is {abbreviated_list(train.classes)}"

    def workload(self, inputs: TrainingInputs[S]) -> ImageWorkload[S]:
        """Return the object that supplies the trainer with batches, the model and validation."""
        return ImageWorkload(
            inputs.options, inputs.train, inputs.classes, inputs.validation, inputs.cache
        )

    def extended_results(self, found: Findings[S], results: Outcome) -> Outcome:
        """Return `results` with the task's own entries added. By default, there are none.

        `found` holds the per-image test results, from which a subclass can compute them.
        """
        return results

    def alarms(self, found: Findings[S], results: Outcome) -> list[str]:
        """Return warnings about the test scores. By default, there are none."""
        return []

    def write_report(self, folder: Path) -> None:
        """Write the HTML report from the results that are already in `folder`."""
        write_report(folder, "run.html")
