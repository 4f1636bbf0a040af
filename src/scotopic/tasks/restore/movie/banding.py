"""Find banding: offsets that a sensor adds to whole rows or columns, anew in each frame."""

from collections.abc import Iterable

import torch
from scipy import fft
from torch import Tensor

from scotopic.tasks.restore.movie.lowrank import wiener_filter

_SHARED = 0.3  # The least correlation between the offsets in the two halves of a line.
_MEDIAN_TO_DEVIATION = 1.4826  # Converts the median absolute value of Gaussian noise to its σ.


def find_banding(runs: Tensor, changes: Iterable[Tensor]) -> dict[str, Tensor]:
    """Estimate the offsets that were added to whole rows or columns in each frame.

    Return a dict with "rows" [T, H, 1] and "columns" [T, 1, W], each present only if it has
    banding. That is decided from `runs` [N, frames, H, W] of consecutive frames. Only if there is
    banding are the `changes` read, which are each frame [H, W] minus the static scene. NaN is
    ignored.
    """
    differences = runs[:, 1] - runs[:, 0]
    shares = {"rows": _share_of_rows(differences), "columns": _share_of_rows(differences.mT)}
    if not any(shares.values()):
        return {}
    means = zip(*((change.nanmean(1), change.nanmean(0)) for change in changes), strict=True)
    rows, columns = (_noise_in(torch.stack(part)) for part in means)
    offsets = {"rows": rows[:, :, None], "columns": columns[:, None]}
    return {lines: share * offsets[lines] for lines, share in shares.items() if share}


def _noise_in(means: Tensor) -> Tensor:
    """Return the part of the lines' `means` [T, lines] that is white over both time and lines."""
    finest = means.diff(dim=0).diff(n=2, dim=1) / 12**0.5
    deviation = (_MEDIAN_TO_DEVIATION * finest.abs().nanmedian()).nan_to_num(0).clamp_min(1e-30)
    cosines = torch.from_numpy(fft.dct((means / deviation).nan_to_num(0).numpy(), norm="ortho"))
    noise = cosines - wiener_filter(cosines.T).T
    return deviation * torch.from_numpy(fft.idct(noise.numpy(), norm="ortho"))


def _share_of_rows(differences: Tensor) -> float:
    """Estimate the fraction of the noise in a row's mean that is banding, or 0 if there is none.

    It is measured by how well the two halves of a row agree in `differences` [N, H, W] between
    consecutive frames. The second difference across the rows removes the signal, which the optics
    have blurred. A moving edge survives it too, but makes neighbouring rows alike, which banding
    does not.
    """
    halves = torch.stack([half.nanmean(2).double() for half in differences.chunk(2, 2)])
    # Every frame gets the same weight.
    halves /= halves.diff(n=2).square().nanmean((0, 2), keepdim=True).sqrt()
    fine, coarse = halves.diff(n=2).prod(0), (halves[..., 2:] - halves[..., :-2]).prod(0)
    correlation = float(fine.nanmean())
    chance = 6 / max(1, int((~fine.isnan()).sum())) ** 0.5
    is_white = correlation / 6 > 0.6 * float(coarse.nanmean()) / 2
    if not (correlation > max(_SHARED, chance) and is_white):
        return 0
    return 2 * correlation / (1 + correlation)  # The whole row has half the noise of a half.
