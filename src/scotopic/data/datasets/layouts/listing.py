"""The list of a split's images, labels and metadata, before any image is decoded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import SOURCE_FILE, Columns
from scotopic.data.io.formats.decode import ImageFile, clip_frames
from scotopic.data.io.images import FileImages, Images
from scotopic.data.names import sorted_names

# The most frames to sample from one video, so that a long video does not outweigh the others.
_MOST_FRAMES = 32


class Unlabelled(NamedTuple):
    """An image without a label, with the split and the other cells of its manifest row."""

    file: ImageFile
    split: str = "train"
    cells: Mapping[str, str] = {}


@dataclass(frozen=True)
class Listing:
    """The images of one split with their labels and metadata, before any image is decoded."""

    images: Images
    labels: NDArray[Any]  # Each image's class [N], as an index into `classes`.
    classes: tuple[str, ...]  # In the layout's own order, if it has one.
    columns: Columns = field(default_factory=dict)
    # True if the classes are only indices into a list of names that the files do not include.
    unnamed: bool = False
    # The unlabelled images of all splits. Only the first split's listing holds them.
    unlabelled: Sequence[Unlabelled] = ()


Listings = dict[str, Listing]  # By split name: any of `train`, `val` and `test`.


def listing_of_files(
    files: Sequence[ImageFile],
    labels: Sequence[str],
    source: str,
    context: LoadContext,
    columns: Columns | None = None,
    empty_classes: Iterable[str] = (),
) -> Listing:
    """Build a listing from image files and their class names. Videos are expanded into frames.

    `source` identifies the data in the cache. `empty_classes` are class names to include even if no
    file has them. `labels` and each of the metadata `columns` have one entry for each file.
    """
    classes = sorted_names([*labels, *empty_classes])
    index = {name: label for label, name in enumerate(classes)}
    frames = [clip_frames(file, most=_MOST_FRAMES) for file in files]
    rows = np.repeat(np.arange(len(files)), list(map(len, frames)))
    files = [file for clip in frames for file in clip]
    frame_columns = {name: values[rows] for name, values in (columns or {}).items()}
    if any(file.time is not None for file in files):
        context.choices.append("Frames are sampled from each clip, and stay in one split.")
        frame_columns[SOURCE_FILE] = np.unique([file.path for file in files], return_inverse=True)[
            1
        ].astype(str)
    images = FileImages(files, source, context.options.axes)
    return Listing(images, np.array([index[name] for name in labels])[rows], classes, frame_columns)
