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
from scotopic.runs.replacement import FINISHED, UNFINISHED, whole

MODEL_OPTIONS = ("teacher", "weights")
PATH_OPTIONS = (*MODEL_OPTIONS, "unlabelled", "image_root", "data")


@dataclass(frozen=True)
class Origin:
    """Where a run or a comparison lay when its paths were stored. Empty if that is not known."""

    folder: str = ""
    working_folder: str = ""  # Relative paths start here.

    @classmethod
    def of(cls, folder: Path) -> Self:
        return cls(storable(str(_home(folder))), storable(str(Path.cwd())))

    def find(self, path: str, folder: Path) -> str:
        """Return the present place of the stored `path`, for a run that now lies in `folder`.

        A path that still exists is kept. Otherwise it is sought from the working folder of that
        time, and then in the same place relative to the run.
        """
        if not self.folder or path in ("", NONE) or Path(path).expanduser().exists():
            return path
        candidates = [os.path.realpath(Path(self.working_folder, Path(path).expanduser()))]
        with suppress(ValueError):  # On Windows, the two may have been on different drives.
            relative = os.path.relpath(candidates[0], self.folder)
            candidates.append(os.path.normpath(_home(folder) / relative))
        return next((found for found in candidates if Path(found).exists()), path)

    def with_paths_found(self, options: Options, folder: Path) -> Options:
        """Apply `find` to each option that holds a path, or a list of them."""
        found = dict(options)
        for name in PATH_OPTIONS:
            if isinstance(value := options.get(name), str):
                found[name] = self.find(value, folder)
            elif isinstance(value, list | tuple):
                found[name] = [self.find(str(path), folder) for path in value]
        return found


def _home(folder: Path) -> Path:
    """Return the run's own folder, also for the hidden one that is replacing its files."""
    return (folder.parent if folder.name in (FINISHED, UNFINISHED) else folder).resolve()


def model_hashes(options: Options) -> dict[str, str]:
    """Hash the files that `--teacher` and `--weights` name, where they exist."""
    hashes = {}
    for name in MODEL_OPTIONS:
        if options.get(name) in (None, NONE):
            continue
        path = whole(Path(options[name]).expanduser())
        with suppress(OSError), (path / MODEL if path.is_dir() else path).open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def check_same_models(recorded: Mapping[str, str], options: Options, what: object) -> None:
    """Refuse to resume `what` if a model in `options` is not the one that it began with."""
    for name, found in model_hashes(options).items():
        if recorded.get(name, found) != found:
            raise InputError(
                f"Cannot resume {what}: {flag(name)} {options[name]} is not the model that it "
                f"began with, and may have been trained again. Give {flag(name)} that model, or "
                "start anew."
            )
