"""Detect the layout of the data that the user passed, and list the images of its splits."""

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
from scotopic.errors import InputError, OptionMismatchError, abbreviated_list
from scotopic.options.checks import flag
from scotopic.options.data import MANIFEST_OPTIONS, NONE

if TYPE_CHECKING:
    from torch.utils.data import Dataset
else:
    Dataset = Sequence  # Only type annotations use this name, and they must not import torch.

T = TypeVar("T")


class Indexable(Protocol):
    """Any collection that is read by position, such as an array, a tensor, a list or a tuple."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> object: ...


Data: TypeAlias = (
    str  # A path, or the name of a well-known dataset.
    | os.PathLike[str]
    | Indexable  # (images, labels), (images, labels, groups), a list of such items, or one array.
    | Dataset[object]
    # A dict of the above by split, optionally with the key `classes`. Type checkers infer `object`
    # for values as mixed as these.
    | Mapping[str, object]
)

_FOLDERS, _MANIFEST = "class folders", "a manifest"
_EXPECTED = (
    "Give class folders, a manifest (CSV, Excel, JSON Lines or Parquet), an annotation tool's "
    f"export, an .npz file, IDX files, CIFAR's batches, or one of the names {', '.join(SETS)}"
)


def path_of(data: Data) -> Path | None:
    """Return `data` as a path with `~` expanded, or None if it is an in-memory object."""
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) else None


def source_of(data: Data) -> str:
    """Return the text by which a run records where its data came from.

    This is an absolute path, the name of a well-known dataset, or "" for in-memory data.
    """
    path = path_of(data)
    if path is None:
        return ""
    return os.fsencode(path.resolve() if path.exists() else path).decode(errors="replace")


def check_output_outside_data(data: Data, out: str | os.PathLike[str]) -> None:
    """Raise an error if the output folder `out` lies inside a dataset of class folders.

    The output would be read as another class the next time that the data is loaded.
    """
    path = path_of(data)
    if path is None or not path.is_dir():
        return
    inside = Path(out).expanduser().resolve().is_relative_to(path.resolve())
    if inside and _detect_layout(path, LoadContext())[0] == _FOLDERS:
        raise InputError(
            f"{os.fspath(out)} lies inside the data, {path}, and would be read as a class. "
            "Choose an --out beside the data."
        )


def check_exists(data: Data) -> None:
    """Raise an error if `data` is a path that does not exist and names no well-known dataset."""
    path = path_of(data)
    if path is not None and str(path).lower() not in SETS and not path.exists():
        raise _missing_data_error(path)


def _missing_data_error(path: Path) -> InputError:
    """Return the error for a data path that does not exist."""
    return InputError(f"{path} does not exist. {_EXPECTED}.")


def list_data(data: Data, context: LoadContext) -> tuple[str, Listings]:
    """List the images in `data`, and return the name of its layout and a listing for each split.

    Data that defines no splits is listed as a single `train` split. The name of a well-known
    dataset, such as `cifar10`, is downloaded first if necessary.
    """
    path = path_of(data)
    if path is None:
        check_no_manifest_options("arrays", context, folders=False)
        return "arrays", _list_in_memory(data, context)
    if not path.exists() and str(path).lower() in SETS:
        path = downloaded(str(path).lower(), context)
    layout, lister = _detect_layout(path, context)
    if layout != _MANIFEST:
        check_no_manifest_options(layout, context, folders=layout == _FOLDERS)
    if layout == _FOLDERS:
        check_no_other_labels(path, context)
    return layout, lister(path, context)


def _detect_layout(
    path: Path, context: LoadContext
) -> tuple[str, Callable[[Path, LoadContext], Listings]]:
    """Detect the layout at `path`, and return its name and the function that lists it."""
    if not path.exists():
        raise _missing_data_error(path)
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
    """Raise an error if an option for manifests was given for data in another `layout`.

    `folders` says whether the data is class folders, which also accept `--split-names` and
    `--label-column none`.
    """
    for option in MANIFEST_OPTIONS if folders else (*MANIFEST_OPTIONS, "split_names"):
        value = getattr(context.options, option)
        if value is not None and not (folders and (option, value) == ("label_column", NONE)):
            raise OptionMismatchError(
                f"{flag(option)} applies to a manifest, and the data is {layout}. "
                "Drop it, or give the manifest's own path.",
                flag(option),
            )


def parts_by_split(data: Mapping[str, T], others: str = "") -> dict[str, tuple[T, str]]:
    """Standardise the keys of a dict of splits to train, val and test.

    Each value becomes a pair of the original value and a title for messages, such as "the val
    data". An unknown or repeated split is an error. `others` names any further keys that the caller
    allows, for that error's message.
    """
    names = [SPLIT_NAMES.get(str(key).lower(), "") for key in data]
    if not names or "" in names or len(set(names)) != len(names):
        keys = abbreviated_list(data) or "none"
        raise InputError(f"The data has the keys {keys}. Use train, val, test{others}.")
    return {
        name: (part, f"the {name} data") for name, part in zip(names, data.values(), strict=True)
    }


def _list_in_memory(data: Any, context: LoadContext) -> Listings:
    """List the splits of in-memory data: a dict by split, named arrays, or a single split."""
    if not isinstance(data, Mapping):
        return {"train": _list_split(data, None, "the data", context)}
    parts = {key: part for key, part in data.items() if key != "classes"}
    if not any(str(key).lower() in SPLIT_NAMES for key in parts):
        return from_named_arrays(data, "the data", context)
    return {
        name: _list_split(part, data.get("classes"), title, context)
        for name, (part, title) in parts_by_split(parts, " and classes").items()
    }


def _list_split(part: Any, classes: Any, source: str, context: LoadContext) -> Listing:
    """List one in-memory split, given as a tuple of arrays or as a dataset of items.

    `part` is the split's data, `classes` are the class names or None, and `source` describes the
    split in messages.
    """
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
        f"Cannot read {source}, of type {type(part).__name__}. Give a pair (images, labels), a "
        "Dataset of (image, label) items, or a dict of them by split; or give one path that holds "
        "all splits."
    )
