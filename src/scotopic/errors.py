"""The errors that scotopic raises on purpose, and the phrases that their messages share."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec

EXTRAS = {
    "fits": ("astropy",),
    "gatan": ("ncempy",),
    "hdf5": ("h5py", "hdf5plugin"),
    "lightning": ("lightning",),
    "microscopy": ("czifile", "liffile", "mrcfile", "nd2", "zarr"),
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "parquet": ("pyarrow",),
    "tensorboard": ("tensorboard",),
    "video": ("av",),
    # Last, because `needs` names the first extra that holds a package.
    "bioimageio": ("bioimageio.spec", "onnx", "onnxruntime", "onnxscript"),
}


class InputError(ValueError):
    """The data, an option or a path cannot be used. The message gives the cause and the remedy."""


class DownloadError(InputError):
    """Published weights cannot be had. What has a choice may go on without them."""

    @property
    def cause(self) -> str:
        return str(self).partition(" Without a connection")[0]


class MisfitError(InputError):
    """`option`, as a flag, names something that this data lacks."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


class DamagedError(InputError):
    """A file that we wrote has since been cut short or changed."""


class NewerFormatError(InputError):
    """A file of ours is in a format that this release does not know."""


class TrainingError(RuntimeError):
    """Training began and could not go on."""


class DivergenceError(TrainingError):
    """The loss, the gradient or the model became infinite or NaN."""


class LostRankError(TrainingError):
    """An exchange between ranks broke off."""


def needs(what: str, *packages: str) -> None:
    """Refuse if any of these optional `packages` is not installed."""
    if missing := [name for name in packages if not _installed(name)]:
        extra = next(name for name, held in EXTRAS.items() if missing[0] in held)
        raise InputError(
            f"{what} needs {some(missing)}, of the extra {extra}. "
            f"Run: pip install {' '.join(missing)}"
        )


def _installed(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except ModuleNotFoundError:  # The parent of a dotted name is missing.
        return False


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or all of them if none is near."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few of `items`, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
