"""What a model records of the boxes that it trained on, to tell whole frames from crops later."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.manifests.sizes import frames_of, in_pixels
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.images import FileImages

_SAMPLE, _MOST_SIZES = 1000, 20
_NEARLY_WHOLE = 0.7  # Of a frame's area. A model of such crops can be given frames as well.


@dataclass(frozen=True)
class Cropping:
    frames: Sequence[Sequence[int]]  # The commonest widths and heights of the frames.
    between: float  # An area, in pixels, midway in ratio between the usual crop and frame.
    largest: float  # The area of the largest crop.
    mixed: bool  # Some rows had no box, and were trained on whole.

    def looks_whole(self, width: int, height: int) -> bool:
        """Whether an image is larger than a crop can be, or is shaped as a frame and not small."""
        area, (short, long) = width * height, sorted((width, height))
        shaped = any(abs(short * max(one) - long * min(one)) <= max(one) for one in self.frames)
        # Crops made elsewhere may have a margin.
        return area > self.between and (shaped or area > 1.5 * self.largest)


def cropping_of(train: ImageDataset) -> Cropping | None:
    """None if the images were not cropped, or hardly."""
    images = train.store.images
    if not isinstance(images, FileImages):
        return None
    files = [images.files[row] for row in train.rows.tolist()]
    return cropping_in(files, images.axes, train.headers["shape"][:, 1:].prod(1).tolist())


def cropping_in(
    files: Sequence[ImageFile], axes: str | None, areas: Sequence[float] = ()
) -> Cropping | None:
    """Without each file's `areas` as it is cropped, the largest crop is that of a sample."""
    boxed = [file for file in files if file.box]
    sample = boxed[:: max(1, len(boxed) // _SAMPLE)]
    frames = frames_of((file.path for file in sample), axes)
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
