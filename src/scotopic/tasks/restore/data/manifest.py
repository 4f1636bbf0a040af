"""List restoration data from a manifest: a table with a column of inputs and perhaps of targets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.manifest import folder_splits
from scotopic.data.datasets.manifests import columns
from scotopic.data.datasets.manifests.files import read_table
from scotopic.data.datasets.manifests.listed import files_of
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.io.walk import has_image_suffix
from scotopic.data.names import SPLITS, column_key
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.data import NONE
from scotopic.tasks.restore.data.listing import PairListing, PairListings

_INPUTS = ("input", "inputs", "inputpath", "inputfile", "noisy", "noisypath", "source")
_TARGETS = (
    *("target", "targets", "targetpath", "targetfile"),
    *("clean", "cleanpath", "gt", "groundtruth", "reference"),
)


def list_manifest(path: Path, context: LoadContext) -> PairListings:
    """Read the manifest at `path`, and return the inputs, targets and columns of each split."""
    table = read_table(path, partial(_header_score, context), context)
    inputs = _with_path_column(table, _input_column(table, context), context)
    files, target = files_of(table, inputs), _target_column(table, context)
    targets = None if target is None else files_of(table, _with_path_column(table, target, context))
    split = columns.find(table, "split_column", context.options)
    splits = (
        folder_splits(table, inputs)
        if split is None
        else columns.splits(table, split, context.options)
    )
    keys = [column_key(name) for name in table.names]
    others = {
        table.names[index]: np.array(columns.values(table, index))
        for index, key in enumerate(keys)
        if key and keys.count(key) == 1
    }
    rows = {name: np.flatnonzero(np.array(splits) == name) for name in SPLITS if name in splits}
    return {
        name: PairListing(
            [files[row] for row in kept],
            targets and [targets[row] for row in kept],
            f"{path.resolve()} {name}",
            {column: cells[kept] for column, cells in others.items()},
        )
        for name, kept in rows.items()
    }


def _header_score(context: LoadContext, cells: Sequence[str]) -> int:
    """Rate a row from 0 to 2 as a header: one point each for naming inputs and targets."""
    keys, options = set(map(column_key, cells)), context.options
    path = columns.header_score(cells, replace(options, label_column="\0none of them"))
    targets = [column_key(options.target_column)] if options.target_column else _TARGETS
    return bool(path or keys & {*_INPUTS}) + bool(keys & {*targets})


def _with_path_column(table: Table, index: int, context: LoadContext) -> LoadContext:
    """Return a copy of `context` in which the column `index` is the one that holds the paths."""
    return replace(context, options=replace(context.options, path_column=table.names[index]))


def _file_column(table: Table, names: Sequence[str], option: str) -> int | None:
    """Return the index of the column that has one of `names` and lists image files, or None.

    If there are several, raise an `InputError` that tells the user to choose with the flag
    `option`.
    """
    matches = [
        index for index in table.matching(names) if any(map(has_image_suffix, table.column(index)))
    ]
    if len(matches) > 1:
        listed = abbreviated_list(table.names[index] for index in matches)
        raise InputError(f"{table.path} has the columns {listed}. Choose one with {option}.")
    return matches[0] if matches else None


def _input_column(table: Table, context: LoadContext) -> int:
    """Return the index of the column of input files, or raise an `InputError` if there is none."""
    index = None if context.options.path_column else _file_column(table, _INPUTS, "--path-column")
    if index is None:
        index = columns.find(table, "path_column", context.options)
    if index is None:
        raise InputError(
            f"{table.path} has no column of inputs among its headers: "
            f"{abbreviated_list(table.names, 12)}. Name it with --path-column, or add a first row "
            "such as input,target."
        )
    return index


def _target_column(table: Table, context: LoadContext) -> int | None:
    """Return the index of the column of target files, or None if the images have no targets.

    Overlooking that column would silently train without targets. So an `InputError` is raised if
    any unrecognised column might hold them.
    """
    if given := context.options.target_column:
        return None if given == NONE else table.named(given, "--target-column")
    if (index := _file_column(table, _TARGETS, "--target-column")) is not None:
        return index
    input_index = _input_column(table, context)
    for index, name in enumerate(table.names):
        cells = table.column(index)
        if index != input_index and (
            any(map(has_image_suffix, cells)) or column_key(name) in _TARGETS
        ):
            raise InputError(
                f"The column {name!r} of {table.path} may hold the targets. If it does, name it "
                "with --target-column. If the images have no targets, give --target-column none."
            )
    return None
