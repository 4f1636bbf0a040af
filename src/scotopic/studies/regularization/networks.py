"""The networks of the adversarial regularization paper.

None has dropout or normalisation, and all start from uniformly distributed weights. The paper
specifies the deep networks' layers and blocks, but not their widths or pooling, which we chose.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

TWO_LAYER = "two-layer"


@dataclass(frozen=True)
class Architecture:
    """The description of one of the paper's deep networks.

    Attributes:
        paper_epochs: The epochs to convergence in the paper's Table 1, without the critic and
            with it.
        convolutional: Whether the hidden layers are convolutions or fully connected layers.
        dense: Whether the output layer sees the output of every block, as in a DenseNet.
        pool: The class of the pooling layer that follows the first convolution.
        l1: The weight of the L1 penalty on the parameters.
        l2: The weight of the L2 penalty on the parameters.
    """

    paper_epochs: tuple[int, int]
    convolutional: bool = True
    dense: bool = False
    pool: Callable[..., nn.Module] = nn.MaxPool2d
    l1: float = 0
    l2: float = 0


DEEP_NETWORKS = {
    "MLP-Deep": Architecture((391, 55), convolutional=False),
    "CNN-ResNet": Architecture((215, 41)),
    "CNN-DenseNet": Architecture((163, 39), dense=True),
    "CNN-DenseNet-L1": Architecture((1000, 39), dense=True, l1=1e-6),
    "CNN-DenseNet-L2": Architecture((155, 39), dense=True, l2=1e-5),
    "CNN-ResNet-AvgPool": Architecture((109, 29), pool=nn.AvgPool2d),
}


class _DeepNetwork(nn.Module):
    """A network of six layers: an input layer, two residual blocks, and an output layer.

    In a dense architecture, the output layer sees the outputs of the input layer and of both
    blocks.
    """

    def __init__(
        self, architecture: Architecture, shape: Sequence[int], width: int, outputs: int
    ) -> None:
        super().__init__()
        self._dense, (channels, *sides) = architecture.dense, shape
        if architecture.convolutional:
            first = nn.Conv2d(channels, width, 5, stride=2, padding=2)
            self.first = nn.Sequential(first, architecture.pool(2, ceil_mode=True), nn.ReLU())
            features = width * math.prod(math.ceil(side / 4) for side in sides)
        else:
            features = 8 * width
            self.first = nn.Sequential(
                nn.Flatten(), nn.Linear(math.prod(shape), features), nn.ELU()
            )

        def layer() -> nn.Module:
            return (
                nn.Conv2d(width, width, 3, padding=1)
                if architecture.convolutional
                else nn.Linear(features, features)
            )

        self.blocks = nn.ModuleList(
            nn.Sequential(layer(), self.first[-1], layer()) for _ in range(2)
        )
        self.last = nn.Linear(features * (3 if architecture.dense else 1), outputs)

    def forward(self, images: Tensor) -> Tensor:
        activations = [self.first(images)]
        for block in self.blocks:
            activations.append(self.first[-1](activations[-1] + block(activations[-1])))
        outputs: Tensor = self.last(
            (torch.cat(activations, 1) if self._dense else activations[-1]).flatten(1)
        )
        return outputs


def build_network(name: str, shape: Sequence[int], width: int, outputs: int) -> nn.Module:
    """Build the network called `name` for images of `shape` (C, H, W).

    `name` is `TWO_LAYER` or a key of `DEEP_NETWORKS`. `width` is the number of hidden units of a
    two-layer network, or the channels of a convolutional one. The deep MLP has 8 × `width` units.
    """
    if name != TWO_LAYER:
        return _DeepNetwork(DEEP_NETWORKS[name], shape, width, outputs)
    hidden, top = (
        nn.Linear(math.prod(shape), width, bias=False),
        nn.Linear(width, outputs, bias=False),
    )
    return nn.Sequential(nn.Flatten(), hidden, nn.ReLU(), top)


def outer_weights(network: nn.Module) -> tuple[Tensor, Tensor]:
    """Return the weight tensors of the network's first layer and of its last layer."""
    first, *_, last = (parameter for parameter in network.parameters() if parameter.ndim > 1)
    return first, last
