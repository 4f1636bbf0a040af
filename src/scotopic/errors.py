"""The errors that scotopic raises on purpose, and helpers for writing their messages."""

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
    # This must come last, because `require_packages` names the first extra that contains a
    # missing package.
    "bioimageio": ("bioimageio.spec", "onnx", "onnxruntime", "onnxscript"),
}


class InputError(ValueError):
    """An error in the data, an option or a path. The message gives the cause and the remedy."""


class DownloadError(InputError):
    """A failure to download pretrained weights. A caller may fall back to another model."""

    @property
    def cause(self) -> str:
        """Return the message without its advice on working offline."""
        return str(self).partition(" Without a connection")[0]


class OptionMismatchError(InputError):
    """An error raised when an option refers to something, such as a column, that the data lacks.

    The attribute `option` holds the option's flag, such as "--split-by".
    """

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


class DamagedFileError(InputError):
    """An error raised when a file that scotopic wrote has since been truncated or changed."""


class NewerFormatError(InputError):
    """An error raised when a file was written in a newer format than this release can read."""


class TrainingError(RuntimeError):
    """An error that stopped training after it had begun."""


class DivergenceError(TrainingError):
    """An error raised when the loss, the gradient or the weights become infinite or NaN."""


class LostRankError(TrainingError):
    """A failure of communication between the processes of a distributed run."""


def require_packages(what: str, *packages: str) -> None:
    """Raise an `InputError` with installation advice if any of the optional `packages` is missing.

    `what` names the feature that needs them, and begins the message.
    """
    if missing := [name for name in packages if not _installed(name)]:
        extra = next(name for name, members in EXTRAS.items() if missing[0] in members)
        raise InputError(
            f"{what} needs {abbreviated_list(missing)}, of the extra {extra}. "
            f"Run: pip install {' '.join(missing)}"
        )


def _installed(package: str) -> bool:
    """Return whether `package` can be imported."""
    try:
        return find_spec(package) is not None
    except ModuleNotFoundError:  # The parent of a dotted name is missing.
        return False


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `word`, or else lists them all."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."


def counted(count: int, noun: str, plural: str = "") -> str:
    """Format `count` with its `noun`, as in "1 epoch". Give `plural` unless it only adds an s."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def abbreviated_list(items: Iterable[object], most: int = 5) -> str:
    """Join the first `most` of `items` with commas, and add how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
