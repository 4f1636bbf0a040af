"""Wide residual networks (Zagoruyko and Komodakis, 2016), without dropout."""

from collections.abc import Sequence

from torch import Tensor, nn

from scotopic.models.layout import strides


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    """Build a `size`×`size` convolution without a bias, with Kaiming's initial weights."""
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def _activation(channels: int) -> nn.Module:
    """Build a BatchNorm layer followed by a ReLU."""
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


class Block(nn.Module):
    """A residual block of two pre-activated 3×3 convolutions."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activation = _activation(inputs)
        self.residual = nn.Sequential(
            _convolution(inputs, outputs, 3, stride),
            _activation(outputs),
            _convolution(outputs, outputs, 3),
        )
        reshapes = inputs != outputs or stride != 1
        self.projection = _convolution(inputs, outputs, 1, stride) if reshapes else None

    def forward(self, features: Tensor) -> Tensor:
        active = self.activation(features)
        shortcut = features if self.projection is None else self.projection(active)
        residual: Tensor = self.residual(active)
        return residual.add_(shortcut)


def wide_resnet(shape: Sequence[int], outputs: int, *, depth: int, width: int) -> nn.Module:
    """Build a wide residual network for images of `shape` (C, H, W), with `outputs` logits.

    It has three stages of (depth − 4)/6 blocks, with 16, 32 and 64 times `width` channels.
    """
    channels = 16
    layers: list[nn.Module] = [_convolution(shape[0], channels, 3)]
    for base, stride in zip((16, 32, 64), [1, *strides(shape[1:], 2)], strict=True):
        for block in range((depth - 4) // 6):
            layers.append(Block(channels, base * width, stride if block == 0 else 1))
            channels = base * width
    head = [_activation(channels), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, *head, nn.Linear(channels, outputs))
