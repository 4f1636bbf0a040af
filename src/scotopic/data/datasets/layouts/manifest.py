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
from scotopic.data.datasets.dataset import DIVISIBLE_SET, SCENE, SOURCE_FILE
from scotopic.data.datasets.layouts.folders import is_given_as_unlabelled, split_named
from scotopic.data.datasets.layouts.listing import Listings, Unlabelled, listing_of_files
from scotopic.data.datasets.layouts.manifest_search import has_usual_name, manifests_in
from scotopic.data.datasets.manifests import columns
from scotopic.data.datasets.manifests.boxes import box_columns
from scotopic.data.datasets.manifests.listed import paths_in, usable_rows, with_several_labels
from scotopic.data.datasets.manifests.split_folders import with_split_folders
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.limits import MANIFEST
from scotopic.data.io.walk import files_under, is_image, subfolders
from scotopic.data.names import (
    SPLIT_NAMES,
    SPLITS,
    column_key,
    custom_split_names,
    normalize_unicode,
    split_named_in,
)
from scotopic.errors import InputError, OptionMismatchError, abbreviated_list

# With at least this many source images, the crops of each image always stay in one split.
_FEWEST_PHOTOS = 10


@dataclass(frozen=True)
class _Rows:
    """The parsed columns of a manifest, each with one entry for each image or crop."""

    files: Sequence[ImageFile]
    labels: Sequence[str]
    splits: Sequence[str]
    columns: dict[str, list[str]]


def list_manifest(path: Path, context: LoadContext) -> Listings:
    """List the splits of the manifest or annotation export at `path`, a file or a folder."""
    manifests = manifests_in(path, context)
    listings, unlabelled = {}, list[Unlabelled]()
    tables = {split: read_labels(manifest, context) for split, manifest in manifests.items()}
    for whole_split, listed in with_negatives(tables, context).items():
        manifest, table = manifests[whole_split], _drop_unlabelled(listed, context)
        if table.export_format:
            context.choices.append(f"The labels are read as {table.export_format}.")
        if table.export_format and not table.rows:
            if whole_split != "test" or len(manifests) == 1:
                raise InputError(
                    f"{manifest} is {table.export_format}, but labels no image. Add labels."
                )
            continue
        rows = _parse_rows(table, whole_split, context)
        labelled = {split for split, label in zip(rows.splits, rows.labels, strict=True) if label}
        unlabelled += _unlabelled_images(rows, context)
        for split in (name for name in SPLITS if name in labelled):
            if split in listings:
                raise InputError(
                    f"{manifest} lists {split} images, and so does another table in {path}. "
                    "Keep each split in one table, or give --split-column none."
                )
            kept = [
                row for row, name in enumerate(rows.splits) if name == split and rows.labels[row]
            ]
            files = [rows.files[row] for row in kept]
            metadata = {
                name: np.array([cells[row] for row in kept]) for name, cells in rows.columns.items()
            }
            listings[split] = listing_of_files(
                files,
                [rows.labels[row] for row in kept],
                f"{manifest.resolve()} {split}",
                context,
                with_split_folders(metadata, files, split),
            )
    if path.is_dir() and None not in manifests:
        _note_unlisted(path, listings, context)
    for first in list(listings)[:1]:
        listings[first] = replace(listings[first], unlabelled=unlabelled)
    return listings


def _unlabelled_images(rows: _Rows, context: LoadContext) -> list[Unlabelled]:
    """Return the rows that have no label, and tell the user what becomes of them."""
    unlabelled = [
        Unlabelled(
            rows.files[row],
            rows.splits[row],
            {name: cells[row] for name, cells in rows.columns.items() if name[0] != " "},
        )
        for row, label in enumerate(rows.labels)
        if not label
    ]
    for in_training, outcome in (
        (True, "so they count as unlabelled frames"),
        (False, "and are not scored"),
    ):
        if origins := [
            image.file.origin for image in unlabelled if (image.split == "train") == in_training
        ]:
            context.choices.append(
                f"{len(origins):,} rows have no label, {outcome}: {abbreviated_list(origins, 3)}."
            )
    return unlabelled


def _note_unlisted(root: Path, listings: Listings, context: LoadContext) -> None:
    """Warn about split folders in `root` for which no split was listed."""
    folders = (
        folder
        for folder in subfolders(root)
        if split_named(folder, context) not in (None, *listings)
    )
    if unused := [folder.name for folder in folders if not is_given_as_unlabelled(folder, context)]:
        message = f"Ignored the folders in {root} that no table lists: {abbreviated_list(unused)}."
        context.note("ignored", message, "Add a table for each, or remove the other tables.")


def _drop_unlabelled(table: Table, context: LoadContext) -> Table:
    """Drop the rows without a label from an annotation export, and report them.

    An export also lists the images in which nothing was marked. A plain manifest is returned
    unchanged.
    """
    if not table.export_format:
        return table
    kept = [row for row, cells in enumerate(table.rows) if cells[1]]
    unlabelled_images = {cells[0] for cells in table.rows} - {table.rows[row][0] for row in kept}
    note_left_out(
        "images without a label", sorted(map(quoted, unlabelled_images)), table.path, context
    )
    unlabelled_boxes = [
        cells for cells in table.rows if not cells[1] and cells[0] not in unlabelled_images
    ]
    note_left_out(
        "boxes without a label",
        [quoted(cells[0]) for cells in unlabelled_boxes],
        table.path,
        context,
    )
    return table.only(kept)


