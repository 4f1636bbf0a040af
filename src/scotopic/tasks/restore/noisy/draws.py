"""Draw fresh noise like a file's own, and tell what of a residual such noise can explain."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.tasks.restore.noisy.noise import Noise, cosines

_ALIKE = 256  # Pixels of like brightness, among which residuals change places.
_BANDS = ((1, 3), (2, 4), (4, 8), (0, 16))  # σ of the blur that ends a band, and of its window.
_CHANCE = 5  # Deviations of the noise's own power in a window, which it seldom passes.
_REMOVED = 0.95  # At 1 the network never meets real noise, and learns its own artefacts.
_RETURNED = 0.55


def coloured(white: Tensor, noise: Noise) -> Tensor:
    """`white` [..., C, H, W] with the correlations of `noise`, and still a variance of 1."""
    if not noise.correlated and white.shape[-3] == 1:
        return white
    gains = F.interpolate(torch.from_numpy(noise.roots), white.shape[-2:], mode="bilinear")
    mixed = (gains * torch.from_numpy(cosines(white.numpy())).unsqueeze(-4)).sum(-3)
    return torch.from_numpy(cosines(mixed.numpy(), inverse=True))


def gratings(size: Sequence[int], draws: Tensor) -> Tensor:
    """Fine patterns [N, 1, H, W] with a deviation of about 1, each on one side of a straight edge.

    `draws` [N, 6] are uniform.
    """
    places = torch.stack(torch.meshgrid([torch.arange(n) - n / 2 for n in size], indexing="ij"), 2)
    first, second, edge = (places @ (2 * draws - 1).view(-1, 2).T).unflatten(2, (-1, 3)).unbind(3)
    waves = (torch.pi * first).sin() + (torch.pi * second).sin()
    return torch.movedim(waves * (edge > 0), 2, 0)[:, None]


def shuffled(residuals: Tensor, light: Tensor, otherwise: Tensor, shifts: Tensor) -> Tensor:
    """White noise of variance 1, made of the `residuals` of other pixels with the same `light`.

    So it is as skewed and as sparse as the real noise, which a network would otherwise keep.
    All are [N, C, H, W], and `shifts` [N, C] are uniform draws. The residuals are in units of the
    noise's deviation; where they are far smaller, as before training, `otherwise` stands.
    """
    size = min(_ALIKE, light[0, 0].numel())
    order = torch.from_numpy(light.flatten(2).numpy().argsort())
    order = order[..., : order.shape[2] // size * size]
    drawn = residuals.flatten(2).gather(2, order).unflatten(2, (-1, size))
    moved = torch.arange(size) + (size * (0.25 + shifts / 2)).long()[..., None, None]
    drawn = drawn.gather(3, (moved % size).expand_as(drawn))
    std, mean = torch.std_mean(drawn, 3, keepdim=True)
    usual = otherwise.flatten(2).gather(2, order).view_as(drawn)
    drawn = ((drawn - mean) / std).where(std > 0.3, usual)
    return otherwise.flatten(2).scatter(2, order, drawn.flatten(2)).view_as(light)


def structure_in(residuals: Tensor, sample: Tensor, deviations: Tensor) -> Tensor:
    """The part of `residuals` that noise like `sample` cannot explain. All are [N, C, H, W]."""
    found = residuals.clone()
    for (own, noise), window in _bands(residuals, sample):
        found -= own * _enlarged(_explained(*_local_powers([own, noise, deviations], window)), own)
    return found


def to_remove(noisy: Tensor, light: Tensor, sample: Tensor, deviations: Tensor) -> Tensor:
    """What to take from `noisy` to get a training target, given its denoised `light`.

    A denoiser shrinks faint detail, so one that learnt from its own outputs would lose it all.
    The more of a band it keeps, the more of that band's residual is therefore left in as well.
    Single photons are spared this, because they would then pass for detail.
    """
    squares = (sample / deviations).square()
    kurtosis = squares.square().mean((2, 3), keepdim=True) / squares.mean((2, 3), keepdim=True) ** 2
    returned = _RETURNED * (4 / kurtosis).nan_to_num(1).clamp(max=1)
    found = torch.zeros_like(noisy)
    for (own, noise, kept), window in _bands(noisy - light, sample, light - blurred(light, 8)):
        *powers, after, before = _local_powers([own, noise, deviations, kept, kept + own], window)
        gain = (after / before.clamp(min=1e-30)).clamp(max=1).sqrt()
        found += own * _enlarged(_explained(*powers) / (1 + returned * gain), own)
    return _REMOVED * found


def _bands(*images: Tensor) -> Iterator[tuple[Tensor, float]]:
    """Each band of frequencies of all `images`, with the window in which to take its power."""
    whole = finer = torch.stack(images)
    for sigma, window in _BANDS:
        coarser = blurred(whole, sigma) if sigma else torch.zeros_like(whole)
        yield finer - coarser, window
        finer = coarser


def _local_powers(images: list[Tensor], window: float) -> Tensor:
    """They are smooth, so they are taken at a quarter of the resolution."""
    squares = torch.stack(images).square_()
    down, across = (_coarse(size, window) for size in squares.shape[-2:])
    return down @ (squares @ across.T)


@lru_cache(32)
def _coarse(size: int, sigma: float) -> Tensor:
    return _gaussian(size, sigma)[torch.linspace(0, size - 1, size // 4 + 1).round().long()]


def _enlarged(shares: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(shares, like.shape[-2:], mode="bilinear", align_corners=True)


def _explained(found: Tensor, drawn: Tensor, spread: Tensor) -> Tensor:
    """The share of the `found` power that noise like that `drawn` could reach."""
    ratios = drawn / spread.clamp(min=1e-30)
    std, mean = torch.std_mean(ratios, (2, 3), correction=0, keepdim=True)
    return torch.clamp((mean + _CHANCE * std) * spread / found.clamp(min=1e-30), max=1)


def blurred(images: Tensor, sigma: float) -> Tensor:
    height, width = images.shape[-2:]
    return ((images @ _gaussian(width, sigma).T).mT.contiguous() @ _gaussian(height, sigma).T).mT


@lru_cache(32)
def _gaussian(size: int, sigma: float) -> Tensor:
    """Its far tails are cut, since denormal numbers are slow."""
    steps = torch.arange(size) / sigma
    distances = (steps[:, None] - steps).square()
    return (-distances / 2).where(distances <= 16, -torch.inf).softmax(1)
