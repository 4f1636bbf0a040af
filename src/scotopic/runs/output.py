"""Claim a folder to write in: one writer at a time, and nothing overwritten unasked."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from scotopic.errors import InputError, some
from scotopic.runs.files import partial_of
from scotopic.runs.folder import CONFIG, HISTORY, MODEL

_LOCK = ".lock"
_OVERWRITE = "Add --overwrite, or choose another."
_RESUME = "Add --resume to continue there, --overwrite to start anew, or choose another."


class Output:
    """Entering checks the folder, and `create` makes it: so bad input leaves no folder behind.

    The lock is the operating system's, and ends with its process however that ends.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool,
        resume: bool | None = None,
        remedy: str = "",
    ) -> None:
        """`resume` is None for a command that cannot."""
        if resume and overwrite:
            raise InputError("--resume and --overwrite contradict each other. Choose one.")
        self.path = Path(path).expanduser()
        self._reuse = overwrite or resume
        self._remedy = remedy or (_OVERWRITE if resume is None else _RESUME)
        self._lock = FileLock(self.path / _LOCK)

    def __enter__(self) -> Self:
        try:
            existing = next(path for path in (self.path, *self.path.parents) if path.exists())
            if not existing.is_dir():
                raise InputError(f"{existing} is a file. Give --out a folder.")
            if (self.path / _LOCK).exists():
                self._acquire()
            self.found = self._contents()
        except OSError as error:
            raise self._unwritable(error) from None
        if self.found and not self._reuse:
            self._lock.release()
            raise InputError(f"{self.path} is in use: it holds {some(self.found)}. {self._remedy}")
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def create(self, replacing: Iterable[str] = ()) -> None:
        """Make the folder ours, and delete the files named in `replacing`, but no others."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not self._lock.is_locked:
                self._acquire()
                if self._contents() != self.found:
                    raise self._busy()
            for name in replacing:
                (self.path / name).unlink(missing_ok=True)
                partial_of(self.path / name).unlink(missing_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None

    def _contents(self) -> list[str]:
        entries = self.path.iterdir() if self.path.exists() else ()
        return sorted(entry.name for entry in entries if not entry.name.startswith("."))

    def _acquire(self) -> None:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise self._busy() from None

    def _busy(self) -> InputError:
        return InputError(
            f"Another run is writing to {self.path}. Wait for it, or choose another --out."
        )

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out.")


@contextmanager
def evaluation_output(out: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Output]:
    with Output(out, overwrite=overwrite) as output:
        if {CONFIG, HISTORY, MODEL} & set(output.found):
            raise InputError(f"{output.path} holds a run and its results. Choose another --out.")
        yield output
