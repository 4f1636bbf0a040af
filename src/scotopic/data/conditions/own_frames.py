"""A split's images as their camera made them, for estimating its noise."""

from pathlib import Path

import numpy as np

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import severity_array
from scotopic.data.io.formats.decode import ImageFile, decode
from scotopic.data.io.images import FileImages
from scotopic.data.pixels.arrays import Pixels, unit_array
from scotopic.data.pixels.resizing import fitted
from scotopic.errors import InputError

_ENOUGH_VALUES = 10_000_000  # As many as the estimate looks at.
_FEWEST, _MOST = 8, 1024
_LONGEST_SIDE = 2048  # Of a larger frame the centre is used, which bounds the memory.
_PROBE_SIDE = 1024


def sampled(split: ImageDataset) -> list[int]:
    """Rows of the store, evenly spread over the least dark images."""
    own = severity_array(split)
    rows = split.rows[own == own.min()]
    values = int(np.median(split.store.headers["shape"][rows].prod(1)))
    count = min(len(rows), _MOST, max(_FEWEST, _ENOUGH_VALUES // values))
    return [int(rows[turn * len(rows) // count]) for turn in range(count)]


def own_frames(split: ImageDataset) -> list[Pixels]:
    return [own_frame(split, row) for row in sampled(split)]


def own_frame(split: ImageDataset, row: int) -> Pixels:
    """A row of the store, [C, H, W] in 0..1 of the split's white, and not resized."""
    shape = tuple(split.store.headers["shape"][row].tolist())
    return _unit(split.store.images.image(row, shape), split, row)


def second_frames(split: ImageDataset, root: Path, others: Path) -> list[Pixels]:
    """For each of `own_frames`, the file that lies under `others` as it does under `root`."""
    images = split.store.images
    if not isinstance(images, FileImages):
        raise InputError("--pairs goes with image files. For arrays, call scotopic.estimate_noise.")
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
            raise InputError(f"{second} differs from {file} in size. Pairs match pixel for pixel.")
        frames.append(_unit(pixels, split, row))
    return frames


def pixels_averaged(split: ImageDataset) -> float:
    """How many of the camera's pixels one resized pixel is worth: how far their variance falls."""
    typical = np.median(split.headers["shape"][:, 1:], axis=0).round().astype(int).tolist()
    sides = zip(typical, split.shape[1:], strict=True)
    return float(np.prod([_averaged_along(own, wanted) for own, wanted in sides]))


def _averaged_along(own: int, wanted: int) -> float:
    """The filter's weights are its answers to single bright pixels. Σw² scales a variance."""
    places = np.linspace(0, own - 1, min(own, _PROBE_SIDE)).round().astype(int)
    impulses = np.zeros((1, len(places), own), np.float32)
    impulses[0, np.arange(len(places)), places] = 1
    weights = fitted(impulses, (1, len(places), wanted))
    return float(wanted / (np.square(weights).sum() * own / len(places)))


def _unit(pixels: Pixels, split: ImageDataset, row: int) -> Pixels:
    # Multiples of 8 keep JPEG's grid where the estimate looks for it.
    top, left = (max(0, side - _LONGEST_SIDE) // 16 * 8 for side in pixels.shape[1:])
    centre = pixels[:, top : top + _LONGEST_SIDE, left : left + _LONGEST_SIDE]
    return (unit_array(centre) / float(split.white_of(row))).clip(0, 1)
