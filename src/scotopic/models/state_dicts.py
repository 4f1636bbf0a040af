"""Read weights that someone else saved, without running any code in the file."""

import logging
import pickle
import zipfile
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from scotopic.errors import InputError

log = logging.getLogger(__name__)

# As timm does, prefer the moving average of the weights: it is the one that training scored.
_WRAPPERS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
_COUNTER = "n_averaged"  # The step counter that torch's AveragedModel adds to a state dict.
_REMEDY = "Give a safetensors file, or a saved state_dict()."


def read_state_dict(file: str) -> dict[str, Tensor]:
    """Read named tensors from a safetensors file, or from a file that `torch.save` wrote.

    A state dict that is nested in a training checkpoint is unwrapped, and `module.` prefixes are
    removed. Files that could run code raise InputError.
    """
    path = Path(file).expanduser()
    try:
        with path.open("rb") as stream:
            start = stream.read(9)
        if start.startswith(b"PK"):
            _check_archive(path)
        # timm's training script saves its options too, in a class that only holds values.
        with torch.serialization.safe_globals([Namespace]):
            is_safetensors = start[8:] == b"{"
            content = (
                load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
            )
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. {_REMEDY}") from None
    except pickle.UnpicklingError:
        if not start.startswith((b"PK", pickle.PROTO)):  # An error page, or a Git LFS pointer.
            raise InputError(f"{path} is not a file of weights. {_REMEDY}") from None
        raise InputError(
            f"{path} holds more than tensors, which could run code, so it was not read. {_REMEDY}"
        ) from None
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        raise InputError(f"{path} is damaged ({type(error).__name__}). {_REMEDY}") from None
    wrappers = _WRAPPERS if isinstance(content, Mapping) else ()
    if keys := [key for key in wrappers if _is_state_dict(content.get(key))]:
        content = content[keys[0]]
        if keys[1:]:
            log.info("Of the weights in %s, those under %s are used.", path, keys[0])
    if not _is_state_dict(content):
        raise InputError(f"{path} does not hold named tensors. {_REMEDY}")
    return {
        str(k).removeprefix("module."): tensor for k, tensor in content.items() if k != _COUNTER
    }


def _is_state_dict(value: object) -> bool:
    """Return whether `value` is a non-empty mapping that holds only tensors."""
    return isinstance(value, Mapping) and bool(value) and all(map(torch.is_tensor, value.values()))


def _check_archive(path: Path) -> None:
    """Raise InputError if the zip file at `path` is TorchScript, or is not from `torch.save`."""
    with zipfile.ZipFile(path) as archive:
        names = {name.partition("/")[2] for name in archive.namelist()}
    if "constants.pkl" in names:
        raise InputError(f"{path} is TorchScript, which holds code, so it was not read. {_REMEDY}")
    if "data.pkl" not in names:
        raise InputError(f"{path} is an archive, but not one that torch.save wrote. {_REMEDY}")
