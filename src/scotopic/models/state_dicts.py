"""Read weights that someone else saved, without running any code in the file."""

import pickle
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from scotopic.errors import InputError

_WRAPPERS = ("state_dict", "model_state_dict", "model")


def read_state_dict(file: str) -> dict[str, Tensor]:
    """From safetensors, or from `torch.save` of tensors alone."""
    path, remedy = Path(file).expanduser(), "Give a safetensors file, or a saved state_dict()."
    try:
        with path.open("rb") as stream:
            start = stream.read(9)
        # timm's training script saves its options too, in a class that only holds values.
        with torch.serialization.safe_globals([Namespace]):
            safe = start[8:] == b"{"
            content = load_file(path) if safe else torch.load(path, "cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. {remedy}") from None
    except pickle.UnpicklingError:
        if not start.startswith((b"PK", pickle.PROTO)):  # An error page, or a Git LFS pointer.
            raise InputError(f"{path} is not a file of weights. {remedy}") from None
        raise InputError(
            f"{path} holds more than tensors, which could run code, so it was not read. {remedy}"
        ) from None
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        raise InputError(f"{path} is damaged ({type(error).__name__}). {remedy}") from None
    if isinstance(content, Mapping):
        content = next((content[key] for key in _WRAPPERS if key in content), content)
    if (
        not isinstance(content, Mapping)
        or not content
        or not all(map(torch.is_tensor, content.values()))
    ):
        raise InputError(f"{path} does not hold named tensors. {remedy}")
    return {str(name).removeprefix("module."): tensor for name, tensor in content.items()}
