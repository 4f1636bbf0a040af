"""The model `small`: four convolutions, which train in minutes on two CPU cores."""

from collections.abc import Sequence

from torch import Tensor, nn

from scotopic.models.layout import strides

_WIDTHS = (32, 64, 128, 256)


class GlobalMaxPool(nn.Module):
    """Global max pooling, from [N, C, H, W] to [N, C], with the maxima divided by 4.

    They are large and all positive, and at full size they make the linear layer overshoot early in
    training, most of all under SharpDRO's doubled gradient.
    """

    def forward(self, features: Tensor) -> Tensor:
        """Return a quarter of each channel's maximum, as [N, C]."""
        return features.amax((2, 3)) / 4


def small(shape: Sequence[int], outputs: int) -> nn.Module:
    """Build a network of four convolutions and a linear layer, for images of `shape` (C, H, W).

    Each convolution is followed by max pooling, BatchNorm and ReLU.
    """
    layers: list[nn.Module] = []
    channels = shape[0]
    for width, stride in zip(_WIDTHS, [*strides(shape[1:], 3), None], strict=True):
        layers.append(nn.Conv2d(channels, width, 3, padding=1, bias=False))
        if stride is None:
            layers += [nn.BatchNorm2d(width), GlobalMaxPool(), nn.ReLU()]
        else:  # Pooling first leaves BatchNorm and ReLU a quarter of the work.
            layers += [nn.MaxPool2d(stride, ceil_mode=True), nn.BatchNorm2d(width), nn.ReLU()]
        channels = width
    return nn.Sequential(*layers, nn.Linear(channels, outputs))
