"""Fit a denoiser to noisy pictures, and apply it to planes of any size.

Fitting measures the noise, and trains a network if there is a budget for one. The patch filters
adapt to each plane as it is denoised, so a plane need not look like the sample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Self

import numpy as np
import torch
from torch import Generator, Tensor

from scotopic.errors import InputError
from scotopic.tasks.restore.noisy.noise import (
    FEWEST_BLOCKS,
    SIDE,
    Noise,
    dct_blocks,
    fit_noise_model,
)
from scotopic.tasks.restore.picture.blend import Blend, Weights
from scotopic.tasks.restore.picture.camera import is_from_camera, with_hidden_noise
from scotopic.tasks.restore.picture.depth import Guide, join_planes, split_planes
from scotopic.tasks.restore.picture.network import SelfTaughtNetwork, train_network
from scotopic.tasks.restore.picture.observation import Observation
from scotopic.tasks.restore.picture.tiles import Region, crops_of, padded, tiles_of

Progress = Callable[[float], None]

_NOISE_FREE = 1e-4  # Noise below this share of the contrast is rounding error.
# What correlates more than this with both neighbours is a smooth scene. Cameras stay below 0.75.
_SMOOTH = 0.85
_FAINTEST, _LARGEST = 1e-11, 1e14  # The range of values whose sums of squares fit in float32.

# A budget is converted to work at these nominal rates, so that results do not depend on the clock.
_STEPS_PER_SECOND, _THOROUGH_PIXELS_PER_SECOND = 40, 50_000
_STEPS_PER_CROP = 100
_THOROUGH_SECONDS = 40  # The thorough filters are used if they need less than this, or the budget.
# The network's weight approaches the first value, and reaches half of it after so many steps.
_NETWORK_WEIGHT, _HALF_WEIGHT_STEPS = 0.8, 330


@dataclass(frozen=True)
class PictureDenoiser:
    """A denoiser for planes whose noise is like that of the sample that it was fitted to."""

    noise: Noise  # As it was measured.
    _assumed: Noise | None  # The noise that is removed. None if the sample had none.
    _thorough: bool = True  # Whether to use the slower and better filters. See `Blend`.
    _seed: int = 0
    _network: SelfTaughtNetwork | None = None
    _steps: int = 0  # The number of steps for which the network was trained.
    _weights: Weights | None = None  # If None, they are chosen anew for each plane.

    @property
    def found_noise(self) -> bool:
        """Return whether the sample had any noise to remove."""
        return self._assumed is not None

    @property
    def description(self) -> str:
        """Return one sentence for the report that says which method is used."""
        if self._assumed is None:
            return "No noise was found, so the pictures are unchanged."
        second = "a non-local filter" if self._thorough else "a fast Wiener filter"
        methods = f"a mixture model of each picture's own patches with {second}"
        if self._network is not None:
            methods += f" and a network trained on the noisy pictures for {self._steps:,} steps"
        if is_from_camera(self.noise):
            return f"The output averages {methods}, allowing for noise that a camera has smoothed."
        return f"The output blends {methods}."

    def __call__(self, plane: Tensor, guide: Guide | None = None) -> Tensor:
        """Denoise `plane` [C, H, W], keeping its units and the mean of each channel."""
        return self.denoise([plane], [guide] if guide else [])[0][0]

    @torch.no_grad()
    def denoise(
        self, planes: Sequence[Tensor], guides: Sequence[Guide] = (), *, uncertainty: bool = False
    ) -> list[Tensor]:
        """Denoise consecutive `planes` [C, H, W] of a stack together, and return a result for each.

        `guides` is empty, or holds each plane's weighted mean of its neighbours. Small planes gain
        from being given together, because their filters learn from all of them. Each result is [L,
        C, H, W]. Its first layer holds the values, and with `uncertainty` a second holds half the
        width of their 90% intervals.
        """
        layers = self.tuned_to(planes, guides)._layers(*_as_one(planes, guides), uncertainty)
        results = split_planes(layers, len(planes))
        for plane, result in zip(planes, results, strict=True):
            result[0] += (plane - result[0]).mean((1, 2), keepdim=True)
        return results

    @torch.no_grad()
    def tuned_to(self, planes: Sequence[Tensor], guides: Sequence[Guide] = ()) -> Self:
        """Return a copy of this denoiser with its blending weights fixed to suit these planes.

        The denoiser itself is returned if its weights are fixed already, or if it found no noise.
        """
        if self._weights is not None or self._assumed is None:
            return self
        plane, guide = _as_one(planes, guides)
        trained = self._steps**2 / (self._steps**2 + _HALF_WEIGHT_STEPS**2)
        weights = Weights(0.5, _NETWORK_WEIGHT * trained)
        # A camera's noise is known too roughly to choose the weights by held-out noise, or to train
        # the network well.
        if is_from_camera(self.noise):
            weights = Weights(weights.small_patches, weights.network / 2)
        elif not is_constant(plane):
            busiest = max(crops_of(plane), key=lambda crop: float(plane[crop].var((1, 2)).sum()))
            observation = _observe(plane, guide, busiest, self._assumed)
            # Held-out noise underrates the network, so it sets the network's weight only if the
            # filters have a guide. They may then be far better, as the network sees no neighbours.
            if guide:
                weights = self._blend.choose_weights(observation, weights.network)
            else:
                chosen = Blend(self._thorough, self._seed).choose_weights(observation, 0)
                weights = Weights(chosen.small_patches, weights.network)
        return replace(self, _weights=weights)

    @property
    def _blend(self) -> Blend:
        """Return the `Blend` that runs this denoiser's filters and network on a tile."""
        return Blend(self._thorough, self._seed, self._network)

    def _layers(self, plane: Tensor, guide: Guide | None, uncertainty: bool) -> Tensor:
        """Denoise `plane` tile by tile, and return layers [L, C, H, W] as `denoise` does."""
        layers = plane.new_zeros(1 + uncertainty, *plane.shape)
        layers[0] = plane
        for inner, outer, kept in tiles_of(plane):
            if self._assumed and self._weights and not is_constant(plane[outer]):
                observation = _observe(plane, guide, outer, self._assumed)
                tile = self._blend.denoise(observation, self._weights, uncertainty=uncertainty)
                layers[:, *inner] = tile[:, *kept]
        return layers


