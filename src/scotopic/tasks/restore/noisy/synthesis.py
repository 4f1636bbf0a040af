"""Synthesise noise like a file's own, and find the part of a residual that such noise explains.

A residual is a noisy image minus its denoised version.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.tasks.restore.noisy.noise import Noise, dct

# Residuals are shuffled within groups of this many pixels of similar brightness.
_SHUFFLE_GROUP = 256
# For each frequency band: the σ of the blur that bounds it, and the σ of the window in which its
# power is measured.
_BANDS = ((1, 3), (2, 4), (4, 8), (0, 16))
# The local power of pure noise rarely exceeds its mean by this many standard deviations.
_CHANCE_DEVIATIONS = 5
# The fraction of the noise that is removed from a target. At 1, the network would never see real
# noise, and would learn its own artefacts.
_REMOVED = 0.95
# How strongly a band's residual is left in where the denoiser keeps that band.
_RETURNED = 0.55


def coloured(white: Tensor, noise: Noise) -> Tensor:
    """Give `white` noise [..., C, H, W] the spatial and channel correlations of `noise`.

    The variance stays 1.
    """
    if not noise.correlated and white.shape[-3] == 1:
        return white
    gains = F.interpolate(torch.from_numpy(noise.roots), white.shape[-2:], mode="bilinear")
    mixed = (gains * torch.from_numpy(dct(white.numpy())).unsqueeze(-4)).sum(-3)
    return torch.from_numpy(dct(mixed.numpy(), inverse=True))


def gratings(size: Sequence[int], draws: Tensor) -> Tensor:
    """Generate fine sinusoidal patterns [N, 1, H, W], each on one side of a straight edge.

    `size` is (H, W), and `draws` [N, 6] are uniform random numbers that set the frequencies and the
    edge. The patterns have a standard deviation of about 1.
    """
    places = torch.stack(torch.meshgrid([torch.arange(n) - n / 2 for n in size], indexing="ij"), 2)
    first, second, edge = (places @ (2 * draws - 1).view(-1, 2).T).unflatten(2, (-1, 3)).unbind(3)
    waves = (torch.pi * first).sin() + (torch.pi * second).sin()
    return torch.movedim(waves * (edge > 0), 2, 0)[:, None]


def shuffled_residuals(
    residuals: Tensor, light: Tensor, fallback: Tensor, shifts: Tensor
) -> Tensor:
    """Make white noise of variance 1 by shuffling `residuals` among pixels of similar brightness.

    The result is as skewed and as sparse as the real noise. A network that was trained on Gaussian
    noise would keep those features.

    Args:
        residuals: [N, C, H, W], in units of the noise's standard deviation.
        light: The denoised images [N, C, H, W], which give each pixel's brightness.
        fallback: Noise [N, C, H, W] that is used where the residuals are far too small, as they are
            before the network has learned anything.
        shifts: Uniform random numbers [N, C] that decide the shuffle.
    """
    size = min(_SHUFFLE_GROUP, light[0, 0].numel())
    order = torch.from_numpy(light.flatten(2).numpy().argsort())
    order = order[..., : order.shape[2] // size * size]
    drawn = residuals.flatten(2).gather(2, order).unflatten(2, (-1, size))
    moved = torch.arange(size) + (size * (0.25 + shifts / 2)).long()[..., None, None]
    drawn = drawn.gather(3, (moved % size).expand_as(drawn))
    std, mean = torch.std_mean(drawn, 3, keepdim=True)
    usual = fallback.flatten(2).gather(2, order).view_as(drawn)
    drawn = ((drawn - mean) / std).where(std > 0.3, usual)
    return fallback.flatten(2).scatter(2, order, drawn.flatten(2)).view_as(light)


def structure_in(residuals: Tensor, sample: Tensor, deviations: Tensor) -> Tensor:
    """Return the part of `residuals` that is too strong to be noise, and so is lost detail.

    `sample` is a draw of the noise, and `deviations` its standard deviation at each pixel. All are
    [N, C, H, W].
    """
    structure = residuals.clone()
    for (band, noise), window in _bands(residuals, sample):
        structure -= band * _enlarged(
            _explained_share(*_local_powers([band, noise, deviations], window)), band
        )
    return structure


def removable_noise(noisy: Tensor, light: Tensor, sample: Tensor, deviations: Tensor) -> Tensor:
    """Return what to subtract from `noisy` to get a training target.

    It is the part of the residual `noisy - light` that noise can explain, where `light` is the
    denoised image. `sample` is a draw of the noise, and `deviations` its standard deviation at each
    pixel. All are [N, C, H, W].

    A denoiser shrinks faint detail, so one that learned from its own outputs would lose it all.
    Therefore, the more of a frequency band it keeps, the more of that band's residual is left in as
    well. Less is left in for sparse noise, because single photons would then pass for detail.
    """
    squares = (sample / deviations).square()
    kurtosis = squares.square().mean((2, 3), keepdim=True) / squares.mean((2, 3), keepdim=True) ** 2
    returned = _RETURNED * (4 / kurtosis).nan_to_num(1).clamp(max=1)
    removed = torch.zeros_like(noisy)
    for (band, noise, kept), window in _bands(noisy - light, sample, light - blurred(light, 8)):
        *powers, after, before = _local_powers([band, noise, deviations, kept, kept + band], window)
        gain = (after / before.clamp(min=1e-30)).clamp(max=1).sqrt()
        removed += band * _enlarged(_explained_share(*powers) / (1 + returned * gain), band)
    return _REMOVED * removed


def _bands(*images: Tensor) -> Iterator[tuple[Tensor, float]]:
    """Split `images` into four spatial frequency bands, and yield them from the finest.

    Each band has the images stacked along a new first axis. It comes with the σ, in pixels, of the
    window in which its local power is to be measured.
    """
    whole = finer = torch.stack(images)
    for sigma, window in _BANDS:
        coarser = blurred(whole, sigma) if sigma else torch.zeros_like(whole)
        yield finer - coarser, window
        finer = coarser


def _local_powers(images: list[Tensor], window: float) -> Tensor:
    """Return the local mean square of each of `images`, in a Gaussian window with σ = `window`.

    These maps are smooth, so they are computed at a quarter of the resolution.
    """
    squares = torch.stack(images).square_()
    down, across = (_coarse_blur_matrix(size, window) for size in squares.shape[-2:])
    return down @ (squares @ across.T)


@lru_cache(32)
def _coarse_blur_matrix(size: int, sigma: float) -> Tensor:
    """Return the matrix that blurs an axis of `size` pixels and keeps about every fourth one."""
    return _blur_matrix(size, sigma)[torch.linspace(0, size - 1, size // 4 + 1).round().long()]


def _enlarged(shares: Tensor, like: Tensor) -> Tensor:
    """Resize the coarse maps `shares` to the height and width of `like`."""
    return F.interpolate(shares, like.shape[-2:], mode="bilinear", align_corners=True)


def _explained_share(residual_power: Tensor, sample_power: Tensor, variance: Tensor) -> Tensor:
    """Return the fraction, at most 1, of a residual's local power that noise could account for.

    `sample_power` is the local power of a draw of the noise, and `variance` is its expected local
    variance.
    """
    ratios = sample_power / variance.clamp(min=1e-30)
    std, mean = torch.std_mean(ratios, (2, 3), correction=0, keepdim=True)
    return torch.clamp(
        (mean + _CHANCE_DEVIATIONS * std) * variance / residual_power.clamp(min=1e-30), max=1
    )


def blurred(images: Tensor, sigma: float) -> Tensor:
    """Blur the last two axes of `images` with a Gaussian of standard deviation `sigma` pixels."""
    height, width = images.shape[-2:]
    return (
        (images @ _blur_matrix(width, sigma).T).mT.contiguous() @ _blur_matrix(height, sigma).T
    ).mT


@lru_cache(32)
def _blur_matrix(size: int, sigma: float) -> Tensor:
    """Return the matrix [size, size] that applies a Gaussian blur along one axis.

    The far tails are set to zero, because arithmetic on denormal numbers is slow.
    """
    steps = torch.arange(size) / sigma
    distances = (steps[:, None] - steps).square()
    return (-distances / 2).where(distances <= 16, -torch.inf).softmax(1)
