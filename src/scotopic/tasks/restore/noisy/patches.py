"""Make training examples from noisy images alone.

The network being trained denoises a patch. As much of what it removed as noise can explain is
subtracted from the patch, which gives the target. The input is that target plus fresh noise like
the file's own. So the network teaches itself, yet cannot learn to erase a structure that is
stronger than the noise.

A target also holds a little of the noise of the neighbouring planes, which the network would learn
to copy from them. To prevent that, the nearest two neighbours get fresh noise as well, and targets
are made with the order of the planes reversed.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.options.train import TrainOptions
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.patches import Cut, Patches, with_grain
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles
from scotopic.tasks.restore.noisy.repeats import REPEAT
from scotopic.tasks.restore.noisy.synthesis import (
    coloured,
    gratings,
    removable_noise,
    shuffled_residuals,
)
from scotopic.tasks.restore.windows import recentre_windows, with_plane

_OCTAVES = 0.3  # The fresh noise is weaker or stronger by up to this power of 2.
# Spatially smoothed noise is drawn up to this much stronger, because its coarse part cannot be
# distinguished from the scene and so goes unmeasured.
_SMOOTHED_NOISE_BOOST = 0.6
_PATTERNED_SHARE = 0.04  # The share of targets that get a strong, fine pattern.
# The number of neighbours that get fresh noise. Each costs a pass of the network.
_RENOISED_NEIGHBOURS = 2
# With repeated frames: the fraction of examples whose target is the mean of other frames, and the
# most frames in that mean.
_REAL_SHARE, _MOST_AVERAGED = 0.5, 8


class NoisyPatches(Patches):
    """A sampler of training patches for noisy images that have no targets.

    Examples are scaled by the standard deviation of their file's noise. `denoise` must run the
    network with its current weights.
    """

    def __init__(
        self, pairs: Pairs, options: TrainOptions, denoise: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__(pairs, options)
        self._denoise, self._profiles = denoise, NoiseProfiles(pairs)
        self._sets = pairs.columns.get(REPEAT, np.full(len(pairs), ""))
        self._repeats = defaultdict(list)
        for index in np.flatnonzero(self._sets != ""):
            self._repeats[self._sets[index]].append(int(pairs.rows[index]))

    def _examples(self, images: Tensor, cuts: list[Cut], streams: Streams) -> tuple[Tensor, Tensor]:
        """Return inputs and targets, made by the network itself or from repeated frames."""
        noisy, _ = super()._examples(images, cuts, streams)
        inputs, targets = self._self_supervised_examples(noisy, images, cuts, streams)
        real_inputs = with_grain(noisy, self._grains(images, streams))
        for n, (real, start) in enumerate(streams.fork("repeat").uniform(2).tolist()):
            others = [
                row for row in self._repeats[self._sets[images[n]]] if row not in cuts[n].rows
            ]
            if others and real < _REAL_SHARE:
                others = np.roll(others, int(start * len(others)))[:_MOST_AVERAGED].tolist()
                inputs[n], targets[n] = real_inputs[n], self._mean_of(others, cuts[n])
        usual = self._profiles.usual_std
        units = [max(self._profiles[index].std, usual / 4) for index in images.tolist()]
        # Groups are compared by their losses, so with groups all examples share one unit.
        unit = usual if self._options.groups else torch.tensor(units)[:, None, None, None]
        return inputs / unit, targets / unit

    def _self_supervised_examples(
        self, noisy: Tensor, images: Tensor, cuts: list[Cut], streams: Streams
    ) -> tuple[Tensor, Tensor]:
        """Make a target from each `noisy` window, and an input by adding fresh noise to it.

        Return the inputs, with their grain as an extra channel, and the targets.
        """
        noises, depth = [self._profiles[index] for index in images.tolist()], self.pairs.depth
        targets, fresh, deviations = self._target_and_noise(
            recentre_windows(noisy, depth, 0), images, cuts, streams
        )
        # Some targets get a fine pattern. Otherwise the network would erase any fine texture that
        # its training images lack, however strong. This is done only for noise that a camera has
        # smoothed, because with raw noise it would teach the network to keep the noise as well.
        chance, height, spread = streams.fork("strength").uniform(3, 1, 1, 1).unbind(1)
        shares = torch.tensor([_PATTERNED_SHARE * noise.processed for noise in noises])
        patterns = gratings(self.shape[1:], streams.fork("grating").uniform(6))
        level = deviations.mean((1, 2, 3), keepdim=True)
        targets += patterns * level * (chance < shares[:, None, None, None]) * 3 * 4**height
        strength = 2 ** (_OCTAVES * (2 * spread - 1))
        grains = strength * self._grains(images, streams)
        smoothed = torch.tensor([max(0, min(noise.correlation)) for noise in noises])
        boost = (1 + _SMOOTHED_NOISE_BOOST * smoothed**2)[:, None, None, None]
        inputs = with_plane(noisy, targets + strength * (boost * fresh))
        for place in range(1, min(depth, 1 + _RENOISED_NEIGHBOURS)):
            neighbour_streams = streams.fork(f"neighbour {place}")
            light, fresh, _ = self._target_and_noise(
                recentre_windows(noisy, depth, place), images, cuts, neighbour_streams
            )
            renewed = with_plane(noisy, light + strength * (boost * fresh), place)
            inputs = renewed.where(inputs == noisy, inputs)  # Copies of one plane must stay alike.
        return with_grain(inputs, grains), targets

    def _target_and_noise(
        self, noisy: Tensor, images: Tensor, cuts: list[Cut], streams: Streams
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Make a training target from the first plane of each `noisy` window, and draw new noise.

        Return the target, the noise, and the noise's standard deviation at each pixel. The target
        is the plane minus as much of what the current network removes as noise can explain.
        """
        noises = [self._profiles[index] for index in images.tolist()]
        denoised = self._denoise(with_grain(noisy, self._grains(images)))
        per_image = [
            noise.deviations(image.numpy()) for noise, image in zip(noises, denoised, strict=True)
        ]
        deviations, centre = torch.from_numpy(np.stack(per_image)), noisy[:, : denoised.shape[1]]
        gaussian = streams.fork("noise").normal(*self.shape)
        shifts = streams.fork("shift").uniform(self.shape[0])
        fresh = shuffled_residuals((centre - denoised) / deviations, denoised, gaussian, shifts)
        for white, noise, cut in zip(fresh, noises, cuts, strict=True):
            white[:] = coloured(white.mT, noise).mT if cut.turn[2] else coloured(white, noise)
        fresh *= deviations
        return centre - removable_noise(centre, denoised, fresh, deviations), fresh, deviations

    def _grains(self, images: Tensor, streams: Streams | None = None) -> Tensor:
        """Return the amplitude of each image's finest detail, as `Patches._grains` does.

        An image with almost none, such as a wholly masked one, gets its file's noise level instead.
        """
        grains = super()._grains(images, streams)
        stds = torch.tensor([self._profiles[index].std for index in images.tolist()]).view_as(
            grains
        )
        return grains.where(grains > 1e-3 * stds, stds)

    def _network_inputs(self, inputs: Tensor, images: Tensor, streams: Streams) -> Tensor:
        """Return `inputs` unchanged, because `_examples` has already appended their grain."""
        return inputs

    def _mean_of(self, rows: list[int], cut: Cut) -> Tensor:
        """Average the patches at `cut` in the planes `rows`, scaled so that white is 1."""
        crops = [self._crop(self.pairs.inputs, cut.alone(row)) for row in rows]
        return self.pairs.in_unit([[crop, crop] for crop in crops])[0].mean(0)
