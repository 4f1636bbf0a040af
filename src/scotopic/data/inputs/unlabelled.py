"""Frames without labels, from where a model will work."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.cropping import Cropping
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import find_column
from scotopic.data.datasets.layouts.listing import Listings, Unlabelled
from scotopic.data.datasets.sources import skip_or_refuse
from scotopic.data.inputs.files import Failures, files_to_label
from scotopic.data.inputs.stream import usable
from scotopic.data.io.formats.decode import clip_frames
from scotopic.data.io.images import FileImages, Joined
from scotopic.data.names import SPLITS, TITLES
from scotopic.data.pixels.arrays import unit_array
from scotopic.data.splits.seen import SeenImages
from scotopic.data.splits.source_columns import source_columns
from scotopic.errors import InputError, some
from scotopic.options.data import MANIFEST_OPTIONS

MOST_FRAMES = 4000


def unlabelled_rows(
    paths: Sequence[str], listings: Listings, cropping: Cropping | None, context: LoadContext
) -> list[Unlabelled]:
    """The frames of `paths`, and of a manifest's rows without a label."""
    rows = [row for listing in listings.values() for row in listing.unlabelled]
    rows = [row._replace(file=frame) for row in rows for frame in clip_frames(row.file)]
    failures = Failures()
    if paths:  # The labelled table's columns are not those of a table among these.
        own = replace(context, options=replace(context.options, **dict.fromkeys(MANIFEST_OPTIONS)))
        rows += map(Unlabelled, files_to_label(paths, {}, cropping, own, failures)[0])
    if failures.remedy:
        raise InputError(
            f"{failures.kept[0]} The labelled images are crops, so give --unlabelled a table or an "
            "export with the boxes."
        )
    _settle(failures, context)
    distinct: dict[object, Unlabelled] = {}
    for row in rows:
        distinct.setdefault((os.path.realpath(row.file.path), row.file.box, row.file.time), row)
    return list(distinct.values())


def read_unlabelled(
    rows: Sequence[Unlabelled], splits: Mapping[str, ImageDataset], context: LoadContext
) -> ImageDataset | None:
    """The frames that may be learnt from, in the shape and the units of the labelled `splits`.

    They are ordered by their pixels. Repeats are left out, and so is all that a held-out split has.
    """
    rows, like = [row for row in rows if row.split == "train"], next(iter(splits.values()))
    if len(rows) > MOST_FRAMES:
        context.choices.append(
            f"Of the {len(rows):,} unlabelled frames, {MOST_FRAMES:,} evenly spread ones are used."
        )
        rows = [rows[n] for n in np.linspace(0, len(rows) - 1, MOST_FRAMES).round().astype(int)]
    if not rows:
        return None
    images, failures = (
        FileImages([row.file for row in rows], None, context.options.axes),
        Failures(),
    )
    frames = usable(images, like.shape, like.levels, context, failures, like.store.proportions)
    _settle(failures, context)
    names = dict.fromkeys(name for row in rows for name in row.cells)
    columns = {k: np.array([row.cells.get(k, "") for row in rows])[frames.rows] for k in names}
    frames = replace(frames, classes=like.classes, columns=columns)
    frames = frames.where(np.unique(frames.facts["digest"], return_index=True)[1])
    for name in (name for name in reversed(SPLITS) if name in splits):
        frames = _apart_from(frames, splits[name], name, context) if frames else frames
    return frames


def _settle(failures: Failures, context: LoadContext) -> None:
    skip_or_refuse(dict(zip(failures.kept, failures.kept, strict=True)), failures.count, context)


def _apart_from(
    frames: ImageDataset, split: ImageDataset, name: str, context: LoadContext
) -> ImageDataset:
    copies = SeenImages.of(split).among_unlabelled(frames)
    related = np.zeros(len(frames), bool)
    if name != "train":
        related = np.isin(_files(frames), _files(split))
        for by in filter(None, [context.options.split_by, *source_columns(split)]):
            own, held = (find_column(one.columns, by) for one in (frames, split))
            if own is not None and held is not None:
                related |= np.isin(own, held) & (own != "")
    for left, kind in ((copies, "are copies of"), (related & ~copies, "belong with")):
        if left.any():
            context.choices.append(
                f"Left out {left.sum():,} unlabelled frames that {kind} {TITLES[name]} images: "
                f"{some(frames.names(left), 3)}."
            )
    return frames.where(~(copies | related))


def _files(split: ImageDataset) -> list[str]:
    images = split.store.images
    if not isinstance(images, FileImages):
        return []
    return [os.path.realpath(images.files[row].path) for row in split.rows.tolist()]


def joined(train: ImageDataset, frames: ImageDataset) -> ImageDataset:
    """`train`, and then `frames` with their own labels. It serves for batches alone."""
    dtype, count = train.store.pixels.dtype, len(train.store.facts)
    added, whites = frames.store.pixels[frames.rows], frames.white_of(frames.rows)
    if added.dtype != dtype:  # Training's own type, with white where training has it.
        whites = np.full(len(frames), train.levels.white, np.float32)
        shares = unit_array(added) / frames.white_of(frames.rows)[:, None, None, None]
        added = shares.clip(0, 1) * train.levels.white
        added = (added if dtype.kind == "f" else np.rint(added * np.iinfo(dtype).max)).astype(dtype)
    store = replace(
        train.store,
        pixels=Joined([train.store.pixels, added]),  # type: ignore[list-item]
        facts=np.concatenate([train.store.facts, frames.facts]),
        headers=np.concatenate([train.store.headers, frames.headers]),
    )
    rows = np.concatenate([train.rows, count + np.arange(len(frames))])
    labels = np.concatenate([train.label_array, frames.label_array])
    zeros = np.full(len(frames), "0")  # As a severity, that is well lit.
    columns = {name: np.concatenate([values, zeros]) for name, values in train.columns.items()}
    both = ImageDataset(store, rows, labels, train.classes, columns)
    return both.with_whites(np.concatenate([train.white_of(train.rows), whites]), train.levels)