def _as_one(planes: Sequence[Tensor], guides: Sequence[Guide]) -> tuple[Tensor, Guide | None]:
    """Join `planes` into one tall picture, and their `guides`, if any, into one guide."""
    return join_planes(planes), Guide(
        *map(join_planes, zip(*guides, strict=True))
    ) if guides else None


def _observe(plane: Tensor, guide: Guide | None, region: Region, noise: Noise) -> Observation:
    """Crop `plane` and its `guide` to `region`, pad them, and prepare them for the filters."""
    cropped_guide = Guide(*(padded(part[region]) for part in guide)) if guide else None
    return Observation.of(padded(plane[region]), noise, cropped_guide)


def fit_pictures(
    sample: Sequence[Tensor],
    *,
    budget: float | None = None,
    seed: int = 0,
    on_progress: Progress | None = None,
    pixels: int | None = None,
    masks: Sequence[Tensor] = (),
) -> PictureDenoiser:
    """Measure the noise of the planes [C, H, W] in `sample`, and return a denoiser fitted to it.

    Args:
        sample: Noisy planes, all with the same number of channels.
        budget: Roughly the seconds of one core to spend on training a network. Without it, none is
            trained.
        seed: The seed for training and for the filters' random samples.
        on_progress: Called with the fraction of the fitting that is done.
        pixels: The number of pixels in all the planes that will be denoised. By default, that of
            the sample's largest plane. Above about two million, faster and weaker filters are used,
            unless the budget covers the time.
        masks: For each plane, the regions [H, W] that were filled in and so do not show its noise.
    """
    report = on_progress or (lambda share: None)
    noise, assumed = _measure_noise(sample, masks)
    pixels = pixels or max(plane[0].numel() for plane in sample)
    thorough = pixels / _THOROUGH_PIXELS_PER_SECOND <= max(_THOROUGH_SECONDS, budget or 0)
    steps = int((budget or 0) * _STEPS_PER_SECOND) if assumed else 0
    network = _train(sample, assumed, steps, seed, report) if assumed and steps > 0 else None
    report(1.0)
    return PictureDenoiser(noise, assumed, thorough, seed, network, max(0, steps))


