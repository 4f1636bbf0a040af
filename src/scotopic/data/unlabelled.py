"""Frames without labels, from where a model will work."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.formats.decode import ImageFile, clip_frames
from scotopic.data.images import FileImages, Joined
from scotopic.data.inputs import Failures, files_to_label
from scotopic.data.names import TITLES
from scotopic.data.pixels import unit_array
from scotopic.data.seen import Seen
from scotopic.data.sources import skip_or_refuse
from scotopic.data.split import Split
from scotopic.data.stream import usable
from scotopic.errors import some
from scotopic.options.data import MANIFEST_OPTIONS

MOST_FRAMES = 4000


def unlabelled_files(
    paths: Sequence[str], rows: Sequence[ImageFile], context: LoadContext
) -> list[ImageFile]:
    """The frames of `paths`, and of a manifest's `rows` without a label."""
    files, failures = [frame for row in rows for frame in clip_frames(row)], Failures()
    if paths:  # The labelled table's columns are not those of a table among these.
        own = replace(context, options=replace(context.options, **dict.fromkeys(MANIFEST_OPTIONS)))
        files += files_to_label(paths, {}, None, own, failures)[0]
    _settle(failures, context)
    return list({(os.path.realpath(one.path), one.box, one.time): one for one in files}.values())


def read_unlabelled(files: Sequence[ImageFile], like: Split, context: LoadContext) -> Split:
    """In the shape and the units of `like`, without repeats, and ordered by their pixels."""
    if len(files) > MOST_FRAMES:
        context.choices.append(
            f"Of the {len(files):,} unlabelled frames, {MOST_FRAMES:,} evenly spread ones are used."
        )
        files = [files[n] for n in np.linspace(0, len(files) - 1, MOST_FRAMES).round().astype(int)]
    images, failures = FileImages(files, None, context.options.axes), Failures()
    frames = usable(images, like.shape, like.levels, context, failures, like.store.proportions)
    _settle(failures, context)
    firsts = np.unique(frames.facts["digest"], return_index=True)[1]
    return replace(frames.where(firsts), classes=like.classes)


def _settle(failures: Failures, context: LoadContext) -> None:
    skip_or_refuse(dict(zip(failures.kept, failures.kept, strict=True)), failures.count, context)


def without_copies(frames: Split, splits: Mapping[str, Split], context: LoadContext) -> Split:
    """Less the copies of labelled images, and any other frame of their clips."""
    for name, split in splits.items():
        if not len(frames):
            break
        copies = Seen.of(split).among_unlabelled(frames)
        if name != "train":
            copies |= np.isin(_files(frames), _files(split))
        if copies.any():
            context.choices.append(
                f"Left out {copies.sum():,} unlabelled frames that are copies of {TITLES[name]} "
                f"images: {some(frames.names(copies), 3)}."
            )
        frames = frames.where(~copies)
    return frames


def _files(split: Split) -> list[str]:
    images = split.store.images
    if not isinstance(images, FileImages):
        return []
    return [os.path.realpath(images.files[row].path) for row in split.rows.tolist()]


def joined(train: Split, frames: Split) -> Split:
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
    both = Split(store, rows, labels, train.classes, columns)
    return both.with_whites(np.concatenate([train.white_of(train.rows), whites]), train.levels)
