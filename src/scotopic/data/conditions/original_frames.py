"""Read a split's images at their original resolution, in order to estimate the camera's noise."""

from pathlib import Path

import numpy as np

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import severity_array
from scotopic.data.io.formats.decode import ImageFile, decode
from scotopic.data.io.images import FileImages
from scotopic.data.pixels.arrays import Pixels, unit_array
from scotopic.data.pixels.resizing import resize_to_shape
from scotopic.errors import InputError

_ENOUGH_VALUES = 10_000_000  # The number of pixel values that the noise estimate uses.
_MIN_FRAMES, _MAX_FRAMES = 8, 1024
_LONGEST_SIDE = 2048  # Larger frames are cropped to their centre, which bounds the memory.
_PROBE_SIDE = 1024


def sampled(split: ImageDataset) -> list[int]:
    """Choose the images from which to estimate noise, and return their rows in the split's store.

    They are evenly spaced among the images of the lowest severity, which are the least dark.
    """
    severities = severity_array(split)
    rows = split.rows[severities == severities.min()]
    values = int(np.median(split.store.headers["shape"][rows].prod(1)))
    count = min(len(rows), _MAX_FRAMES, max(_MIN_FRAMES, _ENOUGH_VALUES // values))
    return [int(rows[step * len(rows) // count]) for step in range(count)]


def original_frames(split: ImageDataset) -> list[Pixels]:
    """Decode the images that `sampled` chooses, each as [C, H, W] in 0..1 at its own resolution."""
    return [original_frame(split, row) for row in sampled(split)]


def original_frame(split: ImageDataset, row: int) -> Pixels:
    """Decode the image in one `row` of the split's store, without resizing it.

    Return an array [C, H, W] from 0 to 1, where 1 is the split's white level. A very large frame is
    cropped to its centre.
    """
    shape = tuple(split.store.headers["shape"][row].tolist())
    return _crop_and_normalise(split.store.images.image(row, shape), split, row)


def second_frames(split: ImageDataset, root: Path, others: Path) -> list[Pixels]:
    """Read a second exposure of each image that `original_frames` returns.

    Each second exposure has the same relative path under `others` as its image has under `root`.
    """
    images = split.store.images
    if not isinstance(images, FileImages):
        raise InputError(
            "--pairs only works with image files, and this data is stored as arrays. "
            "For arrays, call scotopic.estimate_noise."
        )
    frames = []
    for row in sampled(split):
        file = images.files[row]
        path = Path(file.path).absolute()
        inside = path.is_relative_to(root.absolute())
        second = others / (path.relative_to(root.absolute()) if inside else path.name)
        if not second.is_file():
            raise InputError(
                f"{second} does not exist. --pairs needs a second exposure of each image, "
                "under the same name."
            )
        pixels = decode(ImageFile(str(second), file.box), images.axes)
        if pixels.shape != tuple(split.store.headers["shape"][row]):
            raise InputError(
                f"{second} differs from {file} in size. With --pairs, the two exposures must "
                "match pixel for pixel."
            )
        frames.append(_crop_and_normalise(pixels, split, row))
    return frames


def pixels_averaged(split: ImageDataset) -> float:
    """Return the effective number of camera pixels that are averaged into one resized pixel.

    This is the factor by which resizing reduces the variance of independent noise.
    """
    typical = np.median(split.headers["shape"][:, 1:], axis=0).round().astype(int).tolist()
    sides = zip(typical, split.shape[1:], strict=True)
    return float(np.prod([_averaged_along(original, resized) for original, resized in sides]))


def _averaged_along(original: int, resized: int) -> float:
    """Return the factor by which resizing one axis reduces the variance of independent noise.

    `original` and `resized` are the axis's lengths. The filter's weights w are measured as its
    responses to single bright pixels, and the filter multiplies a variance by Σw².
    """
    positions = np.linspace(0, original - 1, min(original, _PROBE_SIDE)).round().astype(int)
    impulses = np.zeros((1, len(positions), original), np.float32)
    impulses[0, np.arange(len(positions)), positions] = 1
    weights = resize_to_shape(impulses, (1, len(positions), resized))
    return float(resized / (np.square(weights).sum() * original / len(positions)))


def _crop_and_normalise(pixels: Pixels, split: ImageDataset, row: int) -> Pixels:
    """Crop a large frame to its centre, and scale it to 0..1 by the white level of its `row`."""
    # Offsets that are multiples of 8 keep JPEG's block grid where the noise estimate expects it.
    top, left = (max(0, side - _LONGEST_SIDE) // 16 * 8 for side in pixels.shape[1:])
    centre = pixels[:, top : top + _LONGEST_SIDE, left : left + _LONGEST_SIDE]
    return (unit_array(centre) / float(split.white_levels_of(row))).clip(0, 1)