def _measure_noise(sample: Sequence[Tensor], masks: Sequence[Tensor]) -> tuple[Noise, Noise | None]:
    """Return the noise measured in `sample`, and the noise to remove, or None if there is none.

    The two differ for photographs whose noise a camera has smoothed.
    """
    _check_sample(sample)
    varied = [
        plane.float() if mask is None else plane.float().masked_fill(mask, torch.nan)
        for plane, mask in zip_longest(sample, masks)
        if not is_constant(plane)
    ]
    blocks = dct_blocks([plane.detach().float() for plane in varied or sample])
    blocks = blocks[:, np.isfinite(blocks[:, :, 0, 0]).all(0)]
    if blocks.shape[1] < FEWEST_BLOCKS:
        _, height, width = max(sample, key=torch.numel).shape
        raise InputError(
            f"Too few of its {width}×{height} pixels are usable to measure the noise. Give a "
            "picture of at least 64×64, or a stack with as many pixels in planes of at least "
            f"{SIDE}×{SIDE}. Masks, borders and saturated regions do not count."
        )
    noise = fit_noise_model(blocks)
    if not varied or noise.std <= _NOISE_FREE * noise.contrast or min(noise.correlation) > _SMOOTH:
        return noise, None
    if noise.contrast < _FAINTEST:
        raise InputError(
            f"The pictures vary by less than {_FAINTEST:.0e}, so their noise cannot be measured. "
            "Multiply them by a constant."
        )
    return noise, with_hidden_noise(noise, blocks) if is_from_camera(noise) else noise


def _check_sample(sample: Sequence[Tensor]) -> None:
    """Raise an `InputError` unless the planes have one channel count and measurable values."""
    if len({len(plane) for plane in sample}) != 1:
        raise InputError(
            "Measuring the noise needs one or more pictures, all with the same number of channels. "
            "Denoise grey and colour pictures separately."
        )
    if not all(plane.abs().max() <= _LARGEST for plane in sample):
        raise InputError(
            f"The pictures have values that are not finite or are above {_LARGEST:.0e}, so their "
            "noise cannot be measured. Replace those values, or divide the pictures by a constant."
        )


def _train(
    sample: Sequence[Tensor], noise: Noise, steps: int, seed: int, report: Progress
) -> SelfTaughtNetwork:
    """Train a denoising network for `steps` steps on random crops of `sample`, and return it.

    The patch filters supply the first targets. More steps use more crops. `report` is called with
    the fraction of the steps that is done.
    """
    crops = [plane[crop] for plane in sample for crop in crops_of(plane)]
    crops = [crop for crop in crops if not is_constant(crop)] or crops
    order = torch.randperm(len(crops), generator=Generator().manual_seed(seed))
    crops = [padded(crops[index].detach()) for index in order[: 1 + steps // _STEPS_PER_CROP]]
    teacher = Blend(thorough=False, seed=seed)
    estimates = [
        teacher.denoise(Observation.of(crop, noise), Weights(0.25, 0))[0] for crop in crops
    ]
    return train_network(crops, estimates, noise, steps, seed, report)


def is_constant(plane: Tensor) -> bool:
    """Return whether each channel of `plane` [C, H, W] has only one value."""
    return bool((plane.amin((1, 2)) == plane.amax((1, 2))).all())
