"""The paper's networks. None has dropout or normalisation, and all start from uniform weights.

The paper gives the deep ones' layers and blocks. Their widths and their pooling are ours.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

TWO_LAYER = "two-layer"


@dataclass(frozen=True)
class Design:
    paper_epochs: tuple[int, int]  # In Table 1: without the critic, and with it.
    convolutional: bool = True
    dense: bool = False
    pool: Callable[..., nn.Module] = nn.MaxPool2d
    l1: float = 0
    l2: float = 0


DEEP = {
    "MLP-Deep": Design((391, 55), convolutional=False),
    "CNN-ResNet": Design((215, 41)),
    "CNN-DenseNet": Design((163, 39), dense=True),
    "CNN-DenseNet-L1": Design((1000, 39), dense=True, l1=1e-6),
    "CNN-DenseNet-L2": Design((155, 39), dense=True, l2=1e-5),
    "CNN-ResNet-AvgPool": Design((109, 29), pool=nn.AvgPool2d),
}


class _Deep(nn.Module):
    """A first layer, two residual blocks of two, and a last. A dense last sees every block."""

    def __init__(self, design: Design, shape: Sequence[int], width: int, outputs: int) -> None:
        super().__init__()
        self._dense, (channels, *sides) = design.dense, shape
        if design.convolutional:
            first = nn.Conv2d(channels, width, 5, stride=2, padding=2)
            self.first = nn.Sequential(first, design.pool(2, ceil_mode=True), nn.ReLU())
            features = width * math.prod(math.ceil(side / 4) for side in sides)
        else:
            features = 8 * width
            self.first = nn.Sequential(
                nn.Flatten(), nn.Linear(math.prod(shape), features), nn.ELU()
            )

        def layer() -> nn.Module:
            return (
                nn.Conv2d(width, width, 3, padding=1)
                if design.convolutional
                else nn.Linear(features, features)
            )

        self.blocks = nn.ModuleList(
            nn.Sequential(layer(), self.first[-1], layer()) for _ in range(2)
        )
        self.last = nn.Linear(features * (3 if design.dense else 1), outputs)

    def forward(self, images: Tensor) -> Tensor:
        seen = [self.first(images)]
        for block in self.blocks:
            seen.append(self.first[-1](seen[-1] + block(seen[-1])))
        outputs: Tensor = self.last((torch.cat(seen, 1) if self._dense else seen[-1]).flatten(1))
        return outputs


def network_for(name: str, shape: Sequence[int], width: int, outputs: int) -> nn.Module:
    if name != TWO_LAYER:
        return _Deep(DEEP[name], shape, width, outputs)
    hidden, top = (
        nn.Linear(math.prod(shape), width, bias=False),
        nn.Linear(width, outputs, bias=False),
    )
    return nn.Sequential(nn.Flatten(), hidden, nn.ReLU(), top)


def outer_weights(network: nn.Module) -> tuple[Tensor, Tensor]:
    """Of the first layer, and of the last."""
    first, *_, last = (one for one in network.parameters() if one.ndim > 1)
    return first, last
