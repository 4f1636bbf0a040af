"""Restoration: outputs against targets, both [N, C, H, W] with white at 1."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.reports.metrics import PSNR
from scotopic.runs.results import Biases

HIGHEST_PSNR = PSNR.widest  # An exact copy would score infinity.
BANDS = 16

_WINDOW, _SIGMA = 11, 1.5
_STABILISERS = (0.01**2, 0.03**2)


def psnr(outputs: Tensor, targets: Tensor) -> Tensor:
    """−10·log₁₀ of each image's mean squared error, [N]."""
    errors = (outputs - targets).square_().flatten(1).mean(1, dtype=torch.float64)
    return (-10 * errors.log10()).clamp(max=HIGHEST_PSNR)


def fitted_psnr(outputs: Tensor, targets: Tensor) -> Tensor:
    """PSNR after the gain and the offset that bring each output nearest its target, [N]."""
    ours, theirs = (one - one.mean((1, 2, 3), keepdim=True) for one in (outputs, targets))
    gain = (ours * theirs).mean((1, 2, 3), keepdim=True) / ours.square().mean(
        (1, 2, 3), keepdim=True
    )
    return psnr(gain.nan_to_num(0, 0, 0) * ours, theirs)


def light_sums(outputs: Tensor, references: Tensor, guide: Tensor) -> dict[str, Tensor]:
    """The light [N, 2] of both, in all pixels and in the brightest hundredth of the `guide`."""
    both = outputs, references
    return {
        "light": torch.stack([one.mean((1, 2, 3), dtype=torch.float64) for one in both], 1),
        "bright": torch.stack([where_brightest(one, guide) for one in both], 1),
    }


def where_brightest(values: Tensor, guide: Tensor) -> Tensor:
    """The mean [N] of `values` in the brightest hundredth of each channel of the `guide`."""
    smooth = F.avg_pool2d(guide, 3, 1, 1, count_include_pad=False).flatten(2)
    brightest = smooth.topk(max(1, smooth.shape[2] // 100), sorted=False).indices
    return values.flatten(2).gather(2, brightest).mean((1, 2), dtype=torch.float64)


def biases(sums: Mapping[str, Tensor]) -> Biases:
    """Measure the share by which the outputs have more light than the references."""

    def excess(pairs: Tensor) -> float:
        ours, theirs = pairs.T
        return float((ours - theirs).sum() / theirs.abs().sum().clamp(min=1e-30))

    return {"bias": excess(sums["light"]), "bright_bias": excess(sums["bright"])}


def ssim(outputs: Tensor, targets: Tensor) -> Tensor:
    """Structural similarity, [N]: the mean over channels and Gaussian windows in the image."""

    def local_mean(values: Tensor) -> Tensor:
        planes = values.flatten(0, 1)[:, None]
        for axis in (2, 3):
            size = min(_WINDOW, planes.shape[axis])
            taps = (-(((torch.arange(size) - (size - 1) / 2) / _SIGMA) ** 2) / 2).softmax(0)
            count = planes.shape[axis] - size + 1
            total = torch.zeros_like(planes.narrow(axis, 0, count))
            for start, tap in enumerate(taps.tolist()):
                total.add_(planes.narrow(axis, start, count), alpha=tap)
            planes = total
        return planes.reshape(len(values), -1)

    first, second = _STABILISERS
    ours, theirs = local_mean(outputs), local_mean(targets)
    product, squares = ours * theirs, ours.square() + theirs.square()
    covariance = local_mean(outputs * targets) - product
    variances = local_mean(outputs.square() + targets.square()) - squares
    similarity = (2 * product + first) * (2 * covariance + second)
    return (similarity / ((squares + first) * (variances + second))).mean(1).double()


def spectrum(images: Tensor) -> Tensor:
    """The power in dB, [N, BANDS], in equal rings of frequency up to half a cycle a pixel.

    A ring that a small image has no frequency in is NaN. White noise has its variance in each.
    """
    height, width = images.shape[2:]
    window = torch.hann_window(height + 1)[1:, None] * torch.hann_window(width + 1)[1:]
    centred = (images - images.mean((2, 3), keepdim=True)) * window
    power = torch.fft.rfft2(centred).abs().square_().mean(1).flatten(1) / window.square().sum()
    radii = torch.hypot(torch.fft.fftfreq(height)[:, None], torch.fft.rfftfreq(width)).flatten()
    rings = (radii * 2 * BANDS).ceil().long().clamp(max=BANDS + 1)  # Ring 0 is the mean.
    sums = power.new_zeros(len(images), BANDS + 2, dtype=torch.float64).index_add_(
        1, rings, power.double()
    )
    counts = F.pad(rings.bincount(), (0, BANDS + 2))[: BANDS + 2]
    return torch.clamp(10 * (sums / counts)[:, 1:-1].log10(), min=-HIGHEST_PSNR)
