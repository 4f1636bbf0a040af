"""How the targets' brightness relates to the inputs', which decides what kind of network learns."""

from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from scotopic.options.train import Brightness
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.tone import Tone, features, fitted_tone, levels_of, pooled

_SAMPLE, _LONGEST, _FEWEST_FOR_TONE = 256, 2048, 10
# Shares of the targets' variance that each pair's own gain and offset leave unexplained.
_LINEAR, _RELATED = 0.05, 0.4
_WORTH_A_TONE = 0.8
_SAME = 0.02
_KNOWN: "WeakKeyDictionary[Pairs, Relation]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Relation:
    """Of a sample of N pairs, from the means of their blocks."""

    gain: Tensor  # [C]: one for all the pairs.
    offset: Tensor  # [C]
    tone: Tone
    brightness: Brightness  # What suits them.

    @classmethod
    def of(cls, pairs: Pairs) -> "Relation":
        """Planning and the config both ask, and measuring reads many whole images."""
        if pairs not in _KNOWN:
            _KNOWN[pairs] = cls._fitted(pairs)
        return _KNOWN[pairs]

    @classmethod
    def _fitted(cls, pairs: Pairs) -> Self:
        rows = [_measured(*pairs.images(ids, _LONGEST)) for ids in pairs.sample(_SAMPLE).split(1)]
        sums, known, levels, unexplained, noise, variance = map(torch.cat, zip(*rows, strict=True))
        gain, offset = _line(sums.mean(0))
        ours, theirs, product, own_squares, squares = sums.unbind(1)
        errors = gain**2 * own_squares + squares - 2 * gain * product
        errors = (errors + 2 * offset * (gain * ours - theirs) + offset**2).mean()
        tone, tone_errors = fitted_tone(known, levels)
        left, total = unexplained.mean(), variance.mean()
        floor = left + _SAME**2 * total  # What no tone can mend, or nobody would see.
        stacks = len(pairs.inputs.stacks) < len(pairs.inputs.owners)  # Their planes share a gain.
        able = len(rows) >= _FEWEST_FOR_TONE and not stacks and left < _RELATED * total
        if able and tone_errors.mean() + floor < _WORTH_A_TONE * (errors - left + floor):
            return cls(gain, offset, tone, "estimate")
        linear = left <= _LINEAR * total + 3 * noise.mean() * gain.square().mean()
        return cls(gain, offset, tone, "follow" if linear and gain.min() > 0 else "fixed")


def _measured(inputs: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
    ours, theirs = (pooled(one).double().flatten(2) for one in (inputs, targets))
    sums = torch.stack([ours, theirs, ours * theirs, ours**2, theirs**2], 1).mean(3)
    ours, theirs = ((one - one.mean()).flatten() for one in (ours, theirs))
    variance = theirs.square().mean()
    explained = (ours * theirs).mean().clamp(min=0) ** 2 / ours.square().mean().clamp(min=1e-30)
    signs = (-1) ** (torch.arange(inputs.shape[2])[:, None] + torch.arange(inputs.shape[3]))
    noise = pooled(inputs * signs).square().mean()  # What white noise leaves in a block's mean.
    shares = (one[None] for one in (variance - explained, noise, variance))
    return sums, features(inputs), levels_of(inputs, targets), *shares


def _line(sums: Tensor) -> tuple[Tensor, Tensor]:
    """The inputs are fitted to the targets, and not the reverse, so their noise adds no bias."""
    ours, theirs, product, _, squares = sums
    covariance, variance = product - ours * theirs, squares - theirs**2
    gain = (variance / covariance).where((variance > 1e-12) & (covariance != 0), 1)
    if (gain - 1).abs().max() < _SAME and (ours - theirs).abs().le(_SAME * variance.sqrt()).all():
        return torch.ones_like(gain), torch.zeros_like(gain)
    return gain, theirs - gain * ours
