"""Recognise what the user passed as data, and list the splits that it has."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from scotopic.data.context import LoadContext
from scotopic.data.datasets.detections.formats import format_of
from scotopic.data.datasets.layouts import corrupted
from scotopic.data.datasets.layouts.arrays import from_dataset, from_named_arrays, from_tuple
from scotopic.data.datasets.layouts.cifar import is_cifar, list_cifar
from scotopic.data.datasets.layouts.detected import list_detected
from scotopic.data.datasets.layouts.folders import list_folders
from scotopic.data.datasets.layouts.idx import is_idx, list_idx
from scotopic.data.datasets.layouts.listing import Listing, Listings
from scotopic.data.datasets.layouts.manifest import list_manifest
from scotopic.data.datasets.layouts.manifest_search import check_no_other_labels, is_manifest
from scotopic.data.datasets.layouts.named import SETS, downloaded
from scotopic.data.datasets.layouts.npz import list_npz
from scotopic.data.deferred import is_torch
from scotopic.data.names import SPLIT_NAMES
from scotopic.errors import InputError, MisfitError, some
from scotopic.options.checks import flag
from scotopic.options.data import MANIFEST_OPTIONS, NONE

if TYPE_CHECKING:
    from torch.utils.data import Dataset
else:
    Dataset = Sequence  # Only annotations name it, and they must not import torch.

T = TypeVar("T")


class Indexable(Protocol):
    """An array, a tensor, a list or a tuple, or any other collection that is read by position."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> object: ...


Data: TypeAlias = (
    str  # A path, or a set's name.
    | os.PathLike[str]
    | Indexable  # (images, labels), (images, labels, groups), a list of such items, or one array.
    | Dataset[object]
    # Those by split, and perhaps `classes`. A checker infers `object` for values that differ so.
    | Mapping[str, object]
)

_FOLDERS, _MANIFEST = "class folders", "a manifest"
_EXPECTED = (
    "Give class folders, a manifest (CSV, Excel, JSON Lines or Parquet), an annotation tool's "
    f"export, an .npz file, IDX files, CIFAR's batches, or one of the names {', '.join(SETS)}"
)


def path_of(data: Data) -> Path | None:
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) else None


def source_of(data: Data) -> str:
    """What a run records of its data: a path, a set's name, or nothing for Python's objects."""
    path = path_of(data)
    if path is None:
        return ""
    return os.fsencode(path.resolve() if path.exists() else path).decode(errors="replace")


def check_apart(data: Data, out: str | os.PathLike[str]) -> None:
    """Refuse output inside class folders, where the next reading would take it for a class."""
    path = path_of(data)
    if path is None or not path.is_dir():
        return
    inside = Path(out).expanduser().resolve().is_relative_to(path.resolve())
    if inside and _recognise(path, LoadContext())[0] == _FOLDERS:
        raise InputError(
            f"{os.fspath(out)} lies inside the data, {path}, and would be read as a class. "
            "Choose an --out beside the data."
        )


def check_exists(data: Data) -> None:
    """Refuse a path that is neither there nor the name of a set."""
    path = path_of(data)
    if path is not None and str(path).lower() not in SETS and not path.exists():
        raise _absent(path)


def _absent(path: Path) -> InputError:
    return InputError(f"{path} does not exist. {_EXPECTED}.")


def list_data(data: Data, context: LoadContext) -> tuple[str, Listings]:
    """The layout's name, and the splits as found. Data without splits is all `train`."""
    path = path_of(data)
    if path is None:
        check_no_manifest_options("arrays", context, folders=False)
        return "arrays", _list_objects(data, context)
    if not path.exists() and str(path).lower() in SETS:
        path = downloaded(str(path).lower(), context)
    layout, lister = _recognise(path, context)
    if layout != _MANIFEST:
        check_no_manifest_options(layout, context, folders=layout == _FOLDERS)
    if layout == _FOLDERS:
        check_no_other_labels(path, context)
    return layout, lister(path, context)


def _recognise(
    path: Path, context: LoadContext
) -> tuple[str, Callable[[Path, LoadContext], Listings]]:
    if not path.exists():
        raise _absent(path)
    if is_idx(path):
        return "IDX files", list_idx
    if is_cifar(path):
        return "CIFAR batches", list_cifar
    if corrupted.is_corrupted_arrays(path):
        return "CIFAR-C arrays", corrupted.list_corrupted_arrays
    if path.is_file() and format_of(path):
        return _MANIFEST, list_detected
    if is_manifest(path, context):
        return _MANIFEST, list_manifest
    if corrupted.is_corrupted_tree(path):
        return "an ImageNet-C tree", corrupted.list_corrupted_tree
    if path.is_dir():
        return _FOLDERS, list_folders
    if path.suffix.lower() == ".npz":
        return "an .npz file", list_npz
    advice = "Unpack it, and give the folder" if path.suffix.lower() == ".zip" else _EXPECTED
    raise InputError(f"{path} is not labelled data that scotopic reads. {advice}.")


def check_no_manifest_options(layout: str, context: LoadContext, *, folders: bool) -> None:
    """For a `layout` that is no manifest. Only `folders` have names for --split-names."""
    for option in (*MANIFEST_OPTIONS, *["split_names"] * (not folders)):
        value = getattr(context.options, option)
        if value is not None and not (folders and (option, value) == ("label_column", NONE)):
            raise MisfitError(
                f"{flag(option)} applies to a manifest, and the data is {layout}. "
                "Drop it, or give the manifest's own path.",
                flag(option),
            )


def parts_by_split(data: Mapping[str, T], others: str = "") -> dict[str, tuple[T, str]]:
    """Map each split's standard name to its part of `data`, and to a title for messages.

    `others` names any further keys that are allowed, for the error message.
    """
    names = [SPLIT_NAMES.get(str(key).lower(), "") for key in data]
    if not names or "" in names or len(set(names)) != len(names):
        keys = some(data) or "none"
        raise InputError(f"The data has the keys {keys}. Use train, val, test{others}.")
    return {
        name: (part, f"the {name} data") for name, part in zip(names, data.values(), strict=True)
    }


def _list_objects(data: Any, context: LoadContext) -> Listings:
    if not isinstance(data, Mapping):
        return {"train": _list_part(data, None, "the data", context)}
    parts = {key: part for key, part in data.items() if key != "classes"}
    if not any(str(key).lower() in SPLIT_NAMES for key in parts):
        return from_named_arrays(data, "the data", context)
    return {
        name: _list_part(part, data.get("classes"), title, context)
        for name, (part, title) in parts_by_split(parts, " and classes").items()
    }


def _list_part(part: Any, classes: Any, source: str, context: LoadContext) -> Listing:
    if (isinstance(part, tuple) and len(part) == 3) or (
        isinstance(part, tuple | list) and len(part) == 2
    ):
        return from_tuple(part, classes, source, context)
    if path_of(part) is not None:
        raise InputError(f"{source.capitalize()} is a path. Give one path that holds all splits.")
    indexable = hasattr(part, "__getitem__") and hasattr(part, "__len__")
    if is_torch(part, "utils.data.Dataset") or (indexable and not hasattr(part, "shape")):
        return from_dataset(part, classes, source, context)
    raise InputError(
        f"Cannot read {source}, of type {type(part).__name__}. Give a path, a pair "
        "(images, labels), a Dataset of (image, label) items, or a dict of them by split."
    )
