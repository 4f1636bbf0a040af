"""The interface through which `Predictor` runs a task's model on files or images."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from scotopic.data.context import LoadContext
from scotopic.messages import log_notes
from scotopic.models.onnx_session import OnnxSession
from scotopic.options.checks import Options
from scotopic.options.data import DataOptions
from scotopic.runs.models import SavedModel

R = TypeVar("R")


@dataclass(frozen=True)
class PredictSettings:
    """The resolved options of a `Predictor`: how to read inputs, where to run, what to report."""

    data: DataOptions
    device: str
    switches: Collection[str] = ()  # The names of the boolean options that are on.
    options: Options = field(default_factory=dict)  # The `PREDICT_OPTIONS` that the user gave.
    graph: OnnxSession | None = None  # The open session, if the model is an exported ONNX file.
    # Whether the user gave --axes. If not, the run's axes apply to files that name none.
    axes_given: bool = False


class Backend(ABC, Generic[R]):
    """The base class for a task's loaded model, which turns inputs into results of type `R`."""

    def __init__(self, settings: PredictSettings) -> None:
        self.settings = settings
        self._shown: set[str] = set()

    @abstractmethod
    def run(self, inputs: object, out: Path | None, *, overwrite: bool) -> Iterator[R]:
        """Run the model on `inputs`, and yield the results as they are computed.

        They are also written to `out`, if it is given. `overwrite` allows replacing existing files.
        """

    @abstractmethod
    def frames(self, inputs: object) -> Iterator[R]:
        """Yield one result for each image or video frame of `inputs`, without writing any file.

        An input that cannot be used raises an error at once.
        """

    @abstractmethod
    def print_results(self, results: Iterable[R], out: Path) -> None:
        """Consume the `results` of `run`, and print a summary that names the output `out`."""

    def show_new(self, context: LoadContext) -> None:
        """Log the notes that `context` has collected while reading, except those already logged.

        A loop over frames therefore reports each kind of problem only once.
        """
        notes = {problem.kind: problem.note for problem in context.problems}
        notes |= {choice: choice for choice in context.choices}
        log_notes(note for key, note in notes.items() if key not in self._shown)
        self._shown.update(notes)


@dataclass(frozen=True)
class Serving:
    """What a task needs to run a saved model: its config class, and a factory for its backend."""

    config: type[Any]
    backend: Callable[[SavedModel[Any], PredictSettings], Backend[Any]]
