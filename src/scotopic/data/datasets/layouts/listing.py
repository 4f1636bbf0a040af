"""What a layout says of one split, before any image is decoded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import UNCROPPED, Columns
from scotopic.data.io.formats.decode import ImageFile, clip_frames
from scotopic.data.io.images import FileImages, Images
from scotopic.data.names import in_order

_MOST_FRAMES = 32  # Of a clip, so that a long one does not outweigh the others.


class Unlabelled(NamedTuple):
    """An image without a label, and what a manifest's row says of it."""

    file: ImageFile
    split: str = "train"
    cells: Mapping[str, str] = {}


@dataclass(frozen=True)
class Listing:
    images: Images
    labels: NDArray[Any]  # [N], which index `classes`.
    classes: tuple[str, ...]  # In the layout's own order, if it has one.
    columns: Columns = field(default_factory=dict)
    unnamed: bool = False  # The classes are places in a list of names that the files lack.
    unlabelled: Sequence[Unlabelled] = ()  # Those of all splits, in the first of them.


Listings = dict[str, Listing]  # Some of `train`, `val` and `test`.


def listing_of_files(
    files: Sequence[ImageFile],
    labels: Sequence[str],
    source: str,
    context: LoadContext,
    columns: Columns | None = None,
    empty_classes: Iterable[str] = (),
) -> Listing:
    classes = in_order([*labels, *empty_classes])
    index = {name: label for label, name in enumerate(classes)}
    frames = [clip_frames(file, most=_MOST_FRAMES) for file in files]
    rows = np.repeat(np.arange(len(files)), list(map(len, frames)))
    files = [file for some in frames for file in some]
    known = {name: values[rows] for name, values in (columns or {}).items()}
    if any(file.time is not None for file in files):
        context.choices.append("Frames are sampled from each clip, and stay in one split.")
        known[UNCROPPED] = np.unique([file.path for file in files], return_inverse=True)[1].astype(
            str
        )
    images = FileImages(files, source, context.options.axes)
    return Listing(images, np.array([index[name] for name in labels])[rows], classes, known)
