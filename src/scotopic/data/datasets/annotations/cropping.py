"""Summarise the crops that a model was trained on, so that prediction can reject whole frames."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.manifests.sizes import in_pixels, read_frame_sizes
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.images import FileImages

_SAMPLE, _MOST_SIZES = 1000, 20
# A model whose crops typically cover this fraction of the frame can be given whole frames too.
_NEARLY_WHOLE = 0.7


@dataclass(frozen=True)
class Cropping:
    """The sizes of a model's training crops, and of the frames that they were cut from."""

    frames: Sequence[Sequence[int]]  # The commonest widths and heights of the frames.
    between: float  # The geometric mean of the median crop's and frame's areas, in pixels.
    largest: float  # The area of the largest crop.
    mixed: bool  # True if some training images had no box, and were used whole.

    def looks_whole(self, width: int, height: int) -> bool:
        """Return whether an image of this size is probably a whole frame, and not a crop.

        Its area must exceed `between`, which lies midway between a typical training crop and a
        typical frame. It must also have the aspect ratio of a training frame, or be much larger
        than any training crop.
        """
        area, (short, long) = width * height, sorted((width, height))
        has_frame_shape = any(
            abs(short * max(size) - long * min(size)) <= max(size) for size in self.frames
        )
        # Crops made elsewhere may have a margin.
        return area > self.between and (has_frame_shape or area > 1.5 * self.largest)


def cropping_of(train: ImageDataset) -> Cropping | None:
    """Measure the sizes of the crops in `train`, and of the frames that they were cut from.

    Return None if the images are arrays, have no boxes, or have boxes that cover most of the frame.
    """
    images = train.store.images
    if not isinstance(images, FileImages):
        return None
    files = [images.files[row] for row in train.rows.tolist()]
    return cropping_in(files, images.axes, train.headers["shape"][:, 1:].prod(1).tolist())


def cropping_in(
    files: Sequence[ImageFile], axes: str | None, areas: Sequence[float] = ()
) -> Cropping | None:
    """Measure the sizes of the crops among `files`, and of the frames that they were cut from.

    Return None if the files have no boxes, or if the boxes cover most of the frame. `axes` is the
    user's `--axes`. `areas` are the files' areas in pixels after cropping. Without them, the
    largest crop is estimated from a sample.
    """
    boxed = [file for file in files if file.box]
    sample = boxed[:: max(1, len(boxed) // _SAMPLE)]
    frames = read_frame_sizes((file.path for file in sample), axes)
    pairs = [(file.box, frames[file.path]) for file in sample if file.box and file.path in frames]
    if not pairs:
        return None
    boxes = (in_pixels(box, frame) for box, frame in pairs)
    crops = [(box.right - box.left) * (box.bottom - box.top) for box in boxes]
    crop = statistics.median(crops)
    whole = statistics.median(frame.width * frame.height for _, frame in pairs)
    if crop >= _NEARLY_WHOLE * whole:
        return None
    sizes = Counter(frame[:2] for frame in frames.values()).most_common(_MOST_SIZES)
    largest = max([area for area, file in zip(areas, files, strict=False) if file.box] or crops)
    return Cropping(
        [size for size, _ in sizes], math.sqrt(crop * whole), float(largest), boxed != files
    )
