"""Claim an output folder or file, so that one process writes and nothing is overwritten unasked."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from scotopic.errors import InputError, abbreviated_list
from scotopic.runs import replacement
from scotopic.runs.files import check_writable, temporary_path
from scotopic.runs.folder import CONFIG, HISTORY, MODEL, RESULTS

log = logging.getLogger(__name__)

_LOCK = ".lock"
_OVERWRITE = "Add --overwrite, or choose another --out."
_RESUME = "Add --resume to continue there, --overwrite to start anew, or choose another --out."


class Output:
    """A context manager that checks and locks the output folder of a command.

    Entering checks the folder, but only `create` makes it, so that bad input leaves no folder
    behind. After entering, `found` lists the files that are already there.

    Write files in `path`. While a finished result is being replaced, that is a hidden subfolder,
    whose files move into place when the block ends without an error. The lock belongs to the
    operating system, so it is released however the process ends.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool,
        resume: bool | None = None,
        remedy: str = "",
    ) -> None:
        """Store the settings without touching the folder.

        `resume` is None for a command that cannot resume. `remedy` replaces the default advice in
        the error for a folder that is not empty.
        """
        if resume and overwrite:
            raise InputError("--resume and --overwrite contradict each other. Choose one.")
        self.path = self._folder = Path(path).expanduser()
        self._resume = resume
        self._reuse = overwrite or resume
        self._remedy = remedy or (_OVERWRITE if resume is None else _RESUME)
        self._lock = FileLock(self.path / _LOCK)

    def __enter__(self) -> Self:
        """Check that the folder may be written, and list its files in `found`.

        A replacement that was interrupted after it had been committed is completed first. Raises
        `InputError` if another process is writing there, or if the folder holds files and neither
        `overwrite` nor `resume` is set.
        """
        try:
            existing = next(path for path in (self.path, *self.path.parents) if path.exists())
            if not existing.is_dir():
                raise InputError(f"{existing} is a file. Give --out a folder.")
            if (self.path / _LOCK).exists():
                self._acquire()
                replacement.complete(self.path)
                if self._resume and _contents(self.path / replacement.UNFINISHED):
                    log.info("Going on with the unfinished replacement of %s.", self.path)
                    self.path /= replacement.UNFINISHED
            self.found = _contents(self.path)
        except OSError as error:
            raise self._unwritable(error) from None
        if self.found and not self._reuse:
            self._lock.release()
            raise InputError(
                f"{self.path} is in use: it holds {abbreviated_list(self.found)}. {self._remedy}"
            )
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """Move any replacement files into place if the block succeeded, and release the lock."""
        try:
            if error is None and self.path != self._folder:
                replacement.finish(self._folder)
                self.path = self._folder
        finally:
            self._lock.release()

    def create(self, replacing: Sequence[str] = ()) -> None:
        """Create and lock the folder, and clear the way for the files named in `replacing`.

        If the folder holds finished results, they stay until the block ends, and `path` moves to a
        hidden subfolder. Otherwise the named files are deleted at once.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not self._lock.is_locked:
                self._acquire()
                if _contents(self.path) != self.found:
                    raise self._busy()
            if replacing and (self.path / RESULTS).exists():
                self.path = replacement.begin(self._folder, replacing)
                return
            for name in replacing:
                (self.path / name).unlink(missing_ok=True)
                temporary_path(self.path / name).unlink(missing_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None

    def _acquire(self) -> None:
        """Lock the folder, or raise an `InputError` at once if another process holds the lock."""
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


def _contents(folder: Path) -> list[str]:
    """Return the sorted names in `folder`, without hidden files. It may be missing."""
    entries = folder.iterdir() if folder.exists() else ()
    return sorted(entry.name for entry in entries if not entry.name.startswith("."))


@contextmanager
def lock_output_file(path: Path, *, overwrite: bool) -> Iterator[None]:
    """Lock the single output file `path` for the block, and check that it may be written.

    Its folder is created if necessary.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}{_LOCK}"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another command is writing {path}. Choose another --out.") from None
    try:
        # Check under the lock, since another process may just have written the file.
        check_writable(path, overwrite=overwrite)
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def evaluation_output(out: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Output]:
    """Yield the `Output` for an evaluation or a review, refusing a folder that holds a run."""
    with Output(out, overwrite=overwrite) as output:
        if {CONFIG, HISTORY, MODEL} & set(output.found):
            raise InputError(f"{output.path} holds a training run. Choose another --out.")
        yield output
