"""Score a denoiser without clean images, by Stein's unbiased risk estimate (SURE).

For an input y with noise n, the squared error of f is |y − f|² − |n|² + 2·n·f(y). The noise's power
is measured, and the last term comes from how f responds to a little more noise of the same kind.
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
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles
from scotopic.tasks.restore.noisy.synthesis import coloured, structure_in
from scotopic.tasks.restore.scoring import Measures, PairEvalSet
from scotopic.tasks.restore.windows import with_plane

_NUDGE = 0.2  # The strength of the extra noise, relative to the image's own.
_VALIDATED_IMAGES = 12  # About this many images are validated after each epoch.
# No gain is reported if more than this fraction of the images have correlated noise or an
# impossible estimate.
_MOST_DOUBTFUL = 0.2
# An error below this fraction of the noise's power cannot be distinguished from zero, so estimates
# near or below it are raised smoothly to stay positive.
_SMALLEST_ERROR = 0.015


@dataclass(frozen=True)
class NoisyEvalSet(PairEvalSet):
    """A validation or test split of noisy images, whose scores are estimated without targets."""

    @cached_property
    def profiles(self) -> NoiseProfiles:
        """Return the measured noise of the split's images."""
        return NoiseProfiles(self.split)

    def chunks(self, *, full: bool) -> Iterator[Tensor]:
        """Yield the ids to score: all of them if `full`, and otherwise a sample from each group."""
        if full or len(self.split) <= _VALIDATED_IMAGES:
            return self.split.chunks()
        ids = torch.zeros(len(self.split)) if self.groups is None else self.groups.ids
        members = [(ids == group).nonzero()[:, 0] for group in ids.unique()]
        chosen = torch.cat(
            [
                group_ids[:: -(-len(group_ids) * len(members) // _VALIDATED_IMAGES)]
                for group_ids in members
            ]
        )
        return iter(torch.split(chosen, 1))

    def measured(self, model: Restorer, ids: Tensor, *, full: bool) -> dict[str, Measures]:
        """Denoise the images `ids`, and return their estimated PSNR under the single key `ALL`.

        With `full`, also measure the inputs' PSNR, the power and the structure that were removed,
        and the change in brightness.
        """
        windows = self.split.windows(ids, self.longest)
        masks = self.split.window_masks(ids, self.longest)
        inputs, outputs = windows[:, : model.config.channels], restore_filled(model, windows, masks)
        sample, deviations = self._noise_like(outputs, ids)
        nudged = restore_filled(model, with_plane(windows, inputs + _NUDGE * sample), masks)
        # With these weights, every power below is a mean over the measured pixels.
        measured = ~masks[:, : model.config.channels]
        shares = measured.float().mean((1, 2, 3), keepdim=True)
        weights = measured / shares.clamp(min=1e-30).sqrt()
        removed, response = weights * (inputs - outputs), weights * (nudged - outputs) / _NUDGE
        unweighted, sample = sample, weights * sample
        # For white noise, the finest detail that was removed gives a more exact measure of the
        # noise's power, so the measured power is corrected by it.
        fine_removed, fine_expected, fine_noise = (
            _power(images.diff(dim=2).diff(dim=3))
            for images in (removed, sample - response, sample)
        )
        factor = (
            ((fine_removed + fine_noise / 20) / (fine_expected + fine_noise / 20))
            .nan_to_num(1)
            .clamp(0.7, 1.3)
        )
        correlated = [self.profiles[index].correlated for index in ids.tolist()]
        factor[correlated] = 1
        noise, kept = factor * _power(sample), factor * (sample * response).double().mean((1, 2, 3))
        error = _power(removed) - noise + 2 * kept
        error = (error + error.hypot(_SMALLEST_ERROR * noise)) / 2 + _SMALLEST_ERROR / 3 * noise
        measures = {"id": ids, "psnr": _decibels(error)}
        if full:
            structure = _power(
                weights * structure_in(measured * (inputs - outputs), unweighted, deviations)
            )
            contrasts = torch.tensor([self.profiles[index].contrast for index in ids.tolist()])
            least = least_error(noise, _power(removed), kept)
            measures |= {
                "psnr": _decibels(error.maximum(least)),
                "capped": (least > error).double(),
                "input psnr": _decibels(noise),
                "variance": contrasts.double().square(),
                "correlated": torch.tensor(correlated).double(),
                "removed": _power(removed) / noise.clamp(min=1e-30),
                "structure": structure / _power(removed).clamp(min=1e-30),
                **restore.light_sums(outputs, inputs, outputs),
            }
            # Pixels that were selected for being bright tend to have positive noise. The same
            # selection on the extra noise measures that bias, which is then subtracted.
            selected, plain = (
                restore.where_brightest(unweighted, guide) for guide in (nudged, outputs)
            )
            measures["bright"][:, 1] -= (selected - plain) / _NUDGE
        return {ALL: measures}

    def _noise_like(self, light: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Draw noise like that of the images `ids`, whose denoised versions are `light`.

        Return the noise and its standard deviation at each pixel.
        """
        noises = [self.profiles[index] for index in ids.tolist()]
        white = Streams.of(ids, self.seed, self.name).normal(*light.shape[1:])
        per_image = [
            noise.deviations(image.numpy()) for noise, image in zip(noises, light, strict=True)
        ]
        deviations = torch.from_numpy(np.stack(per_image))
        return torch.stack(list(map(coloured, white, noises))) * deviations, deviations

    def summary(self, groups: dict[str, GroupScore]) -> Summary:
        """Summarise the groups' scores, and mark them as estimates."""
        return super().summary(groups) | {"estimated": True}

    def details(self, measures: Measures) -> EstimatedMeasures:
        """Return a group's estimated gain and its other measures, averaged over its images."""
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
    """Return the lowest squared error that a denoiser can have, given three measured powers.

    They are the power of the `noise`, the power that was `removed`, and the term n·f(y), which is
    `kept`. Stein's estimate falls below this bound, even below zero, if the noise was measured as
    stronger than it is. The bound combines the triangle inequality and the Cauchy-Schwarz
    inequality.
    """
    return (noise.sqrt() - removed.sqrt()).square().maximum(kept**2 / noise.clamp(min=1e-30))


def _power(images: Tensor) -> Tensor:
    """Return the mean square [N] of each image."""
    return images.double().square().mean((1, 2, 3))


def _decibels(power: Tensor) -> Tensor:
    """Convert a mean squared error to a PSNR in dB, for a peak of 1."""
    return -10 * power.clamp(min=1e-30).log10()
