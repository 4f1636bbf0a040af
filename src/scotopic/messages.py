"""The two levels of message: routine notes, and warnings of what can make a result wrong.

Both go to the logger `scotopic`, at the levels INFO and WARNING. Unless the program has set up
logging itself, they appear on standard error.
"""

import logging
import sys
from collections.abc import Iterable

log = logging.getLogger("scotopic")


class Caution(str):
    """A note that is a warning. It stays one among the other notes of a list."""

    __slots__ = ()


def show(notes: Iterable[str]) -> None:
    for note in notes:
        log.log(logging.WARNING if isinstance(note, Caution) else logging.INFO, note)


def warnings_among(notes: Iterable[str]) -> list[str]:
    return [str(note) for note in notes if isinstance(note, Caution)]


def with_levels(notes: Iterable[str], warnings: Iterable[str]) -> list[str]:
    """Mark the `warnings` among `notes` again, after both have been stored as plain text."""
    known = set(warnings)
    return [Caution(note) if note in known else note for note in notes]


def as_line(record: logging.LogRecord) -> str:
    prefix = "warning: " if record.levelno >= logging.WARNING else ""
    return prefix + record.getMessage()


class _Fallback(logging.Handler):
    """As `logging.lastResort`, which would drop the routine notes."""

    def emit(self, record: logging.LogRecord) -> None:
        if log.handlers == [self] and not logging.getLogger().handlers:
            print(as_line(record), file=sys.stderr)


log.addHandler(_Fallback())
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)
