"""The two levels of message: routine notes, and warnings about what can make a result wrong.

Both go to the logger `scotopic`, at the levels INFO and WARNING. Unless the program has set up
logging itself, they appear on standard error.
"""

import logging
import sys
from collections.abc import Iterable

log = logging.getLogger("scotopic")


class WarningNote(str):
    """A string that marks a note as a warning, so that it keeps its level in a list of notes."""

    __slots__ = ()


def log_notes(notes: Iterable[str]) -> None:
    """Log each note: a `WarningNote` at the level WARNING, and any other at the level INFO."""
    for note in notes:
        log.log(logging.WARNING if isinstance(note, WarningNote) else logging.INFO, note)


def warnings_among(notes: Iterable[str]) -> list[str]:
    """Return the notes that are warnings, as plain strings."""
    return [str(note) for note in notes if isinstance(note, WarningNote)]


def with_levels(notes: Iterable[str], warnings: Iterable[str]) -> list[str]:
    """Return `notes`, with those that are listed in `warnings` wrapped in `WarningNote`.

    This restores the levels after both lists have been stored as plain text.
    """
    known = set(warnings)
    return [WarningNote(note) if note in known else note for note in notes]


def as_line(record: logging.LogRecord) -> str:
    """Format a log record for the terminal, with the prefix "warning: " if it is one."""
    prefix = "warning: " if record.levelno >= logging.WARNING else ""
    return prefix + record.getMessage()


class _Fallback(logging.Handler):
    """A log handler that prints to standard error when no other handler has been configured.

    It replaces `logging.lastResort`, which would drop the routine notes.
    """

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record` on standard error, unless the program has set up a handler of its own."""
        if log.handlers == [self] and not logging.getLogger().handlers:
            print(as_line(record), file=sys.stderr)


log.addHandler(_Fallback())
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)
