"""From what the user passed as data to decoded pairs, split by split."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext, inheriting
from scotopic.data.datasets.dataset import SCENE
from scotopic.data.datasets.layouts import Data, check_no_manifest_options, path_of
from scotopic.data.datasets.manifests.files import OTHER_SUFFIXES, TABLE_SUFFIXES, suffix_of
from scotopic.data.datasets.sources import all_of, skip_or_refuse
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.stacks import Stack, open_stacks
from scotopic.data.io.walk import has_image_suffix, is_folder
from scotopic.data.names import SPLITS
from scotopic.data.pixels.arrays import describe_shape
from scotopic.errors import InputError, some
from scotopic.options.checks import Options
from scotopic.runs.models import STORED_DATA_OPTIONS
from scotopic.tasks.restore.data.folders import holds_pairs, list_folders, why_paired
from scotopic.tasks.restore.data.listing import PairListing, PairListings, Picture, list_objects
from scotopic.tasks.restore.data.manifest import list_manifest
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.planes import UnreadableError, decoded

FEWEST = 3  # Units, for three splits.

# By a listing's row and the image's number in that file: the input, and the target if there is one.
Opened = dict[tuple[int, int], list[Stack]]


def looks_paired(data: Data, context: LoadContext) -> str:
    """The reason, which is empty for other data."""
    if (path := path_of(data)) is None:
        return ""
    if not is_folder(path) and has_image_suffix(path.name) and path.suffix.lower() != ".npy":
        return "The data is one image file" * path.exists()
    return why_paired(path, context)


def check_apart(data: Data, out: str | os.PathLike[str]) -> None:
    """Refuse output among the images, where the next reading would take its pictures for data."""
    path, inner = path_of(data), Path(out).expanduser().resolve()
    if path and path.is_dir() and inner.is_relative_to(path.resolve()) and not _manifest_at(path):
        raise InputError(f"{out} lies inside the data, {path}. Choose an --out beside the data.")


def list_pairs(data: Data, context: LoadContext) -> tuple[str, PairListings]:
    """The layout's name, and the splits as found."""
    path = path_of(data)
    if path is not None and not path.exists():
        raise InputError(f"{path} does not exist. Give a folder, or a manifest.")
    if path is not None and (table := _manifest_at(path)):
        layout, found = "a manifest", list_manifest(table, context)
        unpaired = any(listing.targets is None for listing in found.values())
        if unpaired and not context.options.target_column and holds_pairs(path, context):
            raise InputError(
                f"{path} has folders of pairs, but its {table.name} lists no targets. "
                "Add a column named target, or rename that file to have the folders read."
            )
    elif path is not None and not is_folder(path):
        if not has_image_suffix(path.name):
            raise InputError(
                f"{path} is no data to restore. Give an image file, a folder of images, a folder "
                "with input/ and target/, or a manifest."
            )
        layout = "one file"
        check_no_manifest_options(layout, context, folders=False)
        found = {"train": PairListing([ImageFile(str(path))], None, str(path.resolve()))}
    else:
        layout = "arrays" if path is None else "folders"
        check_no_manifest_options(layout, context, folders=path is not None)
        found = list_objects(data, context) if path is None else list_folders(path, context)
    if len({listing.targets is None for listing in found.values()}) > 1:
        raise InputError("Some splits have targets, and others have none. Give them all targets.")
    return layout, {name: found[name] for name in SPLITS if name in found}


def _manifest_at(path: Path) -> Path | None:
    tables = [path] if path.is_file() else [*path.glob("manifest.*"), *path.glob("metadata.*")]
    tables = [one for one in tables if suffix_of(one) in TABLE_SUFFIXES + OTHER_SUFFIXES]
    if len(tables) > 1:
        raise InputError(f"{path} holds several manifests: {some(tables)}. Give the one you mean.")
    return tables[0] if tables else None


def read_pairs(
    listings: PairListings, context: LoadContext, channels: int | None = None
) -> dict[str, Pairs]:
    """Every pair that cannot be used is named in one error. By default, most decide `channels`."""
    splits, reasons = usable_pairs(listings, context, channels)
    if empty := [name for name in listings if name not in splits]:
        raise InputError(f"No {empty[0]} image can be used.\n{all_of(reasons)}")
    skip_or_refuse(reasons, len(reasons), context)
    return splits


def usable_pairs(
    listings: PairListings, context: LoadContext, channels: int | None = None
) -> tuple[dict[str, Pairs], dict[str, str]]:
    """The splits that have any; and by its input's name, why each other pair cannot be used."""
    reasons: dict[str, str] = {}
    opened = {name: _opened(listing, reasons, context) for name, listing in listings.items()}
    counts = Counter(pair[0].plane_shape[0] for one in opened.values() for pair in one.values())
    channels = channels or next((count for count, _ in counts.most_common(1)), 1)
    splits = {}
    for name, stacks in opened.items():
        for row, (first, *_) in list(stacks.items()):
            if first.plane_shape[0] != channels:
                found = describe_shape(first.plane_shape)
                reasons[first.name] = f"{first.name} has {found}, not {channels}. Convert it."
                del stacks[row]
        while stacks and name not in splits:
            try:
                splits[name] = _pairs(listings[name], stacks, context)
            except UnreadableError as error:
                rows = list(stacks)
                reasons |= {stacks.pop(rows[n])[0].name: why for n, why in error.reasons.items()}
    return splits, reasons


