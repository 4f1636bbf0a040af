"""`small`: four convolutions, which train in minutes on two cores."""

from collections.abc import Sequence

from torch import Tensor, nn

from scotopic.models.strides import strides

_WIDTHS = (32, 64, 128, 256)


class GlobalMaxPool(nn.Module):
    """[N, C, H, W] to [N, C]."""

    def forward(self, features: Tensor) -> Tensor:
        return features.amax((2, 3))


def small(shape: Sequence[int], outputs: int) -> nn.Module:
    """Four times convolution, BatchNorm, max pooling and ReLU; then a linear layer."""
    pools = [nn.MaxPool2d(stride, ceil_mode=True) for stride in strides(shape[1:], 3)]
    layers: list[nn.Module] = []
    channels = shape[0]
    for width, pool in zip(_WIDTHS, [*pools, GlobalMaxPool()], strict=True):
        convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        # ReLU commutes with max pooling, and has a quarter of the work after it.
        layers += [convolution, nn.BatchNorm2d(width), pool, nn.ReLU()]
        channels = width
    return nn.Sequential(*layers, nn.Linear(channels, outputs))
