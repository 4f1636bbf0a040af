"""Run the picture filters on one tile, and blend their results with weights fitted to the tile."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from scotopic.tasks.restore.picture.mixture import SIDE, mixture_filter
from scotopic.tasks.restore.picture.network import SelfTaughtNetwork
from scotopic.tasks.restore.picture.non_local import non_local_filter
from scotopic.tasks.restore.picture.observation import Observation
from scotopic.tasks.restore.picture.shrinkage import error_variances, shrink

_SMALL_PATCH = 8
# The strength of the noise that `choose_weights` adds, relative to the real noise.
_ADDED_NOISE = 0.5
# Half of a 90% interval, in posterior deviations. A Gaussian would need 1.645, but the estimate
# that stands in for the truth lacks the faintest detail, and so understates the error by a fifth.
_INTERVAL = 2.0


class Weights(NamedTuple):
    """The weights, each from 0 to 1, with which the denoisers' results are blended.

    `small_patches` is the share of the small-patch filter, against the mixture model of large
    patches. `network` is the share of the network, against the blend of those two.
    """

    small_patches: float
    network: float


@dataclass(frozen=True)
class Blend:
    """A denoiser that blends a mixture model of large patches, a small-patch filter and a network.

    The network is optional.

    If `thorough`, the small patches are filtered in groups. Otherwise each is filtered alone and
    fewer patches overlap, which is several times faster.
    """

    thorough: bool
    seed: int
    network: SelfTaughtNetwork | None = None

    def denoise(
        self, observation: Observation, weights: Weights, *, uncertainty: bool = False
    ) -> Tensor:
        """Denoise `observation`, and return layers [L, C, H, W] whose first is the clean plane.

        The values are in the plane's own units.

        With `uncertainty`, a second layer holds half the width of each pixel's 90% interval.

        `weights` sets the share of each filter, and of the network, in the result.
        """
        filtered = torch.lerp(*self._filtered(observation), weights.small_patches)
        layers = [observation.to_plane(filtered)]
        if self.network is not None and weights.network > 0:
            layers[0].lerp_(self._network_output(self.network, observation), weights.network)
        if uncertainty:
            variances = error_variances(observation, filtered, SIDE, SIDE // 4)
            layers.append(
                _INTERVAL * torch.tensordot(observation.unmixing.square(), variances, 1).sqrt()
            )
        return torch.stack(layers)

    def choose_weights(self, observation: Observation, most_network: float) -> Weights:
        """Choose the blending weights without a clean image, by splitting the noise in two.

        One noisy copy is denoised, and the weights are fitted to predict the other copy.

        For an observation y and a fresh draw n of its noise, the noise in y + a·n is uncorrelated
        with that in y − n/a. So the weights that bring an estimate from the first copy nearest to
        the second also bring it nearest to the truth, on average. That holds only roughly for a
        network that has trained on y, so its weight is at most `most_network`.
        """
        fresh = observation.draw_noise(Generator().manual_seed(self.seed))
        held_out = observation.to_plane(observation.values - fresh / _ADDED_NOISE)
        noisier = replace(
            observation,
            values=observation.values + _ADDED_NOISE * fresh,
            variances=observation.variances * (1 + _ADDED_NOISE**2),
        )
        large, small = map(observation.to_plane, self._filtered(noisier))
        small_patches = best_weight(large, small, held_out)
        if self.network is None:
            return Weights(small_patches, 0)
        learned = self._network_output(self.network, noisier, math.hypot(1, _ADDED_NOISE))
        network = best_weight(large.lerp(small, small_patches), learned, held_out)
        return Weights(small_patches, min(network, most_network))

    def _filtered(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """Return the results [K, H, W] of the large-patch mixture and of the small-patch filter."""
        generator = Generator().manual_seed(self.seed)
        large = mixture_filter(observation, 2 if self.thorough else 4, generator)
        if self.thorough:
            small = non_local_filter(observation, large, _SMALL_PATCH, _SMALL_PATCH // 2)
        else:
            small = shrink(observation, large, _SMALL_PATCH, _SMALL_PATCH // 2)
        return large, small

    def _network_output(
        self, network: SelfTaughtNetwork, observation: Observation, strength: float = 1
    ) -> Tensor:
        """Return the network's result [C, H, W], for noise `strength` times that of training."""
        symmetries = None if self.thorough else [0]
        return network.denoise(observation.to_plane(observation.values), symmetries, strength)


def best_weight(first: Tensor, second: Tensor, target: Tensor) -> float:
    """Find the weight in 0..1 for which `first.lerp(second, weight)` is nearest to `target`.

    All are [C, H, W]. Their means are ignored, since the output takes that of the input.
    """
    step, residual = (second - first).double(), (target - first).double()
    step -= step.mean((1, 2), keepdim=True)
    return float(torch.nan_to_num((step * residual).sum() / step.square().sum()).clamp(0, 1))
