"""The record of all that the verbs need of a task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from torch import nn

from scotopic.data.datasets.layouts import Data
from scotopic.data.splits.seen import SeenImages
from scotopic.diagnosis.runs import RunsToDiagnose
from scotopic.diagnosis.setting import Setting
from scotopic.exporting.bioimageio_files import Packaged
from scotopic.inference.backend import Backend, PredictSettings
from scotopic.options.checks import Options
from scotopic.pipeline.outline import Outline
from scotopic.pipeline.review_results import ReviewResults
from scotopic.planning.plan import Plan
from scotopic.runs.models import SavedModel
from scotopic.runs.output import Output
from scotopic.runs.results import Results
from scotopic.runs.splits import ImageRecord
from scotopic.training.distributed.cluster import Cluster

B = TypeVar("B")


@dataclass(frozen=True)
class EvaluationRequest:
    """What `evaluate` was asked. `output` is locked, and nothing is written there yet."""

    model: str
    data: Data
    output: Output
    given: Options
    allow_code: bool


@dataclass(frozen=True)
class ReviewRequest:
    """What `review` was asked. `output` is locked, and nothing is written there yet."""

    data: Data
    output: Output
    given: Options
    device: str


class Interface(NamedTuple):
    """Of an exported model."""

    shape: Sequence[int]  # A usual input's (C, H, W), or (C, Z, H, W) if it takes stacks.
    white: float
    outputs: Sequence[str]  # Their names in the graph.
    metadata: Mapping[str, str]  # For other programs.


@dataclass(frozen=True, kw_only=True)
class Task(Outline, Generic[B]):
    """`B` is the task's config: the dataclass from which its model is built again."""

    # The flag shows progress. A resumed run gives its record, and gets the same splits back.
    plan: Callable[[Data, Options, bool, Cluster, ImageRecord], Plan[Any, Any]]
    config: type[B]
    loaded: Callable[[B], nn.Module]  # The model as `load` and `export` give it.
    interface: Callable[[B], Interface]
    evaluate: Callable[[EvaluationRequest], None]
    backend: Callable[[SavedModel[B], PredictSettings], Backend[Any]]
    print_results: Callable[[Results], None]
    runs_onnx: bool = False  # Whether the backend takes an exported file.
    # What a model without a record of its images saw, found from its data or from the data given.
    images_seen: Callable[[SavedModel[B], Data], SeenImages | None] = lambda saved, data: None
    diagnose: Callable[[RunsToDiagnose[B]], Setting] | None = None
    packaged: Callable[[SavedModel[B]], Packaged] | None = None  # If its outputs are images.
    exported: Callable[[B], nn.Module] | None = None  # If it gives more than `loaded` does.
    # Reads the data that is to check it, and gives the way from an exported graph to one in 8 bits.
    in_int8: Callable[[SavedModel[B], Data | None], Callable[[bytes], bytes]] | None = None
    review: Callable[[SavedModel[B], ReviewRequest], ReviewResults] | None = None
