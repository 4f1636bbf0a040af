"""The checkpoint: nested state dicts, stored as tensors and a JSON outline that points at them."""

from pathlib import Path
from typing import Any

from torch import Tensor

from scotopic.runs.tensors import read_tensors, write_tensors


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    tensors: dict[str, Tensor] = {}

    def outline(value: Any) -> Any:
        if isinstance(value, Tensor):
            name = str(len(tensors))
            tensors[name] = value
            return {"tensor": name}
        if isinstance(value, dict):  # As pairs, because an optimizer's keys are integers.
            return {"dict": [[key, outline(item)] for key, item in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": [outline(item) for item in value]}
        return [outline(item) for item in value] if isinstance(value, list) else value

    write_tensors(path, tensors, {"state": outline(state)})


def read_checkpoint(path: Path) -> dict[str, Any]:
    tensors, document = read_tensors(path, "Restore it from a copy, or start again (--overwrite).")

    def fill(value: Any) -> Any:
        match value:
            case {"tensor": name}:
                return tensors[name]
            case {"dict": pairs}:
                return {key: fill(item) for key, item in pairs}
            case {"tuple": items}:
                return tuple(fill(item) for item in items)
            case list():
                return [fill(item) for item in value]
        return value

    state: dict[str, Any] = fill(document["state"])
    return state
