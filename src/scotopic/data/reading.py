"""One reading of a data set: its options, and what was noticed along the way."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import Progress

from scotopic.options.data import DataOptions


@dataclass(frozen=True)
class Problem:
    """Something about the data that its owner should know, and that need not stop a run."""

    kind: str
    message: str
    remedy: str
    files: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


@dataclass
class Reading:
    options: DataOptions = field(default_factory=DataOptions)
    progress: bool = False
    problems: list[Problem] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)  # What was decided for the user.

    def note(self, kind: str, message: str, remedy: str, files: Iterable[str] = ()) -> None:
        self.problems.append(Problem(kind, message, remedy, tuple(files)))

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([*self.choices, *map(str, self.problems)]))

    def bar(self) -> Progress:
        """A progress bar on standard error, if that is a terminal."""
        console = Console(stderr=True)
        shown = self.progress and (console.is_terminal or console.is_jupyter)
        return Progress(
            console=console if shown else Console(quiet=True), disable=not shown, transient=True
        )
