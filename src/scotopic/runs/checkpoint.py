"""Save and load training checkpoints without pickle.

A checkpoint is a nested state dict. Its tensors are stored in a safetensors file, and its structure
in a JSON outline that refers to them by name.
"""

import json
import logging
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from scotopic.errors import DamagedFileError
from scotopic.runs.files import link_or_copy
from scotopic.runs.folder import CHECKPOINT, CHECKPOINT_BEFORE
from scotopic.runs.legacy.migrations import migrated_checkpoint
from scotopic.runs.tensors import read_tensors, standalone, write_tensors

_REMEDY = "Restore it from a copy, or start again (--overwrite)."


def write_checkpoint(path: Path, state: Mapping[str, Any]) -> None:
    """Write the nested `state` to `path` atomically, with a checksum."""
    tensors: dict[str, Tensor] = {}
    outline = _to_outline(dict(state), tensors)
    write_tensors(path, tensors, {"state": outline, "checksum": _checksum(outline, tensors)})


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Read and verify a checkpoint, and return its state in the current format."""
    tensors, document = read_tensors(path, _REMEDY)
    if document.get("checksum") != _checksum(document.get("state"), tensors):
        raise DamagedFileError(f"{path} is damaged: its checksum is wrong. {_REMEDY}")
    return migrated_checkpoint(_from_outline(document["state"], tensors), document["format"], path)


def to_bytes(value: Any) -> bytes:
    """Serialise any value that a checkpoint can hold, to send it to another process."""
    tensors: dict[str, Tensor] = {}
    outline = bytearray(json.dumps(_to_outline(value, tensors)).encode())
    return save(standalone(tensors) | {"outline": torch.frombuffer(outline, dtype=torch.uint8)})


def from_bytes(content: bytes) -> Any:
    """Rebuild the value that `to_bytes` serialised."""
    tensors = load(content)
    return _from_outline(json.loads(tensors["outline"].numpy().tobytes()), tensors)


def _checksum(outline: Any, tensors: Mapping[str, Tensor]) -> int:
    """Return the CRC-32 of a checkpoint's outline and tensors.

    safetensors has no checksum of its own, and would silently load corrupted values.
    """
    total = zlib.crc32(json.dumps(outline).encode())
    for name in sorted(tensors):
        values = tensors[name].detach().cpu().contiguous().view(-1)
        total = zlib.crc32(values.view(torch.uint8).numpy().data, total)
    return total


def _to_outline(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Return a nested `value` as JSON data, in which each tensor is replaced by a name.

    The tensors are added under those names to the dictionary `tensors`, in place.
    """
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value
        return {"tensor": name}
    # Stored as pairs, because JSON cannot hold an optimizer's integer keys.
    if isinstance(value, dict):
        return {"dict": [[key, _to_outline(item, tensors)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_to_outline(item, tensors) for item in value]}
    return [_to_outline(item, tensors) for item in value] if isinstance(value, list) else value


def _from_outline(value: Any, tensors: Mapping[str, Tensor]) -> Any:
    """Rebuild the nested value that `_to_outline` converted, with its `tensors` put back."""
    match value:
        case {"tensor": name}:
            return tensors[name]
        case {"dict": pairs}:
            return {key: _from_outline(item, tensors) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_from_outline(item, tensors) for item in items)
        case list():
            return [_from_outline(item, tensors) for item in value]
    return value


log = logging.getLogger(__name__)


def save_newest(folder: Path, state: Mapping[str, Any], *, sound_before: bool) -> None:
    """Write `state` as the latest checkpoint in `folder`.

    If `sound_before` says that the existing checkpoint is known to be good, it is kept as a backup.
    """
    newest, before = folder / CHECKPOINT, folder / CHECKPOINT_BEFORE
    if sound_before and newest.exists():
        link_or_copy(newest, before)
    write_checkpoint(newest, state)


def read_newest(folder: Path) -> dict[str, Any] | None:
    """Read the latest checkpoint in `folder`, or its backup if it is damaged or missing.

    Return None if the folder has neither.
    """
    newest, before = folder / CHECKPOINT, folder / CHECKPOINT_BEFORE
    if not newest.exists() and not before.exists():
        return None
    try:
        return read_checkpoint(newest)
    except DamagedFileError as error:
        try:
            state = read_checkpoint(before)
        except DamagedFileError:
            raise error from None
    log.info("%s is damaged or missing, so the run goes on from the checkpoint before.", newest)
    return state
