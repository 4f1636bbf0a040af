"""Turn the data that the user passed into decoded pairs of inputs and targets, split by split."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext, read_with_inherited_options
from scotopic.data.datasets.dataset import SCENE
from scotopic.data.datasets.layouts import Data, check_no_manifest_options, path_of
from scotopic.data.datasets.manifests.files import OTHER_SUFFIXES, TABLE_SUFFIXES, suffix_of
from scotopic.data.datasets.sources import format_failures, skip_or_refuse
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.stacks import Stack, open_stacks
from scotopic.data.io.walk import has_image_suffix, is_folder
from scotopic.data.names import SPLITS
from scotopic.data.pixels.arrays import describe_shape
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.checks import Options
from scotopic.runs.models import STORED_DATA_OPTIONS
from scotopic.tasks.restore.data.folders import holds_pairs, list_folders, why_paired
from scotopic.tasks.restore.data.listing import PairListing, PairListings, Picture, list_objects
from scotopic.tasks.restore.data.manifest import list_manifest
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.planes import UnreadableError, decode_planes

FEWEST_TO_SPLIT = 3  # The fewest images or scenes from which three splits can be made.

# The opened input stack, and the target stack if there is one. The key is the file's index in the
# listing and the image's index within that file.
Opened = dict[tuple[int, int], list[Stack]]


def looks_paired(data: Data, context: LoadContext) -> str:
    """Return a sentence on why `data` looks like restoration data, or "" if it does not."""
    if (path := path_of(data)) is None:
        return ""
    if not is_folder(path) and has_image_suffix(path.name) and path.suffix.lower() != ".npy":
        return "The data is one image file" if path.exists() else ""
    return why_paired(path, context)


def check_apart(data: Data, out: str | os.PathLike[str]) -> None:
    """Raise an `InputError` if the output folder `out` lies inside the data folder.

    The pictures written there would be read as data the next time. A folder with a manifest is
    exempt, because only the listed files are read.
    """
    path, inner = path_of(data), Path(out).expanduser().resolve()
    if path and path.is_dir() and inner.is_relative_to(path.resolve()) and not _manifest_at(path):
        raise InputError(f"{out} lies inside the data, {path}. Choose an --out beside the data.")


def list_pairs(data: Data, context: LoadContext) -> tuple[str, PairListings]:
    """List the inputs and targets in `data` without decoding them.

    Return the name of the layout, such as "folders", and a listing for each split that the data
    has.
    """
    path = path_of(data)
    if path is not None and not path.exists():
        raise InputError(f"{path} does not exist. Give a folder, or a manifest.")
    if path is not None and (table := _manifest_at(path)):
        layout, listings = "a manifest", list_manifest(table, context)
        unpaired = any(listing.targets is None for listing in listings.values())
        if unpaired and not context.options.target_column and holds_pairs(path, context):
            raise InputError(
                f"{path} has folders of pairs, but its {table.name} lists no targets. "
                "Add a column named target, or rename that file to have the folders read."
            )
    elif path is not None and not is_folder(path):
        if not has_image_suffix(path.name):
            raise InputError(
                f"{path} cannot be read as images to restore. Give an image file, a folder of "
                "images, a folder with input/ and target/, or a manifest."
            )
        layout = "one file"
        check_no_manifest_options(layout, context, folders=False)
        listings = {"train": PairListing([ImageFile(str(path))], None, str(path.resolve()))}
    else:
        layout = "arrays" if path is None else "folders"
        check_no_manifest_options(layout, context, folders=path is not None)
        listings = list_objects(data, context) if path is None else list_folders(path, context)
    if len({listing.targets is None for listing in listings.values()}) > 1:
        raise InputError("Some splits have targets, and others have none. Give them all targets.")
    return layout, {name: listings[name] for name in SPLITS if name in listings}


def _manifest_at(path: Path) -> Path | None:
    """Return the manifest that `path` is or contains, or None if there is none."""
    tables = [path] if path.is_file() else [*path.glob("manifest.*"), *path.glob("metadata.*")]
    tables = [table for table in tables if suffix_of(table) in TABLE_SUFFIXES + OTHER_SUFFIXES]
    if len(tables) > 1:
        raise InputError(
            f"{path} holds several manifests: {abbreviated_list(tables)}. Give the one you mean."
        )
    return tables[0] if tables else None


def read_pairs(
    listings: PairListings, context: LoadContext, channels: int | None = None
) -> dict[str, Pairs]:
    """Decode the listed images, and return the pairs of each split.

    One `InputError` names all pairs that cannot be used, unless `--skip-unreadable` leaves them
    out. Every image must have `channels` channels, which by default is the most common count.
    """
    splits, reasons = usable_pairs(listings, context, channels)
    if empty := [name for name in listings if name not in splits]:
        raise InputError(f"No {empty[0]} image can be used.\n{format_failures(reasons)}")
    skip_or_refuse(reasons, len(reasons), context)
    return splits


def usable_pairs(
    listings: PairListings, context: LoadContext, channels: int | None = None
) -> tuple[dict[str, Pairs], dict[str, str]]:
    """Decode the listed images, leaving out the pairs that cannot be used.

    Return the splits that have any usable pair, and the reason for each pair that was left out,
    keyed by its input's name. `channels` is as in `read_pairs`.
    """
    reasons: dict[str, str] = {}
    opened = {name: _open_pairs(listing, reasons, context) for name, listing in listings.items()}
    counts = Counter(pair[0].plane_shape[0] for split in opened.values() for pair in split.values())
    channels = channels or next((count for count, _ in counts.most_common(1)), 1)
    splits = {}
    for name, stacks in opened.items():
        for row, (first, *_) in list(stacks.items()):
            if first.plane_shape[0] != channels:
                description = describe_shape(first.plane_shape)
                reasons[first.name] = f"{first.name} has {description}, not {channels}. Convert it."
                del stacks[row]
        while stacks and name not in splits:
            try:
                splits[name] = _decode_pairs(listings[name], stacks, context)
            except UnreadableError as error:
                rows = list(stacks)
                reasons |= {stacks.pop(rows[n])[0].name: why for n, why in error.reasons.items()}
    return splits, reasons


def _open_pairs(listing: PairListing, reasons: dict[str, str], context: LoadContext) -> Opened:
    """Open the listed files as stacks, without decoding their pixels.

    A pair that cannot be opened, or whose input and target differ in shape, is left out, and the
    cause is added to `reasons`.
    """

    def stacks_of(picture: Picture) -> list[Stack]:
        if isinstance(picture, Stack):
            return [picture]
        options, on_unread = (
            context.options,
            partial(reasons.__setitem__, f"part of {picture.path}"),
        )
        return open_stacks(
            picture,
            options.axes,
            override=context.overrides_axes,
            dataset=options.hdf5_dataset,
            on_unread=on_unread,
        )

    opened = {}
    for row, pictures in enumerate(
        zip(*filter(None, (listing.inputs, listing.targets)), strict=True)
    ):
        names = [
            picture.path if isinstance(picture, ImageFile) else picture.name for picture in pictures
        ]
        try:
            sides = list(map(stacks_of, pictures))
        except InputError as error:
            reasons[names[0]] = str(error)
            continue
        if len(sides[0]) != len(sides[-1]):
            counts = f"{len(sides[0])} and {len(sides[-1])}"
            reasons[names[0]] = (
                f"{' and '.join(names)} hold {counts} images. An input file and its target must "
                "hold the same number."
            )
            continue
        for number, stacks in enumerate(zip(*sides, strict=True)):
            if len({(len(stack), stack.plane_shape) for stack in stacks}) > 1:
                sizes = ", and ".join(
                    f"{stack.name} has {_describe_size(stack)}" for stack in stacks
                )
                reasons[stacks[0].name] = f"{sizes}. A pair must match pixel for pixel."
            else:
                opened[row, number] = list(stacks)
    return opened


def _describe_size(stack: Stack) -> str:
    """Describe the number and the shape of a stack's planes in words."""
    shape = describe_shape(stack.plane_shape)
    return f"{len(stack)} planes of {shape}" if len(stack) > 1 else shape