def _parse_rows(table: Table, split: str | None, context: LoadContext) -> _Rows:
    """Parse `table` into the file, label, split and metadata of each usable row.

    `split` is the split that the whole table stands for, or None if the rows must say.
    """
    options = context.options
    table, files = usable_rows(table, context)
    label = columns.find(table, "label_column", options)
    split_column = columns.find(table, "split_column", options)
    box, _ = box_columns(table, LoadContext(options))
    # A column named y is a box coordinate here, not the label.
    if label in box and options.label_column is None:
        label = None
    labels = (
        _folder_labels(table, files, context) if label is None else columns.labels(table, label)
    )
    if conflicts := with_several_labels(files, labels):
        first = next(iter(conflicts.values()))
        raise table.error([row for row in conflicts if conflicts[row] == first], first)
    has_several_splits = split_column is not None and len(set(table.column(split_column))) > 1
    if split_column is not None and (split is None or has_several_splits):
        cells = table.column(split_column)
        filled_rows = [row for row, cell in enumerate(cells) if cell or labels[row]]
        named_splits = dict(
            zip(
                filled_rows,
                columns.splits(table.only(filled_rows), split_column, options),
                strict=True,
            )
        )
        splits = [named_splits.get(row, "train") for row in range(len(files))]
    elif split is not None:
        splits = [split] * len(files)
    else:
        splits = folder_splits(table, context, labels)
    metadata = _metadata_columns(table, label, context)
    path = table.names[columns.find(table, "path_column", options) or 0]
    if box and split not in (None, "train") and path in metadata:  # Splits may reuse file names.
        metadata[path] = [f"{split}/{name}" for name in metadata[path]]
    photos = len({file.path for file in files})
    pairs = {*zip(labels, (file.path for file in files), strict=True)}
    photos_per_class = Counter(name for name, _ in pairs if name)
    enough = min(photos_per_class.values()) >= len(SPLITS)
    if box and photos < len(files):
        # With fewer images, crops stay together only with --keep-together.
        always = table.export_format or photos >= _FEWEST_PHOTOS
        if always or enough:
            context.choices.append("Crops of one image stay in one split.")
        order = {path: n for n, path in enumerate(sorted({file.path for file in files}))}
        unit = SOURCE_FILE if always else SCENE if enough else DIVISIBLE_SET
        metadata[unit] = [str(order[file.path]) for file in files]
    return _Rows(files, labels, splits, metadata)


def _metadata_columns(
    table: Table, label: int | None, context: LoadContext
) -> dict[str, list[str]]:
    """Return the metadata columns of `table` by name. `label` is the label column's index.

    Columns without a name, with a repeated name or with an extremely long cell are left out.
    """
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
            message = (
                f"Ignored the column {name}, because a cell of {max(lengths):,} characters would "
                "make it take too much memory."
            )
            context.note("ignored", message, f"To use it, shorten it or raise {MANIFEST.variable}.")
        else:
            kept[name] = cells
    return kept


def _folder_labels(table: Table, files: Sequence[ImageFile], context: LoadContext) -> list[str]:
    """Return the name of each file's folder as its label, for a table without a label column.

    This is only allowed for a table named `metadata` or `manifest` whose files lie in at least two
    class folders. In any other case, the missing label column is an error.
    """
    folders = [Path(file.path).parent for file in files]
    labels = [normalize_unicode(folder.name) for folder in folders]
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
        context.note(
            "ignored",
            message,
            "Add rows for them, or move the table out of the folder to use all images.",
        )
    return labels


def folder_splits(table: Table, context: LoadContext, labels: Sequence[str] = ()) -> list[str]:
    """Infer each row's split from the folders in its path, for a table without a split column.

    All rows are `train` if the folders do not indicate splits. The rows' `labels` help to
    distinguish a split folder from a class folder with a similar name.
    """
    paths = [name.replace("\\", "/").lower().split("/")[:-1] for name in paths_in(table, context)]
    # Leading folders that all paths share cannot distinguish the splits.
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))))
    custom_names = custom_split_names(context.options)
    split_of_folder = cache(custom_names.get if custom_names else split_named_in)
    splits = [next(filter(None, map(split_of_folder, parts[shared:])), "") for parts in paths]
    if context.options.split_column is not None or len(set(splits) - {""}) < 2:
        if custom_names and context.options.split_column is None:
            listed = abbreviated_list(custom_names)
            message = f"{table.path} has no split column, nor paths under {listed}."
            raise OptionMismatchError(f"{message} Give --split-column.", "--split-names")
        if context.options.split_column is None and _is_held_out(splits, labels):
            context.choices.append(
                "The images under the split's folder are held out, and the others are for "
                "training; --split-column none stops that."
            )
            return [split or "train" for split in splits]
        return ["train"] * len(paths)
    if without_split := [row for row, split in enumerate(splits) if not split]:
        raise table.error(
            without_split,
            "the path lies in no split's folder, although the others do. Move the file, add a "
            "split column, or give --split-column none.",
        )
    context.choices.append("Each image's folder gives its split; --split-column none stops that.")
    return splits


def _is_held_out(splits: Sequence[str], labels: Sequence[str]) -> bool:
    """Return whether the only folder that is named like a split really is a held-out split.

    A folder such as `valid` beside `invalid` is a class instead, since its images have a single
    label that no other folder has. `splits` gives the split that each row's path names, or "", and
    `labels` gives each row's label.
    """
    if not {*splits} - {"", "train"} or EARLIER_RULES.get():
        return False
    pairs = {(bool(split), label) for split, label in zip(splits, labels, strict=False) if label}
    inside = {label for held, label in pairs if held}
    return len(inside) != 1 or (False, inside.pop()) in pairs
