"""Find the pixels that hold no measurement, and fill them so that they do not harm the others.

A denoiser fills these pixels before it looks at an image, leaves them out of its noise model, and
writes their original values back afterwards:

    mask = find_unmeasured(planes)
    result = planes.where(mask, denoise(fill_unmeasured(planes, mask)))
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from scotopic.errors import counted

Plane = NDArray[np.float32]
Mask = NDArray[np.bool_]

_SMALLEST_SIDE = 8  # In a smaller image, only NaN and infinity can be told from measurements.
_SAMPLE_PIXELS = 2**14  # This many pixels are enough for a statistic of a whole plane.
# A constant region is a mask if it has this area, and this share of its outline is a sharp edge.
# Compression also leaves flat regions, so a value other than zero or an extreme needs more of both.
_MASK_AT_EXTREME, _MASK_ELSEWHERE = (32, 0.3), (256, 0.9)
_FEWEST_LEVELS = 16  # With fewer distinct values, the highest is a count rather than saturation.
# A constant row or column counts as dead if minus the log of the probability that it is constant by
# chance reaches this.
_LINE_EVIDENCE = 14
_LARGEST_CLUSTER = 3  # The largest number of outliers that may lie together in 5×5 pixels.


@dataclass
class UnchangedPixels:
    """A running count of the unmeasured pixels, which a denoiser leaves as they are."""

    total: int = 0
    outliers: int = 0  # Those that were taken for hot or dead pixels.

    def add(self, planes: Tensor, mask: Tensor) -> None:
        """Count the pixels of `planes` [..., H, W] that `mask`, of the same shape, marks."""
        if not mask.any():
            return
        self.total += int(mask.sum())
        for finite in (mask & planes.isfinite()).reshape(-1, *mask.shape[-2:]).cpu().numpy():
            sizes = np.bincount(ndimage.label(finite, np.ones((3, 3)))[0].ravel())[1:]
            self.outliers += int(sizes[sizes <= _LARGEST_CLUSTER].sum())

    def note(self) -> str:
        """Return a message that gives the counts and their causes."""
        causes = []
        if in_regions := self.total - self.outliers:
            causes.append(f"{in_regions:,} in masks, borders or other areas without a measurement")
        if self.outliers:
            causes.append(
                f"{self.outliers:,} taken for hot or dead pixels. A real spot that is only one "
                "pixel wide can be mistaken for a hot pixel, and then keeps its noise"
            )
        return f"Left {counted(self.total, 'pixel')} unchanged: {', and '.join(causes)}."


def find_unmeasured(planes: Tensor, *, outliers: bool = True) -> Tensor:
    """Mark the pixels of `planes` [N, C, H, W] that hold no usable measurement.

    These are NaN and infinity, constant masks and borders, dead rows and columns, saturated
    regions, blank planes, and with `outliers` also hot and dead pixels. The zeros of few-photon
    data are measurements: unlike a mask, they mingle with the photons around them.

    Each channel of each plane is judged on its own, in any units. Returns a boolean tensor of
    the same shape.
    """
    arrays = planes.detach().flatten(0, 1).float().cpu().numpy()
    masks = np.stack([_find_in_plane(plane, outliers=outliers) for plane in arrays])
    return torch.from_numpy(masks).view(planes.shape).to(planes.device)


def fill_unmeasured(planes: Tensor, mask: Tensor) -> Tensor:
    """Return `planes` [N, C, H, W] with the pixels under `mask` filled from measured ones nearby.

    The image is mirrored at the mask's edge, which continues both its brightness and its noise.
    A plane without any measurement is kept, with zero in place of NaN and infinity. `mask` may be
    of any shape that broadcasts. If it is empty, `planes` itself is returned.
    """
    if not mask.any():
        return planes
    arrays = planes.detach().flatten(0, 1).float().cpu().numpy()
    masks = mask.expand(planes.shape).flatten(0, 1).cpu().numpy()
    filled = np.stack([_fill_plane(*pair) for pair in zip(arrays, masks, strict=True)])
    return torch.from_numpy(filled).view(planes.shape).to(planes)


def _find_in_plane(plane: Plane, *, outliers: bool) -> Mask:
    """Return the mask of the unmeasured pixels in one channel [H, W]. See `find_unmeasured`."""
    mask = ~np.isfinite(plane)
    if min(plane.shape) < _SMALLEST_SIDE or mask.all():
        return mask
    if mask.any():
        plane = np.where(mask, np.float32(np.nan), plane)
    lowest, highest = np.nanmin(plane), np.nanmax(plane)
    if lowest == highest:
        return np.ones_like(mask)
    borders = _constant_rows(plane) | _constant_rows(plane.T).T
    for value in _flat_values(plane, lowest, highest):
        if value == highest and len(np.unique(_sample(plane))) >= _FEWEST_LEVELS:
            mask |= _opened(plane == value)
        else:
            limits = _MASK_AT_EXTREME if value in (lowest, 0) else _MASK_ELSEWHERE
            borders |= _sharp_regions(plane == value, *limits)
    mask |= borders
    if outliers and (jump := _outlier_threshold(plane, mask)) > 0:
        mask |= _blended_edge(plane, borders, mask, jump)
        mask |= _isolated_outliers(_fill_plane(plane, mask), jump)
    return mask


def _sample(values: Plane) -> Plane:
    """Return an evenly spaced sample of `values`, flattened.

    The step is odd, so that the sample does not follow one column of the image.
    """
    return values.ravel()[:: values.size // _SAMPLE_PIXELS | 1]


def _eroded(mask: Mask) -> Mask:
    """Mark the centres of the 3×3 squares that lie wholly inside `mask`."""
    rows = mask[:-2] & mask[1:-1] & mask[2:]
    return np.pad(rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:], 1)


def _dilated(mask: Mask) -> Mask:
    """Grow `mask` by one pixel in all eight directions."""
    padded = np.pad(mask, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]


def _opened(mask: Mask) -> Mask:
    """Keep the parts of `mask` that are at least three pixels thick."""
    return _dilated(_eroded(mask))


def _surrounded(mask: Mask) -> Mask:
    """Mark the pixels whose eight neighbours all lie in `mask`."""
    sides = mask[:, :-2] & mask[:, 2:]
    rows = sides & mask[:, 1:-1]
    return np.pad(rows[:-2] & sides[1:-1] & rows[2:], 1)


def _flat_values(plane: Plane, lowest: np.float32, highest: np.float32) -> set[np.float32]:
    """Return the values of the constant regions that may be masks.

    The candidates are zero, the plane's lowest and highest values, and the most common value in
    flat areas.
    """
    corner = plane[:-1, :-1]
    flat = (corner == plane[1:, :-1]) & (corner == plane[:-1, 1:]) & (corner == plane[1:, 1:])
    flat_pixels = corner[flat]
    if not flat_pixels.size:
        return set()
    values, counts = np.unique(_sample(flat_pixels), return_counts=True)
    candidates = {np.float32(0), lowest, highest, values[counts.argmax()]}
    return {value for value in candidates if (flat_pixels == value).any()}


def _sharp_regions(equal: Mask, least_area: int, least_sharpness: float) -> Mask:
    """Return the mask of the regions of one constant value that are large and end abruptly.

    `equal` marks the pixels with that value. A region needs `least_area` pixels, and the fraction
    `least_sharpness` of its outline must border on areas that are free of the value.
    """
    regions = _opened(equal)
    outline = _dilated(regions) & ~regions
    sharp = _opened(~equal)[outline]
    if regions.sum() < least_area or not sharp.any():
        return np.zeros_like(equal)
    labels, count = ndimage.label(regions | outline)
    areas = np.bincount(labels[regions], minlength=count + 1)
    lengths = np.bincount(labels[outline], minlength=count + 1)
    sharpness = np.bincount(labels[outline], sharp, count + 1) / lengths.clip(1)
    # A dark background catches a stray photon here and there, and a mask never does.
    strays = np.bincount(labels[outline & ~equal & _surrounded(equal)], minlength=count + 1)
    chosen = (areas >= least_area) & (sharpness >= least_sharpness) & (strays <= lengths // 500)
    masks: Mask = regions & chosen[labels]
    if masks.any() and (equal & ~regions).sum() < 0.01 * (~regions).sum():
        # The value is rare elsewhere, so the thin tips of a rotated border belong to it too.
        return np.asarray(ndimage.binary_propagation(masks, mask=equal))
    return masks


def _constant_rows(plane: Plane) -> Mask:
    """Mark the runs of constant rows that are too unlikely to be constant by chance.

    The probability is estimated from how often the same value occurs in the rows beside the run.
    """
    mask = np.zeros(plane.shape, bool)
    constant = (plane == plane[:, :1]).all(1)
    edges = np.flatnonzero(np.diff(constant, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        beside = np.concatenate([plane[max(0, start - 2) : start], plane[stop : stop + 2]])
        if beside.size and (plane[start:stop] == plane[start, 0]).all():
            share = ((beside == plane[start, 0]).sum() + 1) / (beside.size + 1)
            mask[start:stop] = -np.log(share) * plane.shape[1] >= _LINE_EVIDENCE
    return mask


def _outlier_threshold(plane: Plane, mask: Mask) -> float:
    """Return a difference between adjacent pixels that is too large to be noise.

    It is about nine standard deviations of the noise, or 0 if too few pixels differ to estimate it.
    Equal neighbours are left out, so that a single photon on a dark background is not an outlier.
    """
    rows = slice(None, None, plane.size // _SAMPLE_PIXELS | 1)
    steps = np.abs(np.diff(plane[rows]))[~(mask[rows, 1:] | mask[rows, :-1])]
    if (steps := steps[steps > 0]).size < _SMALLEST_SIDE**2 // 2:
        return 0
    usual, large = np.quantile(steps, [0.5, 0.9])
    return float(max(8 * usual, 4 * large))


def _blended_edge(plane: Plane, borders: Mask, mask: Mask, jump: float) -> Mask:
    """Mark the pixels next to `borders` that interpolation has mixed with the border's value.

    Such a pixel is nearer to that value than the image beside it is, by more than `jump`. `mask`
    marks the pixels that are already known to be unmeasured.
    """
    if not borders.any():
        return borders
    outline = _dilated(borders) & ~mask
    inside, outside = _fill_plane(plane, mask | outline), _fill_plane(plane, ~borders)
    blended: Mask = np.abs(inside - outside) - np.abs(plane - outside) > jump
    return outline & blended


def _isolated_outliers(plane: Plane, jump: float) -> Mask:
    """Mark hot and dead pixels, which lie far outside the range of the 5×5 pixels around them.

    Only pixels that differ from their surroundings by more than `jump` are considered.

    A real spot is blurred by the optics, so it raises its neighbours and widens that range. A
    spot of about one pixel does not, and cannot be told from a hot pixel within one plane.
    """
    padded = np.pad(plane, 2, "reflect")
    around = (padded[:-4, 2:-2] + padded[4:, 2:-2] + padded[2:-2, :-4] + padded[2:-2, 4:]) / 4
    rows, columns = np.nonzero(np.abs(plane - around) > jump)
    ranked = np.sort(sliding_window_view(padded, (5, 5))[rows, columns].reshape(-1, 25))
    low, high, values = (
        ranked[:, _LARGEST_CLUSTER],
        ranked[:, -1 - _LARGEST_CLUSTER],
        plane[rows, columns],
    )
    mask = np.zeros(plane.shape, bool)
    mask[rows, columns] = np.maximum(values - high, low - values) > 3 * (high - low)
    return mask


def _fill_plane(plane: Plane, mask: Mask) -> Plane:
    """Return one channel [H, W] with the pixels under `mask` filled by mirroring at its edge."""
    if not mask.any():
        return plane
    if mask.all():
        return np.nan_to_num(plane, nan=0, posinf=0, neginf=0)
    places = np.array(np.nonzero(mask))
    nearest = ndimage.distance_transform_edt(mask, return_distances=False, return_indices=True)
    nearest = nearest[:, places[0], places[1]]
    limits = np.array(plane.shape)[:, None] - 1
    mirrored = (2 * nearest - places).clip(0, limits)
    sources = np.where(mask[mirrored[0], mirrored[1]], nearest, mirrored)
    filled = plane.copy()
    filled[mask] = plane[sources[0], sources[1]]
    return filled
