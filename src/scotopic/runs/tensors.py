"""Read and write safetensors files with a JSON document as metadata. Reading runs no code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from scotopic.errors import DamagedFileError
from scotopic.runs.files import FORMAT, check_format, write_atomically

if TYPE_CHECKING:
    from torch import Tensor

# All metadata is under one key, because safetensors writes several keys in a random order, and
# identical runs would then give different files.
_KEY = "scotopic"


def standalone(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return contiguous CPU copies of `tensors`, since safetensors refuses shared memory."""
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}


def write_tensors(path: Path, tensors: Mapping[str, Tensor], document: Mapping[str, Any]) -> None:
    """Write `tensors` to `path` atomically, with `document` and the format number as metadata."""
    from safetensors.torch import save  # It imports torch.

    metadata = {_KEY: json.dumps({"format": FORMAT, **document})}
    write_atomically(path, save(standalone(tensors), metadata))


def read_tensors(
    path: Path, remedy: str, *, values: bool = True
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read a file that `write_tensors` wrote, and return its tensors and its metadata.

    With `values=False`, only the metadata is read. `remedy` is the advice to add to the error if
    the file is damaged.
    """
    try:
        with safe_open(path, "pt") as file:
            document = dict(json.loads((file.metadata() or {})[_KEY]))
            names = file.keys() if values else []
            # Clone, because a memory-mapped tensor would keep Windows from replacing the file.
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except KeyError:
        raise DamagedFileError(f"{path} was not written by scotopic. {remedy}") from None
    except (SafetensorError, OSError, TypeError, ValueError) as error:
        raise DamagedFileError(
            f"{path} is damaged, or no safetensors file ({error}). {remedy}"
        ) from None
    check_format(document.get("format"), path)
    return tensors, document
