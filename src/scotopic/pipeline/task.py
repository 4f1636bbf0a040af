"""The `Task` class, which holds everything that the commands need from a task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from torch import nn

from scotopic.data.datasets.layouts import Data
from scotopic.data.splits.seen import SeenImages
from scotopic.diagnosis.runs import RunsToDiagnose
from scotopic.diagnosis.setting import DiagnosisInputs
from scotopic.exporting.bioimageio_files import Packaged
from scotopic.inference.backend import Backend, PredictSettings
from scotopic.options.checks import Options
from scotopic.pipeline.outline import TaskOutline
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
    """The arguments of a call to `evaluate`. `output` is claimed, but not yet written to."""

    model: str
    data: Data
    output: Output
    given: Options
    allow_code: bool


@dataclass(frozen=True)
class ReviewRequest:
    """The arguments of a call to `review`. `output` is claimed, but not yet written to."""

    data: Data
    output: Output
    given: Options
    device: str


class Interface(NamedTuple):
    """The input, the outputs and the metadata of an exported model."""

    shape: Sequence[int]  # A typical input's (C, H, W), or (C, Z, H, W) for a model of stacks.
    white: float  # The input value that represents full white.
    outputs: Sequence[str]  # The names of the outputs in the graph.
    metadata: Mapping[str, str]  # Entries for the programs that load the exported file.


@dataclass(frozen=True, kw_only=True)
class Task(TaskOutline, Generic[B]):
    """The functions with which the commands train, load, evaluate and export a task's models.

    The type parameter `B` is the task's model config: the dataclass from which a saved model is
    rebuilt.
    """

    # Plans a run. The boolean turns on progress bars. A resumed run passes the record of its
    # images, and gets the same splits again.
    plan: Callable[[Data, Options, bool, Cluster, ImageRecord], Plan[Any, Any]]
    config: type[B]
    loaded: Callable[[B], nn.Module]  # Builds the model that `load` and `export` use.
    interface: Callable[[B], Interface]
    evaluate: Callable[[EvaluationRequest], None]
    backend: Callable[[SavedModel[B], PredictSettings], Backend[Any]]
    print_results: Callable[[Results], None]
    runs_onnx: bool = False  # Whether `backend` can run an exported ONNX file.
    # For a model that has no record of the images that it saw, works them out from its training
    # data or from the data given.
    images_seen: Callable[[SavedModel[B], Data], SeenImages | None] = lambda saved, data: None
    diagnose: Callable[[RunsToDiagnose[B]], DiagnosisInputs] | None = None
    # Describes the model for a bioimage.io package. Only for tasks whose outputs are images.
    packaged: Callable[[SavedModel[B]], Packaged] | None = None
    # Builds the model to export, if that has more outputs than `loaded`.
    exported: Callable[[B], nn.Module] | None = None
    # Reads the data for checking a quantised model, and returns a function that converts an
    # exported graph to the given number of bits.
    quantizer: Callable[[SavedModel[B], Data | None, int], Callable[[bytes], bytes]] | None = None
    review: Callable[[SavedModel[B], ReviewRequest], ReviewResults] | None = None
