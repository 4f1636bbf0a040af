"""A safetensors file with one JSON document as its metadata. Reading one runs no code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from scotopic.errors import DamagedError
from scotopic.runs.files import FORMAT, check_format, write_atomically

if TYPE_CHECKING:
    from torch import Tensor

# One key, because safetensors writes several in a random order, and equal runs would then differ.
_KEY = "scotopic"


def standalone(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies, because safetensors refuses tensors that share memory."""
    return {name: one.detach().cpu().contiguous().clone() for name, one in tensors.items()}


def write_tensors(path: Path, tensors: Mapping[str, Tensor], document: Mapping[str, Any]) -> None:
    from safetensors.torch import save  # It imports torch.

    metadata = {_KEY: json.dumps({"format": FORMAT, **document})}
    write_atomically(path, save(standalone(tensors), metadata))


def read_tensors(
    path: Path, remedy: str, *, values: bool = True
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            document = dict(json.loads((file.metadata() or {})[_KEY]))
            names = file.keys() if values else []
            # Copies, because a tensor that maps the file would keep Windows from replacing it.
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except KeyError:
        raise DamagedError(f"{path} was not written by scotopic. {remedy}") from None
    except (SafetensorError, OSError, TypeError, ValueError) as error:
        raise DamagedError(
            f"{path} is damaged, or no safetensors file ({error}). {remedy}"
        ) from None
    check_format(document.get("format"), path)
    return tensors, document
