"""Score a denoiser without the truth, by Stein's unbiased estimate of its squared error.

For an input y with noise n, the error of f is |y − f|² − |n|² + 2·n·f(y). The noise's power is
measured, and the last term comes from how f answers a little more noise of the same kind.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.options.data import ALL
from scotopic.runs.results import EstimatedMeasures, GroupScore, Summary
from scotopic.tasks.restore import measures as restore
from scotopic.tasks.restore.gain import estimate_gain
from scotopic.tasks.restore.masked import restore_filled
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.noisy.draws import coloured, structure_in
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles
from scotopic.tasks.restore.scoring import Measures, PairEvalSet
from scotopic.tasks.restore.windows import with_plane

_NUDGE, _VALIDATED = 0.2, 12
_MOST_DOUBTFUL = 0.2  # The share of images with correlated noise or an impossible estimate.
_RESOLVED = (
    0.015  # Of the noise's power. A smaller error cannot be told from none, so it is bent up.
)


@dataclass(frozen=True)
class NoisyEvalSet(PairEvalSet):
    @cached_property
    def book(self) -> NoiseProfiles:
        return NoiseProfiles(self.split)

    def chunks(self, *, full: bool) -> Iterator[Tensor]:
        """An epoch is validated on an even sample, with some of each group."""
        if full or len(self.split) <= _VALIDATED:
            return self.split.chunks()
        ids = torch.zeros(len(self.split)) if self.groups is None else self.groups.ids
        members = [(ids == group).nonzero()[:, 0] for group in ids.unique()]
        chosen = torch.cat([one[:: -(-len(one) * len(members) // _VALIDATED)] for one in members])
        return iter(torch.split(chosen, 1))

    def measured(self, model: Restorer, ids: Tensor, *, full: bool) -> dict[str, Measures]:
        windows = self.split.windows(ids, self.longest)
        masks = self.split.window_masks(ids, self.longest)
        inputs, outputs = windows[:, : model.config.channels], restore_filled(model, windows, masks)
        sample, deviations = self._noise_like(outputs, ids)
        nudged = restore_filled(model, with_plane(windows, inputs + _NUDGE * sample), masks)
        # With these weights, every power below is a mean over the measured pixels.
        measured = ~masks[:, : model.config.channels]
        shares = measured.float().mean((1, 2, 3), keepdim=True)
        weights = measured / shares.clamp(min=1e-30).sqrt()
        removed, answer = weights * (inputs - outputs), weights * (nudged - outputs) / _NUDGE
        unweighted, sample = sample, weights * sample
        # Of white noise, the finest detail that was removed tells the power more exactly.
        ours, drawn, whole = (
            _power(one.diff(dim=2).diff(dim=3)) for one in (removed, sample - answer, sample)
        )
        factor = ((ours + whole / 20) / (drawn + whole / 20)).nan_to_num(1).clamp(0.7, 1.3)
        correlated = [self.book[index].correlated for index in ids.tolist()]
        factor[correlated] = 1
        noise, kept = factor * _power(sample), factor * (sample * answer).double().mean((1, 2, 3))
        error = _power(removed) - noise + 2 * kept
        error = (error + error.hypot(_RESOLVED * noise)) / 2 + _RESOLVED / 3 * noise
        found = {"id": ids, "psnr": _decibels(error)}
        if full:
            structure = _power(
                weights * structure_in(measured * (inputs - outputs), unweighted, deviations)
            )
            contrasts = torch.tensor([self.book[index].contrast for index in ids.tolist()])
            least = least_error(noise, _power(removed), kept)
            found |= {
                "psnr": _decibels(error.maximum(least)),
                "capped": (least > error).double(),
                "input psnr": _decibels(noise),
                "variance": contrasts.double().square(),
                "correlated": torch.tensor(correlated).double(),
                "removed": _power(removed) / noise.clamp(min=1e-30),
                "structure": structure / _power(removed).clamp(min=1e-30),
                **restore.light_sums(outputs, inputs, outputs),
            }
            # Pixels that were chosen for being bright had lucky noise, as the nudge's do.
            lucky, plain = (
                restore.where_brightest(unweighted, guide) for guide in (nudged, outputs)
            )
            found["bright"][:, 1] -= (lucky - plain) / _NUDGE
        return {ALL: found}

    def _noise_like(self, light: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        """A sample, and its deviations."""
        noises = [self.book[index] for index in ids.tolist()]
        white = Streams.of(ids, self.seed, self.name).normal(*light.shape[1:])
        each = [noise.deviations(one.numpy()) for noise, one in zip(noises, light, strict=True)]
        deviations = torch.from_numpy(np.stack(each))
        return torch.stack(list(map(coloured, white, noises))) * deviations, deviations

    def summary(self, groups: dict[str, GroupScore]) -> Summary:
        return super().summary(groups) | {"estimated": True}

    def details(self, measures: Measures) -> EstimatedMeasures:
        error, noise = (10 ** (-measures[key] / 10) for key in ("psnr", "input psnr"))
        doubtful = measures["capped"].maximum(measures["correlated"])
        reliable = float(doubtful.mean()) <= _MOST_DOUBTFUL
        gain = estimate_gain(
            error.numpy(), noise.numpy(), measures["variance"].numpy(), reliable=reliable
        )
        return {
            "gain": gain.value,
            "least_gain": gain.least,
            "input": {"value": float(measures["input psnr"].mean())},
            "removed": float(measures["removed"].mean()),
            "structure": float(measures["structure"].mean()),
            "capped": float(measures["capped"].mean()),
            **restore.biases(measures),
        }


def least_error(noise: Tensor, removed: Tensor, kept: Tensor) -> Tensor:
    """What is left at best of the power `noise`, given the power `removed` and the term n·f(y).

    Stein's estimate falls below this, even below zero, where the noise was measured too strong.
    These bounds are the triangle inequality and Cauchy-Schwarz.
    """
    return (noise.sqrt() - removed.sqrt()).square().maximum(kept**2 / noise.clamp(min=1e-30))


def _power(images: Tensor) -> Tensor:
    return images.double().square().mean((1, 2, 3))


def _decibels(power: Tensor) -> Tensor:
    return -10 * power.clamp(min=1e-30).log10()
