"""Find a run's inputs again after its project has moved, and notice if they have changed."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from scotopic.errors import InputError
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.runs.files import storable
from scotopic.runs.folder import MODEL
from scotopic.runs.replacement import FINISHED, UNFINISHED, readable_folder

MODEL_OPTIONS = ("teacher", "weights")
PATH_OPTIONS = (*MODEL_OPTIONS, "unlabelled", "image_root", "data")


@dataclass(frozen=True)
class Origin:
    """The location of a run or a comparison at the time that its paths were stored.

    Both fields are empty if that is not known.
    """

    folder: str = ""
    working_folder: str = ""  # The working directory, from which relative paths start.

    @classmethod
    def of(cls, folder: Path) -> Self:
        """Record the current location of the run `folder`, and the working directory."""
        return cls(storable(str(_run_folder(folder))), storable(str(Path.cwd())))

    def find(self, path: str, folder: Path) -> str:
        """Return the current location of the stored `path`, for a run that is now in `folder`.

        A path that still exists is kept. Otherwise it is looked for relative to the original
        working directory, and then relative to the run. If neither exists, it is returned
        unchanged.
        """
        if not self.folder or path in ("", NONE) or Path(path).expanduser().exists():
            return path
        candidates = [os.path.realpath(Path(self.working_folder, Path(path).expanduser()))]
        with suppress(ValueError):  # On Windows, the two may have been on different drives.
            relative = os.path.relpath(candidates[0], self.folder)
            candidates.append(os.path.normpath(_run_folder(folder) / relative))
        return next((candidate for candidate in candidates if Path(candidate).exists()), path)

    def with_paths_found(self, options: Options, folder: Path) -> Options:
        """Return `options` with `find` applied to each that holds a path or a list of paths."""
        updated = dict(options)
        for name in PATH_OPTIONS:
            if isinstance(value := options.get(name), str):
                updated[name] = self.find(value, folder)
            elif isinstance(value, list | tuple):
                updated[name] = [self.find(str(path), folder) for path in value]
        return updated


def _run_folder(folder: Path) -> Path:
    """Return the absolute run folder, even if `folder` is its hidden replacement subfolder."""
    return (folder.parent if folder.name in (FINISHED, UNFINISHED) else folder).resolve()


def model_hashes(options: Options) -> dict[str, str]:
    """Return the SHA-256 of the models that `--teacher` and `--weights` name, by option name.

    If an option names a run folder, the model file in it is hashed. An option that is not set, or
    whose file cannot be read, is left out.
    """
    hashes = {}
    for name in MODEL_OPTIONS:
        if options.get(name) in (None, NONE):
            continue
        path = readable_folder(Path(options[name]).expanduser())
        with suppress(OSError), (path / MODEL if path.is_dir() else path).open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def check_same_models(recorded: Mapping[str, str], options: Options, what: object) -> None:
    """Raise an `InputError` if the `--teacher` or `--weights` model has changed since a run began.

    `recorded` holds the result of `model_hashes` from then. `what` names the run or comparison that
    is being resumed, for the message.
    """
    for name, digest in model_hashes(options).items():
        if recorded.get(name, digest) != digest:
            raise InputError(
                f"Cannot resume {what}: {flag(name)} {options[name]} is not the model that it "
                f"began with, and may have been trained again. Give {flag(name)} that model, or "
                "start anew."
            )
