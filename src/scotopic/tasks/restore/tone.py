"""Estimate each image's gain and offset, for pairs whose targets each have their own exposure.

The network is trained on pairs that were normalised to one brightness, so it learns only the
picture's content. A small linear model, `Tone`, then predicts the brightness of each output.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

_BLOCK = 8
# The number of leading `brightness_features` that neither a gain nor an offset changes.
_INVARIANT_FEATURES = 3
# The other features are used only if they cut the error to this fraction.
_REQUIRED_ERROR_RATIO = 0.8


def block_means(images: Tensor) -> Tensor:
    """Average `images` [N, C, H, W] over 8×8 blocks, keeping the scene and little of the noise."""
    below, right = ((side + _BLOCK - 1) // _BLOCK * _BLOCK - side for side in images.shape[2:])
    return F.avg_pool2d(F.pad(images, (0, right, 0, below), "replicate"), _BLOCK)


def moments(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return each image's mean and standard deviation, both [N, 1, 1, 1]."""
    mean = images.mean((1, 2, 3), keepdim=True)
    return mean, (images - mean).square().mean((1, 2, 3), keepdim=True).clamp(min=1e-12).sqrt()


def brightness_levels(inputs: Tensor, targets: Tensor) -> Tensor:
    """Compute the shift and scale that bring each input and its target to a common brightness.

    The result [N, 2, 2] holds (shift, scale) for the input and then for the target. The first pair
    standardises the input. The second gives the target the same mean and contrast as that
    standardised input.
    """
    (mean, std), (_, input_contrast), (target_mean, target_contrast) = map(
        moments, (inputs, *map(block_means, (inputs, targets)))
    )
    return torch.cat([mean, std, target_mean, std * target_contrast / input_contrast], 1).view(
        -1, 2, 2
    )


def normalise_brightness(inputs: Tensor, targets: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    """Normalise `inputs` and `targets` with the shifts and scales from `brightness_levels`."""
    shifts, scales = levels[..., None, None, None].permute(2, 1, 0, 3, 4, 5)
    return (inputs - shifts[0]) / scales[0], (targets - shifts[1]) / scales[1]


def brightness_features(images: Tensor) -> Tensor:
    """Compute the six statistics [N, 6] of each image from which `Tone` predicts its brightness.

    The first three are the logarithms of the pixels' standard deviation, and of how far the block
    means reach below and above their mean, each divided by the block means' standard deviation. The
    others are the logarithm of that deviation, the mean, and the darkest block.
    """
    blocks = block_means(images)
    (mean, scene), (_, whole) = moments(blocks), moments(images)
    low, high = blocks.amin((1, 2, 3), keepdim=True), blocks.amax((1, 2, 3), keepdim=True)
    shape = torch.cat([whole, mean - low, high - mean], 1) / scene
    return torch.cat([shape.clamp(min=1e-3).log(), scene.log(), mean, low], 1).flatten(1)


@dataclass(frozen=True)
class Tone:
    """A linear model that predicts a log gain and an offset from `brightness_features`."""

    weights: Sequence[Sequence[float]]  # [1 + features, 2]
    # The range of each feature in training. Features are clipped to it, so that the model does not
    # extrapolate.
    lowest: Sequence[float]
    highest: Sequence[float]

    def applied(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """Apply to `outputs` the gain and the offset that are predicted from their `inputs`."""
        weights, lowest, highest = map(inputs.new_tensor, (self.weights, self.lowest, self.highest))
        clipped_features = (
            brightness_features(inputs)[:, : len(self.lowest)].maximum(lowest).minimum(highest)
        )
        predicted = (weights[0] + clipped_features @ weights[1:])[..., None, None]
        return outputs * predicted[:, :1].exp() + predicted[:, 1:]


def fitted_tone(image_features: Tensor, levels: Tensor) -> tuple[Tone, Tensor]:
    """Fit a `Tone` to the inputs' `brightness_features` and the pairs' `brightness_levels`.

    Return it with each pair's leave-one-out squared error. Only the features that do not depend on
    exposure are used, unless the others clearly lower that error.
    """
    simple, full = (
        _ridge(subset.double(), levels.double())
        for subset in (image_features[:, :_INVARIANT_FEATURES], image_features)
    )
    return full if full[1].mean() < _REQUIRED_ERROR_RATIO * simple[1].mean() else simple


def _ridge(image_features: Tensor, levels: Tensor) -> tuple[Tone, Tensor]:
    """Fit a `Tone` by ridge regression, and return it with each pair's leave-one-out error."""
    (mean, std), (target_mean, contrast) = levels.permute(1, 2, 0)
    centre, spread = image_features.mean(0), image_features.std(0, correction=0).clamp(min=1e-6)
    design = F.pad((image_features - centre) / spread, (1, 0), value=1)
    penalty = F.pad(torch.ones_like(centre), (1, 0)).diag()
    solver = torch.linalg.solve(design.T @ design + penalty, design.T)
    leverage = (design * solver.T).sum(1).clamp(max=0.99)

    def leave_one_out(values: Tensor) -> Tensor:
        return values.sub((values - design @ solver @ values) / (1 - leverage))

    gains = (contrast / std).log()
    # The offsets are fitted after the gains, so that they compensate for the gains' errors.
    offsets = target_mean - (design @ solver @ gains).exp() * mean
    gain = leave_one_out(gains).exp()
    errors = (gain * mean + leave_one_out(offsets) - target_mean) ** 2 + (
        gain * std - contrast
    ) ** 2
    first, *rest = solver @ torch.stack([gains, offsets], 1)
    slopes = torch.stack(rest) / spread[:, None]
    weights = torch.cat([(first - centre @ slopes)[None], slopes])
    return Tone(
        weights.tolist(), image_features.amin(0).tolist(), image_features.amax(0).tolist()
    ), errors
