"""List the images of a manifest or an annotation tool's export, with their labels and splits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.exports import read_labels
from scotopic.data.datasets.annotations.negatives import with_negatives
from scotopic.data.datasets.annotations.rows import note_left_out
from scotopic.data.datasets.dataset import LARGE, SCENE, UNCROPPED
from scotopic.data.datasets.layouts.folders import split_named
from scotopic.data.datasets.layouts.listing import Listings, Unlabelled, listing_of_files
from scotopic.data.datasets.layouts.manifest_search import has_usual_name, manifests_in
from scotopic.data.datasets.manifests import columns
from scotopic.data.datasets.manifests.boxes import box_columns
from scotopic.data.datasets.manifests.listed import paths_in, usable_rows, with_several_labels
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.limits import MANIFEST
from scotopic.data.io.walk import files_under, is_image, subfolders
from scotopic.data.names import SPLIT_NAMES, SPLITS, column_key, own_split_names, split_in, tidy
from scotopic.errors import InputError, MisfitError, some

_FEWEST_PHOTOS = 10


@dataclass(frozen=True)
class _Rows:
    """Each of these has one entry for each image."""

    files: Sequence[ImageFile]
    labels: Sequence[str]
    splits: Sequence[str]
    columns: dict[str, list[str]]


def list_manifest(path: Path, context: LoadContext) -> Listings:
    manifests = manifests_in(path, context)
    listings, unlabelled = {}, list[Unlabelled]()
    tables = {split: read_labels(manifest, context) for split, manifest in manifests.items()}
    for whole_split, listed in with_negatives(tables, context).items():
        manifest, table = manifests[whole_split], _labelled(listed, context)
        if table.form:
            context.choices.append(f"The labels are read as {table.form}.")
        if table.form and not table.rows:
            if whole_split != "test" or len(manifests) == 1:
                raise InputError(f"{manifest} is {table.form}, but labels no image. Add labels.")
            continue
        rows = _read(table, whole_split, context)
        labelled = {split for split, label in zip(rows.splits, rows.labels, strict=True) if label}
        unlabelled += _without_labels(rows, context)
        for split in (name for name in SPLITS if name in labelled):
            if split in listings:
                raise InputError(
                    f"{manifest} lists {split} images, and so does another table in {path}. "
                    "Keep each split in one table, or give --split-column none."
                )
            kept = [
                row for row, name in enumerate(rows.splits) if name == split and rows.labels[row]
            ]
            listings[split] = listing_of_files(
                [rows.files[row] for row in kept],
                [rows.labels[row] for row in kept],
                f"{manifest.resolve()} {split}",
                context,
                {
                    name: np.array([cells[row] for row in kept])
                    for name, cells in rows.columns.items()
                },
            )
    if path.is_dir() and None not in manifests:
        _note_unlisted(path, listings, context)
    for first in list(listings)[:1]:
        listings[first] = replace(listings[first], unlabelled=unlabelled)
    return listings


def _without_labels(rows: _Rows, context: LoadContext) -> list[Unlabelled]:
    bare = [
        Unlabelled(
            rows.files[row],
            rows.splits[row],
            {name: cells[row] for name, cells in rows.columns.items() if name[0] != " "},
        )
        for row, label in enumerate(rows.labels)
        if not label
    ]
    for trains, outcome in (
        (True, "so they count as unlabelled frames"),
        (False, "and are not scored"),
    ):
        if places := [one.file.origin for one in bare if (one.split == "train") == trains]:
            context.choices.append(
                f"{len(places):,} rows have no label, {outcome}: {some(places, 3)}."
            )
    return bare


def _note_unlisted(root: Path, listings: Listings, context: LoadContext) -> None:
    folders = (
        one for one in subfolders(root) if split_named(one, context) not in (None, *listings)
    )
    if unused := [folder.name for folder in folders]:
        message = f"Ignored the folders in {root} that no table lists: {some(unused)}."
        context.note("ignored", message, "Add a table for each, or remove the other tables.")


def _labelled(table: Table, context: LoadContext) -> Table:
    """An export also lists the images in which nothing was marked."""
    if not table.form:
        return table
    kept = [row for row, cells in enumerate(table.rows) if cells[1]]
    bare = {cells[0] for cells in table.rows} - {table.rows[row][0] for row in kept}
    note_left_out("images without a label", sorted(map(quoted, bare)), table.path, context)
    nameless = [one for one in table.rows if not one[1] and one[0] not in bare]
    note_left_out(
        "boxes without a label", [quoted(one[0]) for one in nameless], table.path, context
    )
    return table.only(kept)


def _read(table: Table, split: str | None, context: LoadContext) -> _Rows:
    options = context.options
    table, files = usable_rows(table, context)
    label = columns.find(table, "label_column", options)
    split_column = columns.find(table, "split_column", options)
    box, _ = box_columns(table, LoadContext(options))
    if label in box and options.label_column is None:  # This y is a coordinate.
        label = None
    labels = (
        _folder_labels(table, files, context) if label is None else columns.labels(table, label)
    )
    if several := with_several_labels(files, labels):
        first = next(iter(several.values()))
        raise table.error([row for row in several if several[row] == first], first)
    divided = split_column is not None and len(set(table.column(split_column))) > 1
    if split_column is not None and (split is None or divided):
        cells = table.column(split_column)
        told = [row for row, cell in enumerate(cells) if cell or labels[row]]
        named_splits = dict(
            zip(told, columns.splits(table.only(told), split_column, options), strict=True)
        )
        splits = [named_splits.get(row, "train") for row in range(len(files))]
    elif split is not None:
        splits = [split] * len(files)
    else:
        splits = folder_splits(table, context, labels)
    named = _named_columns(table, label, context)
    path = table.names[columns.find(table, "path_column", options) or 0]
    if box and split not in (None, "train") and path in named:  # Splits may reuse file names.
        named[path] = [f"{split}/{name}" for name in named[path]]
    photos = len({file.path for file in files})
    pairs = {*zip(labels, (file.path for file in files), strict=True)}
    homes = Counter(name for name, _ in pairs if name)
    enough = min(homes.values()) >= len(SPLITS)
    if box and photos < len(files):
        always = table.form or photos >= _FEWEST_PHOTOS  # Fewer only with --keep-together.
        if always or enough:
            context.choices.append("Crops of one image stay in one split.")
        order = {path: n for n, path in enumerate(sorted({file.path for file in files}))}
        unit = UNCROPPED if always else SCENE if enough else LARGE
        named[unit] = [str(order[file.path]) for file in files]
    return _Rows(files, labels, splits, named)


def _named_columns(table: Table, label: int | None, context: LoadContext) -> dict[str, list[str]]:
    keys = [column_key(name) for name in table.names]
    counts, kept = Counter(keys), {}
    for index, (name, key) in enumerate(zip(table.names, keys, strict=True)):
        special = key in ("severity", "group")
        if special and counts[key] > 1:
            raise InputError(
                f"{table.path} has {counts[key]} columns named {key}. Rename all but one."
            )
        # A column that is the label is not also the severity, whatever it is called.
        if not key or counts[key] > 1 or (special and index == label):
            continue
        cells = columns.values(table, index)
        lengths = list(map(len, cells))
        # An array pads every cell to the longest, at four bytes a character.
        if 4 * (max(lengths) * len(cells) - sum(lengths)) > MANIFEST.value:
            message = f"Ignored the column {name}, with a cell of {max(lengths):,} characters."
            context.note("ignored", message, f"To use it, shorten it or raise {MANIFEST.variable}.")
        else:
            kept[name] = cells
    return kept


def _folder_labels(table: Table, files: Sequence[ImageFile], context: LoadContext) -> list[str]:
    """Beside class folders, `metadata.csv` may hold only what else is known of the images."""
    folders = [Path(file.path).parent for file in files]
    labels = [tidy(folder.name) for folder in folders]
    unfit = table.path.parent in folders or {name.lower() for name in labels} & {*SPLIT_NAMES}
    if not has_usual_name(table.path) or len(set(labels)) < 2 or unfit:
        raise columns.missing(table, "label_column")
    context.choices.append(
        f"{table.path.name} has no label column, so each image's folder is its class; "
        "--label-column names one."
    )
    present = sum(map(is_image, files_under(table.path.parent, lambda _: None)))
    if (unlisted := present - len({file.path for file in files})) > 0:
        message = f"Ignored {unlisted:,} images that {table.path.name} does not list."
        context.note("ignored", message, "Add their rows, or move it away to use them all.")
    return labels


def folder_splits(table: Table, context: LoadContext, labels: Sequence[str] = ()) -> list[str]:
    """Find each row's split from its folders, for a table that has no split column."""
    paths = [name.replace("\\", "/").lower().split("/")[:-1] for name in paths_in(table, context)]
    # The folders that all lie under tell no split from another.
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))))
    own = own_split_names(context.options)
    named = cache(own.get if own else split_in)
    found = [next(filter(None, map(named, parts[shared:])), "") for parts in paths]
    if context.options.split_column is not None or len(set(found) - {""}) < 2:
        if own and context.options.split_column is None:
            message = f"{table.path} has no split column, nor paths under {some(own)}."
            raise MisfitError(f"{message} Give --split-column.", "--split-names")
        if context.options.split_column is None and _is_held_out(found, labels):
            context.choices.append(
                "The images under the split's folder are held out, and the others are for "
                "training; --split-column none stops that."
            )
            return [split or "train" for split in found]
        return ["train"] * len(paths)
    if odd := [row for row, split in enumerate(found) if not split]:
        raise table.error(
            odd,
            "the path lies in no split's folder, although the others do. Move the file, add a "
            "split column, or give --split-column none.",
        )
    context.choices.append("Each image's folder gives its split; --split-column none stops that.")
    return found


def _is_held_out(splits: Sequence[str], labels: Sequence[str]) -> bool:
    """Tell whether the only folder with a split's name is a held-out split.

    A folder such as `valid` beside `invalid` is a class, since no other folder has its label.
    """
    if not {*splits} - {"", "train"} or EARLIER_RULES.get():
        return False
    pairs = {(bool(split), label) for split, label in zip(splits, labels, strict=False) if label}
    inside = {label for held, label in pairs if held}
    return len(inside) != 1 or (False, inside.pop()) in pairs
