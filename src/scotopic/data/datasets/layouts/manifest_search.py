"""Find the manifests and annotation exports in a folder."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.exports import EXPORT_SUFFIXES, exports_in, read_labels
from scotopic.data.datasets.annotations.unread import check_no_unread_labels
from scotopic.data.datasets.layouts.folders import by_split, split_named
from scotopic.data.datasets.manifests import columns
from scotopic.data.datasets.manifests.files import (
    OTHER_SUFFIXES,
    TABLE_SUFFIXES,
    suffix_of,
)
from scotopic.data.datasets.manifests.listed import (
    files_of,
)
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.datasets.manifests.workbooks import WORKBOOK_SUFFIXES
from scotopic.data.io.walk import files_in, subfolders
from scotopic.data.names import SPLIT_NAMES
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.data import NONE

_USUAL_NAMES = ("metadata", "manifest")


def is_manifest(path: Path, context: LoadContext) -> bool:
    """Return whether `path` is a manifest or an annotation export, or a folder that has one.

    A file is judged by its suffix alone.
    """
    if path.is_dir():
        return bool(manifests_in(path, context))
    return suffix_of(path) in TABLE_SUFFIXES + OTHER_SUFFIXES + EXPORT_SUFFIXES


def table_beside(file: Path) -> Path | None:
    """Return the manifest in the same folder as `file`, or None if there is none.

    A table named `metadata` or `manifest` is preferred, and otherwise the only table is used.
    Tables of predictions do not count, since a model would be scored against its own answers.
    """
    tables = [path for path in _tables_in(file.parent) if suffix_of(path) != ".json"]
    tables = [path for path in tables if not _holds_predictions(read_labels(path, LoadContext()))]
    if not (usual := _usual_manifest(file.parent)) and len(tables) > 1:
        raise InputError(
            f"Several tables lie beside {file}: {abbreviated_list(tables)}. Name the one with the "
            "labels manifest.csv, or add --label-column none to take the folders for the classes."
        )
    return usual or next(iter(tables), None)


def _holds_predictions(table: Table) -> bool:
    """Return whether `table` holds a model's predictions, as a `confidence` column shows."""
    return bool(table.matching(["confidence"]))


def _tables_in(folder: Path, suffixes: Sequence[str] = TABLE_SUFFIXES) -> list[Path]:
    """Return the files in `folder` with one of the `suffixes`, except Excel's lock files."""
    paths = (folder / name for name in files_in(folder) if not name.startswith("~$"))
    return [path for path in paths if suffix_of(path) in suffixes]


def _stem(path: Path) -> str:
    """Return the lower-case file name up to its first dot."""
    return path.name.partition(".")[0].lower()


def has_usual_name(path: Path) -> bool:
    """Return whether the file is named `metadata` or `manifest`, with any suffix."""
    return _stem(path) in _USUAL_NAMES


def _usual_manifest(folder: Path) -> Path | None:
    """Return the table in `folder` that is named `metadata` or `manifest`, or None."""
    tables = [path for path in _tables_in(folder) if has_usual_name(path)]
    if len(tables) > 1:
        raise InputError(
            f"{folder} holds several manifests: {abbreviated_list(tables)}. Give the one you mean."
        )
    return tables[0] if tables else None


def manifests_in(root: Path, context: LoadContext) -> dict[str | None, Path]:
    """Find the manifests or annotation exports at `root`, and return their paths by split.

    The key is None for a manifest whose rows may belong to different splits. The result is empty if
    a folder has no manifest.
    """
    if not root.is_dir():
        return {None: root}
    if usual := _usual_manifest(root):
        return {None: usual}
    folders, tables = subfolders(root), _tables_in(root)
    splits = {folder: name for folder in folders if (name := split_named(folder, context))}
    inner = {usual: name for folder, name in splits.items() if (usual := _usual_manifest(folder))}
    if inner and len(inner) < len(splits):
        without_manifest = abbreviated_list(
            folder for folder in splits if not _usual_manifest(folder)
        )
        raise InputError(
            f"{abbreviated_list(inner)} lists its split, but {without_manifest} has no such file. "
            "Add a manifest to every split folder."
        )
    named = inner or {
        path: SPLIT_NAMES[_stem(path)] for path in tables if _stem(path) in SPLIT_NAMES
    }
    if "train" in named.values() or inner:
        return dict(by_split(named).items())
    # Beside class folders, a table with any other name may have nothing to do with the labels.
    alone = len(folders) < 2 and not splits
    if alone and len(tables) == 1:
        return {None: tables[0]}
    if context.options.label_column == NONE:
        return {}
    workbooks = _tables_in(root, WORKBOOK_SUFFIXES) if alone and not tables else []
    return exports_in(root, context) or ({None: workbooks[0]} if len(workbooks) == 1 else {})


def check_no_other_labels(root: Path, context: LoadContext) -> None:
    """Raise an error if the class folders in `root` may not be the labels that the user means.

    That is the case if `root` also holds annotations that cannot be read, or a table whose labels
    disagree with the folders. `--label-column none` turns the check off.
    """
    if context.options.label_column == NONE:
        return
    check_no_unread_labels(root)
    for path in _tables_in(root, TABLE_SUFFIXES + WORKBOOK_SUFFIXES):
        try:
            table = read_labels(path, scratch := LoadContext())
            label, files = (
                columns.find(table, "label_column", scratch.options),
                files_of(table, scratch),
            )
        except InputError:
            continue
        if label is None or _holds_predictions(table):
            continue
        counts: dict[Path, Counter[str]] = defaultdict(Counter)
        for file, cell in zip(files, table.column(label), strict=True):
            counts[Path(file.path).parent][cell] += 1
        if sum(max(label_counts.values()) for label_counts in counts.values()) < 0.9 * len(files):
            raise InputError(
                f"{path} gives the images other labels than their folders do. Give that file as "
                "the data; or to take the folders for the classes, add --label-column none."
            )
