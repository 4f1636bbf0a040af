"""Image quality measures that compare outputs with targets.

Both are [N, C, H, W], scaled so that white is 1.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.reports.metrics import PSNR
from scotopic.runs.results import Biases

HIGHEST_PSNR = PSNR.widest  # An exact copy would score infinity.
BANDS = 16

_WINDOW, _SIGMA = 11, 1.5  # The size and standard deviation of SSIM's Gaussian window.
_STABILISERS = (0.01**2, 0.03**2)  # SSIM's constants C₁ and C₂.


def psnr(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each image's peak signal-to-noise ratio [N] in dB, at most `HIGHEST_PSNR`.

    This is −10·log₁₀ of the mean squared error.
    """
    errors = (outputs - targets).square_().flatten(1).mean(1, dtype=torch.float64)
    return (-10 * errors.log10()).clamp(max=HIGHEST_PSNR)


def fitted_psnr(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each image's PSNR [N] after fitting its brightness and contrast to its target.

    Each output gets the gain and the offset that minimise its squared error.
    """
    centred_outputs, centred_targets = (
        images - images.mean((1, 2, 3), keepdim=True) for images in (outputs, targets)
    )
    gain = (centred_outputs * centred_targets).mean(
        (1, 2, 3), keepdim=True
    ) / centred_outputs.square().mean((1, 2, 3), keepdim=True)
    return psnr(gain.nan_to_num(0, 0, 0) * centred_outputs, centred_targets)


def light_sums(outputs: Tensor, references: Tensor, guide: Tensor) -> dict[str, Tensor]:
    """Measure the mean brightness of each output and of its reference, for `biases`.

    Return two tensors [N, 2], with the outputs in the first column: "light" averages all pixels,
    and "bright" averages the pixels that are among the brightest 1% of `guide`.
    """
    both = outputs, references
    return {
        "light": torch.stack([images.mean((1, 2, 3), dtype=torch.float64) for images in both], 1),
        "bright": torch.stack([where_brightest(images, guide) for images in both], 1),
    }


def where_brightest(values: Tensor, guide: Tensor) -> Tensor:
    """Average each image of `values` over the brightest 1% of each channel of `guide`.

    The guide is smoothed over 3×3 pixels first. The result is [N].
    """
    smooth = F.avg_pool2d(guide, 3, 1, 1, count_include_pad=False).flatten(2)
    brightest = smooth.topk(max(1, smooth.shape[2] // 100), sorted=False).indices
    return values.flatten(2).gather(2, brightest).mean((1, 2), dtype=torch.float64)


def biases(sums: Mapping[str, Tensor]) -> Biases:
    """Return the fraction by which the outputs are brighter than their references.

    `sums` is the result of `light_sums`. "bias" covers all pixels, and "bright_bias" the brightest
    1%.
    """

    def excess(pairs: Tensor) -> float:
        outputs, references = pairs.T
        return float((outputs - references).sum() / references.abs().sum().clamp(min=1e-30))

    return {"bias": excess(sums["light"]), "bright_bias": excess(sums["bright"])}


def ssim(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each image's structural similarity (SSIM) [N] to its target.

    It is the mean over the channels and over all Gaussian windows that lie inside the image.
    """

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

    c1, c2 = _STABILISERS
    output_means, target_means = local_mean(outputs), local_mean(targets)
    product, squares = output_means * target_means, output_means.square() + target_means.square()
    covariance = local_mean(outputs * targets) - product
    variances = local_mean(outputs.square() + targets.square()) - squares
    similarity = (2 * product + c1) * (2 * covariance + c2)
    return (similarity / ((squares + c1) * (variances + c2))).mean(1).double()


def spectrum(images: Tensor) -> Tensor:
    """Return each image's radially averaged power spectrum [N, BANDS] in dB.

    The bands are rings of equal width, up to half a cycle per pixel. A band is NaN if the image is
    too small to have a frequency in it. For white noise, the power in every band equals its
    variance.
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
