"""Recognise what the user passed as data, and read the splits that it has."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from torch.utils.data import Dataset

from scotopic.data.arrays import from_dataset, from_named_arrays, from_pair, read_npz
from scotopic.data.folders import read_folders
from scotopic.data.idx import idx_files, is_idx, read_idx_set
from scotopic.data.split import SPLIT_NAMES, Split
from scotopic.errors import InputError, some

Data: TypeAlias = str | os.PathLike[str] | tuple[Any, Any] | Mapping[str, Any] | Dataset[Any]


def path_of(data: Data) -> Path | None:
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) else None


def check_apart(data: Data, out: str | os.PathLike[str]) -> None:
    """Refuse output inside class folders, where the next reading would take it for a class."""
    path = path_of(data)
    if path is None or not path.is_dir() or idx_files(path):
        return
    if Path(out).expanduser().resolve().is_relative_to(path.resolve()):
        raise InputError(
            f"{os.fspath(out)} lies inside the data, {path}, and would be read as a class. "
            "Choose an --out beside the data."
        )


def read_splits(data: Data) -> dict[str, Split]:
    """Some of `train`, `val` and `test`, as found. Data without splits is all `train`."""
    if (path := path_of(data)) is not None:
        return _read_path(path)
    if not isinstance(data, Mapping):
        return {"train": _read_part(data, None, "the data")}
    parts = {key: part for key, part in data.items() if key != "classes"}
    if not any(str(key).lower() in SPLIT_NAMES for key in parts):
        return from_named_arrays(data, "the data")
    names = [SPLIT_NAMES.get(str(key).lower(), "") for key in parts]
    if "" in names or len(set(names)) != len(names):
        raise InputError(f"The data has the keys {some(parts)}. Use train, val, test and classes.")
    return {
        name: _read_part(part, data.get("classes"), f"the {name} data")
        for name, part in zip(names, parts.values(), strict=True)
    }


def _read_path(path: Path) -> dict[str, Split]:
    layouts = "a folder of class folders, an .npz file, or a folder of IDX files"
    if not path.exists():
        raise InputError(f"{path} does not exist. Give {layouts}.")
    if idx_files(path) if path.is_dir() else is_idx(path):
        return read_idx_set(path)
    if path.is_dir():
        return read_folders(path)
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path} is not labelled data that scotopic reads. Give {layouts}.")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is cut short, or no .npz archive. Save it with numpy.savez.")
    return read_npz(path)


def _read_part(part: Any, classes: Any, source: str) -> Split:
    if isinstance(part, tuple | list) and len(part) == 2:
        return from_pair(part[0], part[1], classes, source)
    if path_of(part) is not None:
        raise InputError(f"{source.capitalize()} is a path. Give one path that holds all splits.")
    indexable = hasattr(part, "__getitem__") and hasattr(part, "__len__")
    if isinstance(part, Dataset) or (indexable and not hasattr(part, "shape")):
        return from_dataset(part, classes, source)
    raise InputError(
        f"Cannot read {source}, of type {type(part).__name__}. Give a path, a pair "
        "(images, labels), a Dataset of (image, label) items, or a dict of them by split."
    )
