"""The model `unet`: a small image-to-image network.

It has no normalisation layers, so a pixel's output depends on its neighbourhood alone, and tiles
fit together exactly. Each 2×2 block of pixels starts as one position, which spares the slow thin
layers at full resolution.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

STRIDE = 8  # Sides must be multiples of this.

_WIDTHS = (32, 64, 96)
_FALLOFF = 0.7  # A plane's initial weights shrink by this factor for each step of distance.


class _Block(nn.Module):
    """A residual block of two 3×3 convolutions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features.add(self.second(self.first(features).relu_()))


class _Level(nn.Module):
    """One resolution of the U-Net, which contains all the coarser ones."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        width, coarser, *rest = widths
        self.before, self.after = _Block(width), _Block(width)
        self.inner = nn.Sequential(
            nn.Conv2d(width, coarser, 2, stride=2),
            _Level(widths[1:]) if rest else _Block(coarser),
            nn.ConvTranspose2d(coarser, width, 2, stride=2),
        )

    def forward(self, features: Tensor) -> Tensor:
        features = self.before(features)
        result: Tensor = self.after(features + self.inner(features))
        return result


class UNet(nn.Module):
    """A residual U-Net that maps stacked planes [N, planes·C, H, W] to an image [N, C, H, W].

    The first plane is the image to restore, and any others are its neighbours. The network predicts
    a correction to add to the first plane.

    With `gate`, it also learns what fraction of each input pixel to keep, and `gate` is the initial
    fraction. Then it need not carry strong noise through its layers only to subtract it.
    """

    def __init__(
        self, channels: int, width: int = _WIDTHS[0], planes: int = 1, gate: float | None = None
    ) -> None:
        super().__init__()
        last = nn.Conv2d(width, 4 * channels * (2 if gate else 1), 3, padding=1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        if gate and last.bias is not None:
            nn.init.constant_(last.bias[4 * channels :], math.log(gate / (2 - gate)) / 2)
        first = nn.Conv2d(planes * channels, width, 6, stride=2, padding=2)
        _start_as_average(first.weight, planes)
        body = _Level([max(width, default) for default in _WIDTHS])
        self.layers = nn.Sequential(first, body, last, nn.PixelShuffle(2))
        self._channels, self._gated = channels, bool(gate)

    def forward(self, images: Tensor) -> Tensor:
        """Restore the first plane of `images` [N, planes·C, H, W], and return it as [N, C, H, W].

        H and W must be multiples of `STRIDE`.
        """
        first_plane, predicted = images[:, : self._channels], self.layers(images)
        if not self._gated:
            return first_plane.add(predicted)
        added, gates = predicted.to(first_plane.dtype).chunk(2, 1)
        return first_plane.mul(1 + gates.tanh()).add(added)


@torch.no_grad()
def _start_as_average(weight: Tensor, planes: int) -> None:
    """Initialise the first layer's `weight` in place, to act on a weighted mean of the planes.

    Every plane gets the first plane's kernels, since different kernels would add up only noise. The
    planes lie at the distances 0, 1, 1, 2, 2, ... from the first, and farther ones weigh less.
    """
    shares = _FALLOFF ** (torch.arange(1, planes + 1) // 2)
    shares /= shares.square().mean().sqrt()
    weight.copy_(torch.cat([weight.chunk(planes, 1)[0] * share for share in shares], 1))


def width_for(channels: int) -> int:
    """Return the U-Net's first-layer width for images with this number of `channels`.

    It is twice the number of values in a 2×2 block, rounded up to a multiple of 16, and kept
    between 32 and 96.
    """
    return min(_WIDTHS[-1], max(_WIDTHS[0], -(-8 * channels // 16) * 16))
