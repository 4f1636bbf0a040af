"""Training examples from noisy images alone.

The network denoises a patch, and as much of what it removed as noise can explain is taken from the
patch to make a target. The input is that target with fresh noise like the file's own. So the
network teaches itself, yet cannot talk itself out of a structure that is stronger than the noise.

A target also holds a little of its neighbours' noise, which the network would learn to copy from
them. So the nearest two get fresh noise as well, and targets are made with the planes reversed.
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
from scotopic.tasks.restore.noisy.draws import coloured, gratings, shuffled, to_remove
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles
from scotopic.tasks.restore.noisy.repeats import REPEAT
from scotopic.tasks.restore.windows import seen_from, with_plane

_OCTAVES = 0.3  # The fresh noise is up to this much weaker or stronger.
_STRONGER = 0.6  # For smoothed noise, whose coarse part cannot be measured beside the scene.
_PATTERNED = 0.04  # The share of targets that get a strong, fine pattern.
_RENEWED = 2  # Neighbours that get fresh noise. Each costs a pass of the network.
_REAL_SHARE, _MOST_AVERAGED = 0.5, 8  # Of repeated frames.


class NoisyPatches(Patches):
    """Examples are in units of their file's noise. `denoise` is the network as it now stands."""

    def __init__(
        self, pairs: Pairs, options: TrainOptions, denoise: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__(pairs, options)
        self._denoise, self._book = denoise, NoiseProfiles(pairs)
        self._sets = pairs.columns.get(REPEAT, np.full(len(pairs), ""))
        self._repeats = defaultdict(list)
        for index in np.flatnonzero(self._sets != ""):
            self._repeats[self._sets[index]].append(int(pairs.rows[index]))

    def _examples(self, images: Tensor, cuts: list[Cut], streams: Streams) -> tuple[Tensor, Tensor]:
        noisy, _ = super()._examples(images, cuts, streams)
        inputs, targets = self._self_taught(noisy, images, cuts, streams)
        real_inputs = with_grain(noisy, self._grains(images, streams))
        for n, (real, start) in enumerate(streams.fork("repeat").uniform(2).tolist()):
            others = [
                one for one in self._repeats[self._sets[images[n]]] if one not in cuts[n].rows
            ]
            if others and real < _REAL_SHARE:
                others = np.roll(others, int(start * len(others)))[:_MOST_AVERAGED].tolist()
                inputs[n], targets[n] = real_inputs[n], self._mean_of(others, cuts[n])
        usual = self._book.usual_std
        units = [max(self._book[index].std, usual / 4) for index in images.tolist()]
        # Groups are compared by their losses, which then need one unit.
        unit = usual if self._options.groups else torch.tensor(units)[:, None, None, None]
        return inputs / unit, targets / unit

    def _self_taught(
        self, noisy: Tensor, images: Tensor, cuts: list[Cut], streams: Streams
    ) -> tuple[Tensor, Tensor]:
        noises, depth = [self._book[index] for index in images.tolist()], self.pairs.depth
        targets, fresh, deviations = self._parted(seen_from(noisy, depth, 0), images, cuts, streams)
        # Without these, a photograph's fine texture that training lacks would be erased, however
        # strong. Under raw noise they would teach the network to keep the noise as well.
        chance, height, spread = streams.fork("strength").uniform(3, 1, 1, 1).unbind(1)
        shares = torch.tensor([_PATTERNED * one.processed for one in noises])
        patterns = gratings(self.shape[1:], streams.fork("grating").uniform(6))
        level = deviations.mean((1, 2, 3), keepdim=True)
        targets += patterns * level * (chance < shares[:, None, None, None]) * 3 * 4**height
        strength = 2 ** (_OCTAVES * (2 * spread - 1))
        grains = strength * self._grains(images, streams)
        smoothed = torch.tensor([max(0, min(one.correlation)) for one in noises])
        more = (1 + _STRONGER * smoothed**2)[:, None, None, None]
        inputs = with_plane(noisy, targets + strength * (more * fresh))
        for place in range(1, min(depth, 1 + _RENEWED)):
            own = streams.fork(f"neighbour {place}")
            light, fresh, _ = self._parted(seen_from(noisy, depth, place), images, cuts, own)
            renewed = with_plane(noisy, light + strength * (more * fresh), place)
            inputs = renewed.where(inputs == noisy, inputs)  # Copies of one plane must stay alike.
        return with_grain(inputs, grains), targets

    def _parted(
        self, noisy: Tensor, images: Tensor, cuts: list[Cut], streams: Streams
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Of each window's first plane: its target, fresh noise, and that noise's deviations."""
        noises = [self._book[index] for index in images.tolist()]
        light = self._denoise(with_grain(noisy, self._grains(images)))
        each = [noise.deviations(one.numpy()) for noise, one in zip(noises, light, strict=True)]
        deviations, own = torch.from_numpy(np.stack(each)), noisy[:, : light.shape[1]]
        gaussian = streams.fork("noise").normal(*self.shape)
        shifts = streams.fork("shift").uniform(self.shape[0])
        fresh = shuffled((own - light) / deviations, light, gaussian, shifts)
        for one, noise, cut in zip(fresh, noises, cuts, strict=True):
            one[:] = coloured(one.mT, noise).mT if cut.turn[2] else coloured(one, noise)
        fresh *= deviations
        return own - to_remove(own, light, fresh, deviations), fresh, deviations

    def _grains(self, images: Tensor, streams: Streams | None = None) -> Tensor:
        """Return the grains of the images. A wholly masked one takes the noise of its file."""
        grains = super()._grains(images, streams)
        stds = torch.tensor([self._book[index].std for index in images.tolist()]).view_as(grains)
        return grains.where(grains > 1e-3 * stds, stds)

    def _given(self, inputs: Tensor, images: Tensor, streams: Streams) -> Tensor:
        return inputs

    def _mean_of(self, rows: list[int], cut: Cut) -> Tensor:
        crops = [self._crop(self.pairs.inputs, cut.alone(row)) for row in rows]
        return self.pairs.in_unit([[crop, crop] for crop in crops])[0].mean(0)
