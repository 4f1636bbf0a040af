"""The options for loading a data set, and the notes that loading it collects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.errors import OptionMismatchError
from scotopic.messages import WarningNote
from scotopic.options.checks import Options
from scotopic.options.data import DataOptions, data_options
from scotopic.status import phase

T = TypeVar("T")


@dataclass(frozen=True)
class Problem:
    """A problem with the data that is reported to the user but need not stop a run.

    `kind` is a short category such as "leak", `message` states the problem, `remedy` says what to
    do about it, and `files` lists the affected files.
    """

    kind: str
    message: str
    remedy: str
    files: tuple[str, ...] = ()
    harmless: bool = False  # True if it has been handled, or if it does not affect any result.

    @property
    def note(self) -> str:
        """Return the text to show, marked as a warning unless the problem is harmless."""
        text = f"{self.message} {self.remedy}"
        return text if self.harmless else WarningNote(text)

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


@dataclass
class LoadContext:
    """The options for loading a dataset, and the problems and decisions recorded while loading."""

    options: DataOptions = field(default_factory=DataOptions)
    progress: bool = False
    problems: list[Problem] = field(default_factory=list)
    # Messages about decisions that were made automatically.
    choices: list[str] = field(default_factory=list)
    # If true, --axes overrides the axes in a file's metadata. Otherwise it only names the axes that
    # the metadata leaves unnamed.
    overrides_axes: bool = field(default_factory=lambda: not EARLIER_RULES.get())
    # The paths given as --unlabelled. A folder among them is in use although it is not a split.
    unlabelled: Sequence[str] = ()

    def note(
        self,
        kind: str,
        message: str,
        remedy: str,
        files: Iterable[str] = (),
        *,
        harmless: bool = False,
    ) -> None:
        """Record a `Problem` with the data, to be reported to the user later."""
        self.problems.append(Problem(kind, message, remedy, tuple(files), harmless))

    @property
    def notes(self) -> list[str]:
        """Return the messages of all decisions and then of all problems, without duplicates."""
        return list(dict.fromkeys([*self.choices, *(problem.note for problem in self.problems)]))

    @contextmanager
    def bar(self) -> Iterator[Progress]:
        """Show the status "Reading the images", and yield a progress bar for that work."""
        with (
            progress_bar(wanted=self.progress) as bar,
            phase("Reading the images", animated=not bar.disable),
        ):
            yield bar


def progress_bar(*, wanted: bool = True) -> Progress:
    """Create a progress bar that draws on standard error.

    The bar is disabled unless it is `wanted` and the output is a terminal or a notebook.
    """
    console = Console(stderr=True)
    shown = wanted and (console.is_terminal or console.is_jupyter)
    return Progress(
        console=console if shown else Console(quiet=True), disable=not shown, transient=True
    )


def read_with_inherited_options(
    run_options: Options, overrides: Options, read: Callable[[LoadContext], T]
) -> T:
    """Call `read` with the data options that a trained run used, and return its result.

    The user's `overrides` take precedence over `run_options`. If `read` raises
    `OptionMismatchError` because an inherited option does not apply to the new data, that option is
    dropped with a note and `read` is called again. An option that the user gave is never dropped.
    """
    inherited, notes = dict(run_options), list[str]()
    while True:
        try:
            return read(
                LoadContext(data_options(inherited | dict(overrides)), True, choices=notes[:])
            )
        except OptionMismatchError as error:
            name = error.option.removeprefix("--").replace("-", "_")
            if name in overrides or name not in inherited:
                raise
            del inherited[name]
            notes.append(f"The run's {error.option} does not fit this data, so it is ignored.")
