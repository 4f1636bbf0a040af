"""The options for loading a data set, and the notes that loading it collects."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.errors import MisfitError
from scotopic.messages import Caution
from scotopic.options.checks import Options
from scotopic.options.data import DataOptions, data_options
from scotopic.status import phase

T = TypeVar("T")


@dataclass(frozen=True)
class Problem:
    """Something about the data that its owner should know, and that need not stop a run."""

    kind: str
    message: str
    remedy: str
    files: tuple[str, ...] = ()
    harmless: bool = False  # It has been dealt with, or leaves every figure true.

    @property
    def note(self) -> str:
        text = f"{self.message} {self.remedy}"
        return text if self.harmless else Caution(text)

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


@dataclass
class LoadContext:
    options: DataOptions = field(default_factory=DataOptions)
    progress: bool = False
    problems: list[Problem] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)  # What was decided for the user.
    # Whether --axes replaces the axes that a file names, or only stands in for missing ones.
    overrides_axes: bool = field(default_factory=lambda: not EARLIER_RULES.get())

    def note(
        self,
        kind: str,
        message: str,
        remedy: str,
        files: Iterable[str] = (),
        *,
        harmless: bool = False,
    ) -> None:
        self.problems.append(Problem(kind, message, remedy, tuple(files), harmless))

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([*self.choices, *(problem.note for problem in self.problems)]))

    @contextmanager
    def bar(self) -> Iterator[Progress]:
        with (
            progress_bar(wanted=self.progress) as bar,
            phase("Reading the images", animated=not bar.disable),
        ):
            yield bar


def progress_bar(*, wanted: bool = True) -> Progress:
    """On standard error, if that is a terminal."""
    console = Console(stderr=True)
    shown = wanted and (console.is_terminal or console.is_jupyter)
    return Progress(
        console=console if shown else Console(quiet=True), disable=not shown, transient=True
    )


def inheriting(of_the_run: Options, given: Options, read: Callable[[LoadContext], T]) -> T:
    """`read` under a run's options and the `given` ones, less the run's that do not fit."""
    inherited, notes = dict(of_the_run), list[str]()
    while True:
        try:
            return read(LoadContext(data_options(inherited | dict(given)), True, choices=notes[:]))
        except MisfitError as error:
            name = error.option.removeprefix("--").replace("-", "_")
            if name in given or name not in inherited:
                raise
            del inherited[name]
            notes.append(f"The run's {error.option} does not fit this data, and is left out.")
