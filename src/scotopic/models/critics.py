"""Critic networks for adversarial training, which map each output of a model to one score.

Neither has BatchNorm, which would make one example's score depend on the others.
"""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

_LEAK = 0.2


def critic_for(outputs: Sequence[int], width: int) -> nn.Module:
    """Build a critic for model outputs whose shape per example is (values,) or (C, H, W)."""
    return vector_critic(outputs[0], width) if len(outputs) == 1 else PatchCritic(outputs[0], width)


def vector_critic(values: int, width: int) -> nn.Module:
    """Build a multilayer perceptron that maps vectors [N, values] to scores [N]."""
    return nn.Sequential(
        nn.Linear(values, 4 * width),
        nn.LeakyReLU(_LEAK),
        nn.Linear(4 * width, 4 * width),
        nn.LeakyReLU(_LEAK),
        nn.Linear(4 * width, 1, bias=False),
        nn.Flatten(0),
    )


class PatchCritic(nn.Module):
    """A convolutional critic that scores an image's texture, in patches of 19×19 pixels.

    Local means are subtracted first, so that it judges only texture. The sum of the patch scores is
    divided by the square root of their number. The gradient's norm, which the gradient penalty
    holds at 1, then does not depend on the image's size.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, width, 3, stride=2, padding=1),
            nn.LeakyReLU(_LEAK),
            nn.Conv2d(width, 2 * width, 3, stride=2, padding=1),
            nn.LeakyReLU(_LEAK),
            nn.Conv2d(2 * width, 2 * width, 3, stride=2, padding=1),
            nn.LeakyReLU(_LEAK),
            nn.Conv2d(2 * width, 1, 1, bias=False),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Return one score [N] for the texture of each of `images` [N, C, H, W]."""
        local_means = F.avg_pool2d(images, 5, 1, 2, count_include_pad=False)
        scores: Tensor = self.layers(images - local_means).flatten(1)
        return scores.sum(1).div(scores.shape[1] ** 0.5)
