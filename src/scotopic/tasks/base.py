"""The record of all that the verbs need of a task."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from torch import nn

from scotopic.data.context import LoadContext
from scotopic.data.inputs import Paths
from scotopic.data.layouts import Data, check_apart
from scotopic.data.seen import Seen
from scotopic.diagnosis.runs import RunsToDiagnose
from scotopic.diagnosis.setting import Setting
from scotopic.options.checks import Options
from scotopic.planning.plan import Plan
from scotopic.planning.recipes import Recipe
from scotopic.reports.metrics import Metric
from scotopic.reports.words import Results
from scotopic.runs.bioimageio_files import Packaged
from scotopic.runs.models import SavedModel
from scotopic.runs.output import Output
from scotopic.training.cluster import Cluster

B = TypeVar("B")

NoiseOf = Callable[..., dict[str, Any]]  # From frames, and perhaps their second exposures.


@dataclass(frozen=True)
class EvaluationRequest:
    """What `evaluate` was asked. `output` is locked, and nothing is written there yet."""

    model: str
    data: Data
    output: Output
    given: dict[str, Any]
    allow_code: bool


@dataclass(frozen=True)
class PredictionRequest:
    """What `predict` was asked. `switches` are the names of those that are on."""

    paths: Paths  # Or one array of pixels, if the task takes that. It then gives one answer.
    out: Path | None
    context: LoadContext
    device: str
    overwrite: bool
    switches: Collection[str]


class Interface(NamedTuple):
    """Of an exported model."""

    shape: Sequence[int]  # A usual input's (C, H, W).
    white: float
    output: str  # The name in the graph.
    metadata: Mapping[str, str]  # For other programs.


@dataclass(frozen=True, kw_only=True)
class Task(Generic[B]):
    """`B` is the task's blueprint: the dataclass from which its model is built again."""

    recipe: Recipe
    metric: Metric
    options: Collection[str]  # Those of any verb that it takes, and some other task does not.
    plan: Callable[[Data, Options, bool, Cluster], Plan[Any, Any]]  # The flag shows progress.
    blueprint: type[B]
    loaded: Callable[[B], nn.Module]  # The model as `load` and `export` give it.
    interface: Callable[[B], Interface]
    evaluate: Callable[[EvaluationRequest], None]
    predict: Callable[[SavedModel[B], PredictionRequest], Iterator[Any]]
    print_results: Callable[[Results], None]
    print_predictions: Callable[[Iterable[Any], Path], None]
    check_apart: Callable[[Data, str | os.PathLike[str]], None] = check_apart  # Output from data.
    chosen_once: Sequence[str] = ()  # Defaults that shape the test, so that all arms share them.
    # From data to the reason why it is plainly this task's, or to "".
    recognise: Callable[[Data, LoadContext], str] = lambda data, context: ""
    inspect: Callable[[Data, LoadContext, Path | None, NoiseOf], dict[str, Any]] | None = None
    print_contents: Callable[[Results], None] = print
    # What a model of format 1 saw, found from its data or from the data given.
    images_seen: Callable[[SavedModel[B], Data], Seen | None] = lambda saved, data: None
    diagnose: Callable[[RunsToDiagnose[B]], Setting] | None = None
    packaged: Callable[[SavedModel[B]], Packaged] | None = None  # If its outputs are images.

    @property
    def name(self) -> str:
        return self.recipe.task
