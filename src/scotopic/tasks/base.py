"""The record of all that the verbs need of a task."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from torch import nn

from scotopic.data.context import LoadContext
from scotopic.data.layouts import Data
from scotopic.data.seen import Seen
from scotopic.diagnosis.runs import RunsToDiagnose
from scotopic.diagnosis.setting import Setting
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.options.checks import Options
from scotopic.planning.plan import Plan
from scotopic.reports.words import Results
from scotopic.runs.bioimageio_files import Packaged
from scotopic.runs.models import SavedModel
from scotopic.runs.output import Output
from scotopic.runs.splits import StoredSplit
from scotopic.tasks.outline import Outline
from scotopic.training.cluster import Cluster

B = TypeVar("B")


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

    paths: Any  # Of files; or pixels, as far as the task takes them.
    out: Path | None
    context: LoadContext
    device: str
    overwrite: bool
    switches: Collection[str]
    options: Options = field(default_factory=dict)  # Those of `PREDICT_OPTIONS` that were given.
    graph: OnnxNetwork | None = None  # If the model is an exported file.


@dataclass(frozen=True)
class ReviewRequest:
    """What `review` was asked. `output` is locked, and nothing is written there yet."""

    data: Data
    output: Output
    given: dict[str, Any]
    device: str


class Interface(NamedTuple):
    """Of an exported model."""

    shape: Sequence[int]  # A usual input's (C, H, W).
    white: float
    outputs: Sequence[str]  # Their names in the graph.
    metadata: Mapping[str, str]  # For other programs.


@dataclass(frozen=True, kw_only=True)
class Task(Outline, Generic[B]):
    """`B` is the task's blueprint: the dataclass from which its model is built again."""

    plan: Callable[[Data, Options, bool, Cluster], Plan[Any, Any]]  # The flag shows progress.
    # As `plan`, with the splits that a resumed run recorded. Without it, they are derived again.
    plan_resumed: Callable[[Data, Options, bool, Cluster, StoredSplit], Plan[Any, Any]] | None = (
        None
    )
    blueprint: type[B]
    loaded: Callable[[B], nn.Module]  # The model as `load` and `export` give it.
    interface: Callable[[B], Interface]
    evaluate: Callable[[EvaluationRequest], None]
    predict: Callable[[SavedModel[B], PredictionRequest], Iterator[Any]]
    print_results: Callable[[Results], None]
    print_predictions: Callable[[Iterable[Any], Path], None]
    # What a model of format 1 saw, found from its data or from the data given.
    images_seen: Callable[[SavedModel[B], Data], Seen | None] = lambda saved, data: None
    diagnose: Callable[[RunsToDiagnose[B]], Setting] | None = None
    packaged: Callable[[SavedModel[B]], Packaged] | None = None  # If its outputs are images.
    exported: Callable[[B], nn.Module] | None = None  # If it gives more than `loaded` does.
    # Reads the data that is to check it, and gives the way from an exported graph to one in 8 bits.
    in_int8: Callable[[SavedModel[B], Data | None], Callable[[bytes], bytes]] | None = None
    review: Callable[[SavedModel[B], ReviewRequest], dict[str, Any]] | None = None
