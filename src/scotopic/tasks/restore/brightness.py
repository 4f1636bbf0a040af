"""Measure how the targets' brightness relates to the inputs', to choose `--brightness`."""

from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from scotopic.options.train import Brightness
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.tone import (
    Tone,
    block_means,
    brightness_features,
    brightness_levels,
    fitted_tone,
)

_SAMPLED_PAIRS, _CROP_SIDE, _FEWEST_FOR_TONE = 256, 2048, 10
# The largest fractions of the targets' variance that may remain after fitting a gain and an offset
# to each pair, for the pairs to count as linearly related, and as related at all.
_LINEAR, _RELATED = 0.05, 0.4
_WORTH_A_TONE = 0.8  # Estimating each image's brightness must cut the error to this fraction.
_NEGLIGIBLE = 0.02  # A relative difference in brightness below this is ignored.
_CACHE: "WeakKeyDictionary[Pairs, Relation]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Relation:
    """The relation between the brightness of inputs and of their targets.

    It is fitted to the block means of a sample of pairs, which hold little noise.
    """

    gain: Tensor  # [C]: the targets are about gain × inputs + offset, over all pairs.
    offset: Tensor  # [C]
    tone: Tone  # Predicts a separate gain and offset for each image.
    brightness: Brightness  # The value of `--brightness` that suits the pairs.

    @classmethod
    def of(cls, pairs: Pairs) -> "Relation":
        """Measure the relation for `pairs`, or return the cached result.

        It is cached because both planning and the config need it, and measuring reads many images.
        """
        if pairs not in _CACHE:
            _CACHE[pairs] = cls._fitted(pairs)
        return _CACHE[pairs]

    @classmethod
    def _fitted(cls, pairs: Pairs) -> Self:
        """Fit one gain and offset and a per-image `Tone`, and choose the brightness mode."""
        rows = [
            _pair_statistics(*pairs.images(ids, _CROP_SIDE))
            for ids in pairs.sample(_SAMPLED_PAIRS).split(1)
        ]
        sums, image_features, levels, unexplained, noise, variance = map(
            torch.cat, zip(*rows, strict=True)
        )
        gain, offset = _fit_gain_and_offset(sums.mean(0))
        input_mean, target_mean, product, input_squares, target_squares = sums.unbind(1)
        errors = gain**2 * input_squares + target_squares - 2 * gain * product
        errors = (errors + 2 * offset * (gain * input_mean - target_mean) + offset**2).mean()
        tone, tone_errors = fitted_tone(image_features, levels)
        residual, total = unexplained.mean(), variance.mean()
        # The error that no gain and offset can remove, or that nobody would see.
        floor = residual + _NEGLIGIBLE**2 * total
        # The planes of a stack share a gain, so it must not be estimated for each.
        has_stacks = len(pairs.inputs.stacks) < len(pairs.inputs.owners)
        can_estimate = (
            len(rows) >= _FEWEST_FOR_TONE and not has_stacks and residual < _RELATED * total
        )
        if can_estimate and tone_errors.mean() + floor < _WORTH_A_TONE * (
            errors - residual + floor
        ):
            return cls(gain, offset, tone, "estimate")
        linear = residual <= _LINEAR * total + 3 * noise.mean() * gain.square().mean()
        return cls(gain, offset, tone, "follow" if linear and gain.min() > 0 else "fixed")


def _pair_statistics(inputs: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
    """Compute the statistics of one pair [1, C, H, W] that `Relation` is fitted to.

    Return the first and second moments of its block means, the input's `brightness_features`, the
    pair's `brightness_levels`, the target variance that a gain and an offset leave unexplained, the
    noise in a block's mean, and the target's variance.
    """
    input_blocks, target_blocks = (
        block_means(images).double().flatten(2) for images in (inputs, targets)
    )
    sums = torch.stack(
        [
            input_blocks,
            target_blocks,
            input_blocks * target_blocks,
            input_blocks**2,
            target_blocks**2,
        ],
        1,
    ).mean(3)
    input_blocks, target_blocks = (
        (blocks - blocks.mean()).flatten() for blocks in (input_blocks, target_blocks)
    )
    variance = target_blocks.square().mean()
    explained = (input_blocks * target_blocks).mean().clamp(
        min=0
    ) ** 2 / input_blocks.square().mean().clamp(min=1e-30)
    signs = (-1) ** (torch.arange(inputs.shape[2])[:, None] + torch.arange(inputs.shape[3]))
    # The power that white noise leaves in a block's mean.
    noise = block_means(inputs * signs).square().mean()
    shares = (value[None] for value in (variance - explained, noise, variance))
    return sums, brightness_features(inputs), brightness_levels(inputs, targets), *shares


def _fit_gain_and_offset(sums: Tensor) -> tuple[Tensor, Tensor]:
    """Fit targets ≈ gain × inputs + offset from the moments `sums`, and return both [C].

    The inputs are regressed on the targets, and not the reverse, so that the inputs' noise adds no
    bias. A fit that is very close to the identity is rounded to it.
    """
    input_mean, target_mean, product, _, target_squares = sums
    covariance, variance = product - input_mean * target_mean, target_squares - target_mean**2
    gain = (variance / covariance).where((variance > 1e-12) & (covariance != 0), 1)
    if (gain - 1).abs().max() < _NEGLIGIBLE and (input_mean - target_mean).abs().le(
        _NEGLIGIBLE * variance.sqrt()
    ).all():
        return torch.ones_like(gain), torch.zeros_like(gain)
    return gain, target_mean - gain * input_mean