def _opened(listing: PairListing, reasons: dict[str, str], context: LoadContext) -> Opened:
    def stacks_of(one: Picture) -> list[Stack]:
        if isinstance(one, Stack):
            return [one]
        options, on_unread = context.options, partial(reasons.__setitem__, f"part of {one.path}")
        return open_stacks(
            one,
            options.axes,
            override=context.overrides_axes,
            dataset=options.hdf5_dataset,
            on_unread=on_unread,
        )

    found = {}
    for row, pictures in enumerate(
        zip(*filter(None, (listing.inputs, listing.targets)), strict=True)
    ):
        names = [one.path if isinstance(one, ImageFile) else one.name for one in pictures]
        try:
            sides = list(map(stacks_of, pictures))
        except InputError as error:
            reasons[names[0]] = str(error)
            continue
        if len(sides[0]) != len(sides[-1]):
            counts = f"{len(sides[0])} and {len(sides[-1])}"
            reasons[names[0]] = f"{' and '.join(names)} hold {counts} images. A pair must match."
            continue
        for number, stacks in enumerate(zip(*sides, strict=True)):
            if len({(len(stack), stack.plane_shape) for stack in stacks}) > 1:
                sizes = ", and ".join(f"{one.name} has {_size(one)}" for one in stacks)
                reasons[stacks[0].name] = f"{sizes}. A pair must match pixel for pixel."
            else:
                found[row, number] = list(stacks)
    return found


def _size(stack: Stack) -> str:
    return f"{len(stack)} planes of " * (len(stack) > 1) + describe_shape(stack.plane_shape)


def _pairs(listing: PairListing, stacks: Opened, context: LoadContext) -> Pairs:
    """In the order of their pixels' digests, so that no name or layout changes a run."""
    sides = [
        decoded(side, f"{listing.source} side {index}", context, allow_nan=listing.targets is None)
        for index, side in enumerate(zip(*stacks.values(), strict=True))
    ]
    rows = np.array([row for row, _ in stacks])[sides[0].owners]
    columns = {name: values[rows] for name, values in listing.columns.items()}
    if (scenes := scenes_of(sides[0].owners, [side.facts for side in sides])) is not None:
        columns[SCENE] = scenes
    order = sides[0].facts["digest"].argsort(kind="stable")
    whole = Pairs(sides[0], sides[-1], order, {})
    return replace(whole, columns={name: values[order] for name, values in columns.items()})


def scenes_of(files: NDArray[np.intp], sides: Sequence[NDArray[Any]]) -> NDArray[np.str_] | None:
    """A name [N] for each pair's scene, made of its pixels alone; None if each has its own.

    `files` [N] number the pairs' stacks, and `sides` are the facts [N] of inputs and targets. A
    scene is a stack, with all that shares a frame with it; or if too few would remain, the stack.
    """
    units = _joined(files, sides)
    if len(np.unique(units)) < FEWEST:
        units = files
    if len(np.unique(units)) == len(units):
        return None
    sums = np.zeros(units.max() + 1, np.uint64)
    np.add.at(sums, units, sides[0]["digest"])
    return sums[units].astype(str)


def _joined(files: NDArray[np.intp], sides: Sequence[NDArray[Any]]) -> NDArray[np.intp]:
    """Blank frames join nothing: many stacks begin with one."""
    facts, owners = np.concatenate(sides), np.tile(files, len(sides))
    shown = facts["low"] < facts["peak"]
    _, firsts, frames = np.unique(facts["digest"][shown], return_index=True, return_inverse=True)
    links = owners[shown], owners[shown][firsts][frames]
    if (links[0] == links[1]).all():
        return files
    from scipy.sparse import coo_array, csgraph  # They take a moment to import.

    graph = coo_array((np.ones(len(frames)), links), shape=(files.max() + 1,) * 2)
    components: NDArray[np.intp] = csgraph.connected_components(graph, directed=False)[1]
    return components[files]


def pairs_like(data: Data, given: Options, of_the_run: Options) -> tuple[PairListings, LoadContext]:
    """List the data as the run listed its own, less the options that name what it lacks."""
    inherited = {
        k: v
        for k, v in of_the_run.items()
        if k in STORED_DATA_OPTIONS and k not in ("white_level", "group")
    }
    return inheriting(inherited, given, lambda context: (list_pairs(data, context)[1], context))
