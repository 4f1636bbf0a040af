"""The model `fast`: a network that learns in few steps, based on airbench (Jordan, 2024)."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.options.models import DEFAULT_FAST_WIDTH

# Added to each variance of the standardised patches. The faintest directions are mostly noise,
# which a lower floor would amplify.
_FLOOR = 0.1
_LARGEST_FOR_THREE_STAGES = 48
_LOGIT_SCALE = 3 / 8


class Whitening(nn.Module):
    """A fixed convolution that whitens each 2×2 patch. It is fitted once, and never trained.

    It projects a patch onto the principal axes, and divides by about their standard deviations.
    """

    kernel: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        patch = [2 if side > 2 else 1 for side in shape[1:]]
        count = shape[0] * patch[0] * patch[1]
        self.register_buffer("kernel", torch.eye(count).view(count, shape[0], *patch))

    @torch.no_grad()
    def fit(self, images: Tensor) -> None:
        """Fit the kernel to the patch covariance of standardised `images` [N, C, H, W]."""
        size = self.kernel.shape[2], self.kernel.shape[3]
        patches = F.unfold(images, size, stride=3).transpose(1, 2).flatten(0, 1).double()
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        self.kernel.copy_((axes / (variances + _FLOOR).sqrt()).T.flip(0).reshape(self.kernel.shape))

    def forward(self, images: Tensor) -> Tensor:
        return F.conv2d(images, self.kernel)


class MeanPool(nn.Module):
    """Global average pooling, from [N, C, H, W] to [N, C], multiplied by 3/8.

    The factor makes the last layer learn at the same rate as the others.
    """

    def forward(self, features: Tensor) -> Tensor:
        return features.mean((2, 3)) * _LOGIT_SCALE


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    """Build a 3×3 convolution that starts as a scaled identity, with any extra outputs random."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    with torch.no_grad():
        nn.init.dirac_(layer.weight[:inputs])
        layer.weight.mul_(outputs**0.5 / layer.weight.norm())
    return layer


def _activation(channels: int) -> list[nn.Module]:
    """Return a BatchNorm layer whose scale is not trained, followed by a GELU."""
    norm = nn.BatchNorm2d(channels, momentum=0.3)
    norm.weight.requires_grad_(False)  # The next convolution can scale each channel.
    return [norm, nn.GELU()]


def fast(shape: Sequence[int], outputs: int, width: int = DEFAULT_FAST_WIDTH) -> nn.Module:
    """Build the `fast` network for images of `shape` (C, H, W), with `outputs` logits.

    It consists of a whitening layer, several stages of convolution, pooling and convolution, a
    global mean, and a linear layer. The last three stages have `width`, 3·`width` and 3·`width`
    channels. Larger images get narrower stages before those.
    """
    whitening = Whitening(shape)
    channels, _, *patch = whitening.kernel.shape
    size = [side - extent + 1 for side, extent in zip(shape[1:], patch, strict=True)]
    widths = [width, 3 * width, 3 * width]
    while max(size) >= _LARGEST_FOR_THREE_STAGES * 2 ** (len(widths) - 3):
        widths.insert(0, max(8, widths[0] // 2))
    stages = []
    for stage_width in widths:
        # BatchNorm needs two values for each channel, and a batch may be one image.
        down, across = (2 if side >= 4 else 1 for side in size)
        size = [size[0] // down, size[1] // across]
        first = [
            _convolution(channels, stage_width),
            nn.MaxPool2d((down, across)),
            *_activation(stage_width),
        ]
        stages.append(
            nn.Sequential(*first, _convolution(stage_width, stage_width), *_activation(stage_width))
        )
        channels = stage_width
    head = nn.Linear(channels, outputs, bias=False)
    nn.init.normal_(head.weight, std=0.03)
    layers = {"whitening": whitening, "stages": nn.Sequential(*stages), "pool": MeanPool()}
    return nn.Sequential(OrderedDict(layers | {"head": head}))
