"""The checkpoint: nested state dicts, stored as tensors and a JSON outline that points at them."""

import json
import logging
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from scotopic.errors import DamagedError
from scotopic.runs.files import link_or_copy
from scotopic.runs.folder import CHECKPOINT, CHECKPOINT_BEFORE
from scotopic.runs.legacy.migrations import migrated_checkpoint
from scotopic.runs.tensors import read_tensors, standalone, write_tensors

_REMEDY = "Restore it from a copy, or start again (--overwrite)."


def write_checkpoint(path: Path, state: Mapping[str, Any]) -> None:
    tensors: dict[str, Tensor] = {}
    outline = _outline(dict(state), tensors)
    write_tensors(path, tensors, {"state": outline, "checksum": _checksum(outline, tensors)})


def read_checkpoint(path: Path) -> dict[str, Any]:
    tensors, document = read_tensors(path, _REMEDY)
    if document.get("checksum") != _checksum(document.get("state"), tensors):
        raise DamagedError(f"{path} is damaged: its checksum is wrong. {_REMEDY}")
    return migrated_checkpoint(_filled(document["state"], tensors), document["format"], path)


def to_bytes(value: Any) -> bytes:
    """Whatever a checkpoint can hold, to be sent to another process."""
    tensors: dict[str, Tensor] = {}
    outline = bytearray(json.dumps(_outline(value, tensors)).encode())
    return save(standalone(tensors) | {"outline": torch.frombuffer(outline, dtype=torch.uint8)})


def from_bytes(content: bytes) -> Any:
    tensors = load(content)
    return _filled(json.loads(tensors["outline"].numpy().tobytes()), tensors)


def _checksum(outline: Any, tensors: Mapping[str, Tensor]) -> int:
    """safetensors has none, and would load changed values without a word."""
    total = zlib.crc32(json.dumps(outline).encode())
    for name in sorted(tensors):
        values = tensors[name].detach().cpu().contiguous().view(-1)
        total = zlib.crc32(values.view(torch.uint8).numpy().data, total)
    return total


def _outline(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value
        return {"tensor": name}
    if isinstance(value, dict):  # As pairs, because an optimizer's keys are integers.
        return {"dict": [[key, _outline(item, tensors)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_outline(item, tensors) for item in value]}
    return [_outline(item, tensors) for item in value] if isinstance(value, list) else value


def _filled(value: Any, tensors: Mapping[str, Tensor]) -> Any:
    match value:
        case {"tensor": name}:
            return tensors[name]
        case {"dict": pairs}:
            return {key: _filled(item, tensors) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_filled(item, tensors) for item in items)
        case list():
            return [_filled(item, tensors) for item in value]
    return value


log = logging.getLogger(__name__)


def save_newest(folder: Path, state: Mapping[str, Any], *, sound_before: bool) -> None:
    """Write the checkpoint of `folder`. The previous one is kept if it is known to be sound."""
    newest, before = folder / CHECKPOINT, folder / CHECKPOINT_BEFORE
    if sound_before and newest.exists():
        link_or_copy(newest, before)
    write_checkpoint(newest, state)


def read_newest(folder: Path) -> dict[str, Any] | None:
    newest, before = folder / CHECKPOINT, folder / CHECKPOINT_BEFORE
    if not newest.exists() and not before.exists():
        return None
    try:
        return read_checkpoint(newest)
    except DamagedError as error:
        try:
            state = read_checkpoint(before)
        except DamagedError:
            raise error from None
    log.info("%s is damaged or missing, so the run goes on from the checkpoint before.", newest)
    return state
