"""Read unlabelled frames from the setting where a model will be used, for self-training."""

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
from scotopic.data.inputs.stream import decode_usable
from scotopic.data.io.formats.decode import clip_frames
from scotopic.data.io.images import FileImages, Joined
from scotopic.data.names import SPLITS, TITLES
from scotopic.data.pixels.arrays import unit_array
from scotopic.data.splits.seen import SeenImages
from scotopic.data.splits.source_columns import source_columns
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.data import MANIFEST_OPTIONS

MOST_FRAMES = 4000


def unlabelled_rows(
    paths: Sequence[str], listings: Listings, cropping: Cropping | None, context: LoadContext
) -> list[Unlabelled]:
    """List the distinct unlabelled frames in `paths` and in the manifest rows without a label.

    `cropping` describes the labelled images if they are crops, in which case whole frames in
    `paths` are an error.
    """
    rows = [row for listing in listings.values() for row in listing.unlabelled]
    rows = [row._replace(file=frame) for row in rows for frame in clip_frames(row.file)]
    failures = Failures()
    if paths:
        # The column options describe the labelled manifest, and not any table among these paths.
        plain_context = replace(
            context, options=replace(context.options, **dict.fromkeys(MANIFEST_OPTIONS))
        )
        rows += map(Unlabelled, files_to_label(paths, {}, cropping, plain_context, failures)[0])
    if failures.remedy:
        raise InputError(
            f"{failures.kept[0]} The labelled images are crops, so give --unlabelled a table or an "
            "export with the boxes."
        )
    _report_failures(failures, context)
    distinct: dict[object, Unlabelled] = {}
    for row in rows:
        distinct.setdefault((os.path.realpath(row.file.path), row.file.box, row.file.time), row)
    return list(distinct.values())


def read_unlabelled(
    rows: Sequence[Unlabelled], splits: Mapping[str, ImageDataset], context: LoadContext
) -> ImageDataset | None:
    """Decode the unlabelled frames that may be used for training, or return None if none is listed.

    The frames get the shape and the white level of the labelled `splits`, and are sorted by pixel
    hash. Duplicates are left out, as are copies of labelled images and frames that are related to
    validation or test images. Only `rows` of the training split are used, and at most `MOST_FRAMES`
    of them.
    """
    rows, reference = [row for row in rows if row.split == "train"], next(iter(splits.values()))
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
    frames = decode_usable(
        images, reference.shape, reference.levels, context, failures, reference.store.proportions
    )
    _report_failures(failures, context)
    names = dict.fromkeys(name for row in rows for name in row.cells)
    columns = {
        name: np.array([row.cells.get(name, "") for row in rows])[frames.rows] for name in names
    }
    frames = replace(frames, classes=reference.classes, columns=columns)
    frames = frames.where(np.unique(frames.facts["digest"], return_index=True)[1])
    for name in (name for name in reversed(SPLITS) if name in splits):
        frames = _remove_overlap(frames, splits[name], name, context) if frames else frames
    return frames


def _report_failures(failures: Failures, context: LoadContext) -> None:
    """Raise the collected `failures`, or only warn if `--skip-unreadable` was given."""
    skip_or_refuse(dict(zip(failures.kept, failures.kept, strict=True)), failures.count, context)


def _remove_overlap(
    frames: ImageDataset, split: ImageDataset, name: str, context: LoadContext
) -> ImageDataset:
    """Return `frames` without copies of the images in the labelled `split` called `name`.

    For a validation or test split, frames that share a file or a source (such as a `--split-by`
    value) with its images are removed too.
    """
    copies = SeenImages.of(split).among_unlabelled(frames)
    related = np.zeros(len(frames), bool)
    if name != "train":
        related = np.isin(_real_paths(frames), _real_paths(split))
        for column in filter(None, [context.options.split_by, *source_columns(split)]):
            frame_values, split_values = (
                find_column(dataset.columns, column) for dataset in (frames, split)
            )
            if frame_values is not None and split_values is not None:
                related |= np.isin(frame_values, split_values) & (frame_values != "")
    for removed, kind in ((copies, "are copies of"), (related & ~copies, "belong with")):
        if removed.any():
            context.choices.append(
                f"Left out {removed.sum():,} unlabelled frames that {kind} {TITLES[name]} images: "
                f"{abbreviated_list(frames.names(removed), 3)}."
            )
    return frames.where(~(copies | related))


def _real_paths(split: ImageDataset) -> list[str]:
    """Return the resolved file path of each image, or an empty list for arrays."""
    images = split.store.images
    if not isinstance(images, FileImages):
        return []
    return [os.path.realpath(images.files[row].path) for row in split.rows.tolist()]


def concatenate_datasets(train: ImageDataset, frames: ImageDataset) -> ImageDataset:
    """Return one dataset of the `train` images followed by the pseudo-labelled `frames`.

    Both keep their current labels. The result is only suitable for drawing training batches: the
    names and metadata of the added frames are not carried over.
    """
    dtype, count = train.store.pixels.dtype, len(train.store.facts)
    added, whites = frames.store.pixels[frames.rows], frames.white_levels_of(frames.rows)
    # Convert the frames to the data type and white level of the training images.
    if added.dtype != dtype:
        whites = np.full(len(frames), train.levels.white, np.float32)
        scaled = unit_array(added) / frames.white_levels_of(frames.rows)[:, None, None, None]
        added = scaled.clip(0, 1) * train.levels.white
        added = (added if dtype.kind == "f" else np.rint(added * np.iinfo(dtype).max)).astype(dtype)
    store = replace(
        train.store,
        pixels=Joined([train.store.pixels, added]),  # type: ignore[list-item]
        facts=np.concatenate([train.store.facts, frames.facts]),
        headers=np.concatenate([train.store.headers, frames.headers]),
    )
    rows = np.concatenate([train.rows, count + np.arange(len(frames))])
    labels = np.concatenate([train.label_array, frames.label_array])
    zeros = np.full(len(frames), "0")  # In a severity column, "0" means well lit.
    columns = {name: np.concatenate([values, zeros]) for name, values in train.columns.items()}
    both = ImageDataset(store, rows, labels, train.classes, columns)
    return both.with_white_levels(
        np.concatenate([train.white_levels_of(train.rows), whites]), train.levels
    )
