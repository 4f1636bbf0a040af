"""`unet`: a small image-to-image network.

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
_FALLOFF = 0.7  # Of the first weights, with each plane of distance.


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features.add(self.second(self.first(features).relu_()))


class _Level(nn.Module):
    """One resolution, with the coarser ones inside it."""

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
    """[N, planes·C, H, W] to [N, C, H, W]. It learns what to add to the first of the planes.

    With a `gate`, it also learns what share of each pixel's own value to keep, starting from that
    one. This spares it carrying strong noise through its layers only to subtract it.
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
        body = _Level([max(width, one) for one in _WIDTHS])
        self.layers = nn.Sequential(first, body, last, nn.PixelShuffle(2))
        self._channels, self._gated = channels, bool(gate)

    def forward(self, images: Tensor) -> Tensor:
        own, found = images[:, : self._channels], self.layers(images)
        if not self._gated:
            return own.add(found)
        added, gates = found.to(own.dtype).chunk(2, 1)
        return own.mul(1 + gates.tanh()).add(added)


@torch.no_grad()
def _start_as_average(weight: Tensor, planes: int) -> None:
    """Give every plane the first one's kernels, since unrelated ones would add up only noise.

    The planes lie at the distances 0, 1, 1, 2, 2, ...
    """
    shares = _FALLOFF ** (torch.arange(1, planes + 1) // 2)
    shares /= shares.square().mean().sqrt()
    weight.copy_(torch.cat([weight.chunk(planes, 1)[0] * share for share in shares], 1))


def width_for(channels: int) -> int:
    """Room for each 2×2 block of every channel, and as much again."""
    return min(_WIDTHS[-1], max(_WIDTHS[0], -(-8 * channels // 16) * 16))
