"""Keep a blank, flashed or otherwise faulty plane from spoiling the planes beside it.

A network averages a plane with its neighbours, so it passes their faults on. Each neighbour is
therefore compared with the plane that is being restored, by the means of 8×8 blocks. The code has
no branches on pixel values, so that it can be exported, and it leaves ordinary windows unchanged.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.tasks.restore.tone import block_means

# Each pair is a ramp: a repair is off below the first value, and fully applied above the second.
# The ratio of the squared differences before and after matching the exposure.
_WORTH_MATCHING = (1.25, 1.5)
# The ratio of the two planes' contrasts, with the higher one on top.
_TOO_FAINT, _TOO_STRONG = (2, 2.5), (8, 10)
_TOO_DIFFERENT = (3, 4)  # The squared difference, divided by what the other neighbours predict.
# The weight of the further plane in an interpolated substitute. Its noise is new to the window.
_FURTHER_PLANE_WEIGHT = 0.6
_TINY = 1e-24


def repair_neighbours(windows: Tensor, depth: int) -> Tensor:
    """Return a copy of `windows` [N, depth·C, H, W] with faulty neighbouring planes repaired.

    A window is the plane to restore, which is left unchanged, followed by its neighbours at the
    offsets −1, 1, −2, 2, ... A neighbour that differs from the first plane by its exposure gets
    that plane's mean and contrast. One that is blank, or still differs far more than the others, is
    interpolated from the planes on each side of it.
    """
    centre, *neighbours = windows.chunk(depth, 1)
    scene = block_means(centre)
    matched, faults = zip(*(_match_exposure(plane, scene) for plane in neighbours), strict=True)
    unlike = _outlier_ratings(centre, matched)
    faults = tuple(map(torch.maximum, faults, unlike))
    repaired = [centre]
    for index, (plane, fault) in enumerate(zip(matched, faults, strict=True)):
        substitute = nearer = repaired[max(0, index - 1)]
        if (further := index + 2) < len(matched):
            substitute = nearer + _FURTHER_PLANE_WEIGHT * (1 - faults[further]) * (
                matched[further] - nearer
            )
        repaired.append(plane * (1 - fault) + substitute * fault)
    return torch.cat(repaired, 1)


def _match_exposure(plane: Tensor, scene: Tensor) -> tuple[Tensor, Tensor]:
    """Match the mean and contrast of `plane` to `scene`, if that makes the two more alike.

    `scene` holds the block means of the plane that is being restored. Return the adjusted plane,
    and a fault rating [N, 1, 1, 1] from 0 to 1 that is high if the plane is too faint or too strong
    to be matched.
    """
    blocks = block_means(plane)
    mean, wanted_mean = blocks.mean((2, 3), keepdim=True), scene.mean((2, 3), keepdim=True)
    power, wanted_power = _power(blocks - mean), _power(scene - wanted_mean)
    gain = (wanted_power.clamp(min=_TINY) / power.clamp(min=_TINY)).sqrt()
    fault = torch.maximum(_ramp(gain, _TOO_FAINT), _ramp(1 / gain, _TOO_STRONG))
    gain = gain.clamp(max=_TOO_FAINT[1])
    remaining = _power(gain * (blocks - mean) + wanted_mean - scene)
    share = _ramp(_power(blocks - scene) / remaining.clamp(min=_TINY), _WORTH_MATCHING)
    return plane + share * (gain * (plane - mean) + wanted_mean - plane), fault


def _outlier_ratings(centre: Tensor, neighbours: tuple[Tensor, ...]) -> list[Tensor]:
    """Rate each neighbour, from 0 to 1, by how much more it differs from `centre` than it should.

    In a smooth stack the difference between two planes grows at most in proportion to their
    distance, so each pair of planes gives a bound for the others.
    """
    scene, blocks = block_means(centre), [block_means(plane) for plane in neighbours]
    differences = [(_power(plane - scene), index // 2 + 1) for index, plane in enumerate(blocks)]
    # The two nearest neighbours agree with each other even if `centre` is the faulty plane.
    references = [*differences, *((_power(plane - blocks[0]), 2) for plane in blocks[1:2])]
    padded = F.pad(centre, (1, 0, 0, 0), "replicate")
    # The noise power that is left in the difference of two block means.
    noise = _power(padded[..., 1:] - padded[..., :-1]) / 64
    ratings = []
    for difference, distance in differences:
        ratio = torch.zeros_like(difference)
        for reference, apart in references:
            expected = reference.maximum(noise) * max(1, distance / apart) ** 2
            # A missing neighbour is a copy of another plane, and says nothing.
            ratio = ratio.maximum(difference / expected.clamp(min=_TINY) * (reference > 0))
        ratings.append(_ramp(ratio, _TOO_DIFFERENT))
    return ratings


def _power(images: Tensor) -> Tensor:
    """Return the mean square [N, 1, 1, 1] of each image."""
    return images.square().mean((1, 2, 3), keepdim=True)


def _ramp(values: Tensor, limits: tuple[float, float]) -> Tensor:
    """Map `values` linearly to 0 at the lower of `limits` and 1 at the upper, clipping the rest."""
    low, high = limits
    return ((values - low) / (high - low)).clamp(0, 1)
