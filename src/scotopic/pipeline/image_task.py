"""What a task supplies if its model gives one answer for each image. The pipeline does the rest."""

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
from scotopic.errors import some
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
class OpenOptions:
    """What a task may use to choose the options that the user left open."""

    asked: Options  # By the user.
    values: Options  # Those, and what the data's listing suggests.
    facts: TrainingData
    splits: Splits
    context: LoadContext
    cluster: Cluster
    cache: FeatureCache


@dataclass(frozen=True)
class TrainingInputs(Generic[S]):
    options: TrainOptions
    train: ImageDataset
    classes: Sequence[str]  # In the data's own order.
    validation: ImageEvalSet[S]
    unlabelled: ImageDataset | None
    cache: FeatureCache
    own_validation: bool  # Whether the validation split is the user's.


class ImageTask(ABC, Generic[S]):
    """A task gives its `name`, `scorer`, `defaults`, targets and result type.

    The other methods have defaults that suit any task. `pipeline.assembly.task_for` turns it into
    the record that the commands use.
    """

    name: str  # A verb, as in `--task classify`.
    scorer: Scorer[S]
    defaults: Options = MappingProxyType({})  # They go before the shared recipe's.

    @abstractmethod
    def with_targets(self, dataset: ImageDataset) -> ImageDataset:
        """Turn the labels of a dataset, which are read as text, into this task's targets."""

    @abstractmethod
    def result_format(
        self, saved: SavedModel[ModelConfig], settings: PredictSettings
    ) -> ResultFormat[Any]:
        """Return what turns the model's outputs into the results of `predict`."""

    def backend(
        self, saved: SavedModel[ModelConfig], settings: PredictSettings
    ) -> ImageBackend[Any]:
        """Return the loaded model that `predict` runs."""
        return ImageBackend(saved, settings, self.result_format(saved, settings))

    @property
    def recipe(self) -> Recipe:
        return recipe_for(self.name)

    def inherited_options(self, data: Data, given: Options) -> Options:
        """Return defaults that come from other runs, before the data is read."""
        return {}

    def check_listing(self, listing: Listing, shape: Shape, asked: Options) -> None:
        """Refuse training data that does not suit, before its images are decoded."""

    def check_training(self, train: ImageDataset) -> None:
        """Refuse decoded training images that do not suit."""

    def select_options(self, choice: OpenOptions) -> TrainOptions:
        """Settle the options. Nothing is mirrored unasked, since that may change a target."""
        return resolve(self.recipe, {"flip": False, **choice.values}, choice.facts)

    def describe(self, train: ImageDataset) -> str:
        """Return the task's line among those that announce a run."""
        return f"The target is {some(train.classes)}"

    def workload(self, inputs: TrainingInputs[S]) -> ImageWorkload[S]:
        return ImageWorkload(
            inputs.options, inputs.train, inputs.classes, inputs.validation, inputs.cache
        )

    def extended_results(self, found: Findings[S], results: Outcome) -> Outcome:
        """Return `results` with the task's own entries added."""
        return results

    def alarms(self, found: Findings[S], results: Outcome) -> list[str]:
        """Return warnings about the scores."""
        return []

    def write_report(self, folder: Path) -> None:
        write_report(folder, "run.html")