def _decode_pairs(listing: PairListing, stacks: Opened, context: LoadContext) -> Pairs:
    """Decode one split's `stacks` into `Pairs`, with their metadata columns and scenes.

    The pairs are sorted by a hash of their pixels, so that a run does not depend on the files'
    names or layout.
    """
    sides = [
        decode_planes(
            side, f"{listing.source} side {index}", context, allow_nan=listing.targets is None
        )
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
    """Label the pairs that belong to one scene, so that they can be kept in one split.

    A scene is a stack together with all stacks that share a frame with it. If that would leave too
    few scenes, each stack is its own. The labels are computed from the pixels alone.

    `files` [N] holds the index of each pair's stack, and `sides` holds the `Planes.facts` [N] of
    the inputs and of the targets. Return a label [N] for each pair, or None if every pair is a
    scene of its own.
    """
    units = _linked_stacks(files, sides)
    if len(np.unique(units)) < FEWEST_TO_SPLIT:
        units = files
    if len(np.unique(units)) == len(units):
        return None
    sums = np.zeros(units.max() + 1, np.uint64)
    np.add.at(sums, units, sides[0]["digest"])
    return sums[units].astype(str)


def _linked_stacks(files: NDArray[np.intp], sides: Sequence[NDArray[Any]]) -> NDArray[np.intp]:
    """Return a component number [N] for each pair, linking stacks that have an identical frame.

    Blank frames link nothing, because many stacks begin with one.
    """
    facts, owners = np.concatenate(sides), np.tile(files, len(sides))
    has_content = facts["low"] < facts["peak"]
    _, firsts, frames = np.unique(
        facts["digest"][has_content], return_index=True, return_inverse=True
    )
    links = owners[has_content], owners[has_content][firsts][frames]
    if (links[0] == links[1]).all():
        return files
    from scipy.sparse import coo_array, csgraph  # Imported late, because that is slow.

    graph = coo_array((np.ones(len(frames)), links), shape=(files.max() + 1,) * 2)
    components: NDArray[np.intp] = csgraph.connected_components(graph, directed=False)[1]
    return components[files]


def list_like_run(
    data: Data, given: Options, run_options: Options
) -> tuple[PairListings, LoadContext]:
    """List `data` with the data options of an earlier run, and return it with the load context.

    The `given` options take precedence over `run_options`. A run's option is dropped if it does not
    fit this data, for example if it names a column that is missing.
    """
    inherited = {
        name: value
        for name, value in run_options.items()
        if name in STORED_DATA_OPTIONS and name not in ("white_level", "group")
    }
    return read_with_inherited_options(
        inherited, given, lambda context: (list_pairs(data, context)[1], context)
    )
