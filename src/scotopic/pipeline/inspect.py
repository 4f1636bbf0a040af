"""Summarise a set of labelled images and find its problems, for `scotopic inspect`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from scotopic.corruptions.sensor.frames import Frames
from scotopic.data.conditions.original_frames import original_frames, second_frames
from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups, white
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data, path_of
from scotopic.data.datasets.layouts.listing import Listing, listing_of_files
from scotopic.data.datasets.layouts.manifest_search import is_manifest
from scotopic.data.datasets.manifests.files import TABLE_SUFFIXES, suffix_of
from scotopic.data.datasets.problems import (
    note_classes,
    note_duplicates,
    note_similar_names,
    record_errors,
)
from scotopic.data.datasets.sources import Source, sorted_dataset
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.store import build_store
from scotopic.data.io.walk import files_under, is_image, subfolders
from scotopic.data.names import TITLES, class_indices, sorted_names
from scotopic.data.pixels.white_level import Levels
from scotopic.data.splits.leaks import note_leaks
from scotopic.data.splits.related import with_related
from scotopic.errors import InputError
from scotopic.pipeline.inspect_results import Contents, PixelFacts
from scotopic.pipeline.outline import NoiseOf
from scotopic.reports.terminal import print_counts

_UNLABELLED = "images without labels"
_MAX_VALUES_PER_COLUMN = 20


def inspect(data: Data, context: LoadContext, pairs: Path | None, noise_of: NoiseOf) -> Contents:
    """Count and decode labelled images, and return a summary of them.

    Problems are recorded in `context` instead of being raised. `pairs` is a folder of second
    exposures, and `noise_of` is the function that estimates the noise.
    """
    source = _list_data(data, context)
    listings = source.listings
    by = groups.group_columns(context.options.group, next(iter(listings.values())), context)
    if split_by := context.options.split_by:
        groups.check_column(next(iter(listings.values())), split_by, "--split-by")
    first_classes = next(iter(listings.values())).classes
    counts = {name: _class_counts(listing, first_classes) for name, listing in listings.items()}
    if source.layout == _UNLABELLED:
        context.choices.append(
            "To classify them, sort them into class folders or add a manifest. To denoise them, "
            "train with --task restore."
        )
    else:
        note_classes(counts, context)
    splits = _decode_splits(source)
    facts: PixelFacts = {}
    if splits:
        splits = _with_white_level(splits, context)
        facts = _pixel_facts(splits, context)
        first = next(iter(splits.values()))
        facts["noise"] = noise_of(
            original_frames(first), _second_exposures(first, path_of(data), pairs)
        )
    if "train" in splits and not split_by and source.layout != _UNLABELLED:
        with record_errors("groups", context):
            with_related(splits["train"], by, context)
    group_counts = {}
    for name, split in splits.items():
        with record_errors("groups", context):
            if columns := groups.scoring_columns(split, by):
                group_counts[name] = groups.grouping(split, columns).counts()
    for title, tables in (("classes", counts), ("groups", group_counts)):
        note_similar_names((name for table in tables.values() for name in table), title, context)
    return {
        "layout": source.layout,
        "classes": list(sorted_names(name for table in counts.values() for name in table)),
        "splits": {name: len(listing.images) for name, listing in listings.items()},
        "counts": counts,
        "columns": _grouping_columns(source),
        "groups": group_counts,
        **facts,
    }


def _class_counts(listing: Listing, classes: Sequence[str]) -> dict[str, int]:
    """Count the images of each class in `listing`, spelling the names as `classes` does."""
    counts = Counter[str]()
    sizes = np.bincount(listing.labels, minlength=len(listing.classes)).tolist()
    places = class_indices(listing.classes, classes)
    for name, place, size in zip(listing.classes, places, sizes, strict=True):
        counts[name if place < 0 else classes[place]] += size
    return dict(counts)


def print_contents(contents: Contents) -> None:
    """Print the number of images and their layout, and a table of the counts by class."""
    total, count = sum(contents["splits"].values()), len(contents["classes"])
    classes = f" in {count:,} classes" if count > 1 else ""
    noun = "images" if total > 1 else "image"
    print(f"{total:,} {noun}{classes}, read as {contents['layout']}.")
    print_counts("class", contents["counts"], contents["classes"])


def _list_data(data: Data, context: LoadContext) -> Source:
    """List `data`, and accept a single image or a flat folder of images without labels too.

    Such images cannot train a classifier, but their noise can still be estimated.
    """
    try:
        return Source.of(data, context)
    except InputError:
        path = path_of(data)
        if path is None or not path.exists() or (path.is_dir() and subfolders(path)):
            raise
        files = list(files_under(path)) if path.is_dir() else [str(path)]
        images = [ImageFile(file) for file in files if is_image(file)]
        if not images or is_manifest(path, context):
            raise
        if any(suffix_of(Path(file)) in TABLE_SUFFIXES for file in files):
            raise
    labels = ["unlabelled"] * len(images)
    listing = listing_of_files(images, labels, str(path.resolve()), context)
    return Source(_UNLABELLED, {"train": listing}, context)


def _second_exposures(split: ImageDataset, root: Path | None, pairs: Path | None) -> Frames | None:
    """Read the second exposures of `split` from the folder `pairs`, or return None without one.

    `root` is the path of the data. Each exposure has the same path under `pairs` as its image has
    there.
    """
    if pairs is None:
        return None
    root = root if root is None or root.is_dir() else root.parent
    return second_frames(split, root or Path(), pairs)


def _decode_splits(source: Source) -> dict[str, ImageDataset]:
    """Decode the images, note the unreadable files, and return the splits that are not empty."""
    readable = [name for name in source.listings if source.headers(name)["usable"].any()]
    shape = source.suggested_shape(readable[0]) if readable else (1, 1, 1)
    splits = {}
    for name, listing in source.listings.items():
        store = build_store(listing.images, source.headers(name), shape, source.context)
        for reason, file in {why: name for name, why in store.failures().items()}.items():
            source.context.note("unreadable", reason, "Or train with --skip-unreadable.", [file])
        if len(split := sorted_dataset(listing, store)):
            splits[name] = split
    return splits


def _with_white_level(
    splits: dict[str, ImageDataset], context: LoadContext
) -> dict[str, ImageDataset]:
    """Infer the white level from the first split, and return all the splits with it applied."""
    first = next(iter(splits.values()))
    levels = Levels(1, int(first.headers["bits"].max()))
    with record_errors("white level", context):
        levels = white.training_levels(first, context)
    return {name: white.apply_white_level(split, levels) for name, split in splits.items()}


def _pixel_facts(splits: dict[str, ImageDataset], context: LoadContext) -> PixelFacts:
    """Check the decoded images for problems, and return their sizes, depths and brightness."""
    first = next(iter(splits.values()))
    for name, split in splits.items():
        with record_errors("range", context):
            white.check_range(split, TITLES[name], context)
        note_duplicates(split, TITLES[name], context)
    white.check_brightness(next(iter(splits.values())), context)
    note_leaks(splits, context)
    headers = np.concatenate([split.headers for split in splits.values()])
    means = np.concatenate([split.relative_statistic("mean") for split in splits.values()])
    darkest, p5, median, p95, brightest = np.percentile(means, (0, 5, 50, 95, 100)).tolist()
    channels, height, width = first.shape
    return {
        "sizes": _count_values(f"{w}x{h}" for _, h, w in headers["shape"].tolist()),
        "channels": _count_values(map(str, headers["shape"][:, 0].tolist())),
        "depths": _count_values(f"{n}-bit" if n else "float" for n in headers["bits"].tolist()),
        "white_level": first.levels.deep or round(first.levels.level, 9),
        "brightness": {"min": darkest, "p5": p5, "median": median, "p95": p95, "max": brightest},
        "training": {
            "image_size": f"{width}x{height}",
            "channels": channels,
        },
    }


def _count_values(values: Iterable[str]) -> dict[str, int]:
    """Count how often each value occurs, with the most common first."""
    return dict(Counter(values).most_common())


def _grouping_columns(source: Source) -> dict[str, list[str]]:
    """Return the values of each column that has few enough distinct values to define groups."""
    values: dict[str, set[str]] = {}
    for listing in source.listings.values():
        for name, cells in listing.columns.items():
            values.setdefault(name, set()).update(cells.tolist())
    return {
        name: list(sorted_names(distinct))
        for name, distinct in values.items()
        if name[:1].strip() and len(distinct) <= _MAX_VALUES_PER_COLUMN
    }
