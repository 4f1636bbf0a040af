"""Fit a denoiser to noisy pictures, and apply it to planes of any size.

Fitting measures the noise, and trains a network if there is a budget for one. The patch filters
adapt to each plane as it is denoised, so a plane need not look like the sample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from scotopic.errors import InputError
from scotopic.tasks.restore.noisy.noise import FEWEST_BLOCKS, SIDE, Noise, blocks_of, measure
from scotopic.tasks.restore.picture.blend import Blend, Weights
from scotopic.tasks.restore.picture.camera import is_from_camera, with_hidden_noise
from scotopic.tasks.restore.picture.network import SelfTaughtNetwork, train_network
from scotopic.tasks.restore.picture.observation import Observation
from scotopic.tasks.restore.picture.shrinkage import error_variances
from scotopic.tasks.restore.picture.tiles import crops_of, padded, tiles_of

Progress = Callable[[float], None]

_NOISE_FREE = 1e-4  # Noise below this share of the contrast is rounding error.
_FAINTEST, _LARGEST = 1e-11, 1e14  # Sums of their squares must fit in float32.
_NEIGHBOURS = 2  # More cost time and gain nothing.
# In posterior deviations. A Gaussian would need 1.645, but the estimate that stands in for the
# truth lacks the faintest detail, and so understates the error by about a fifth.
_INTERVAL = 2.0

# A budget is converted to work at these nominal rates, so that results do not depend on the clock.
_STEPS_PER_SECOND, _THOROUGH_PIXELS_PER_SECOND = 25, 50_000
_STEPS_PER_CROP = 100
_THOROUGH_SECONDS = 40  # The thorough filters are used if they need less than this, or the budget.
# The network's weight approaches the first value, and reaches half of it after so many steps.
_NETWORK_WEIGHT, _HALF_WEIGHT_STEPS = 0.85, 150


@dataclass(frozen=True)
class PictureDenoiser:
    """A denoiser for planes whose noise is like that of the sample that it was fitted to."""

    noise: Noise  # As it was measured.
    _assumed: Noise | None  # The noise that is removed. None if the sample had none.
    _thorough: bool = True
    _seed: int = 0
    _network: SelfTaughtNetwork | None = None
    _steps: int = 0

    @property
    def description(self) -> str:
        """Say in one sentence which method is used."""
        if self._assumed is None:
            return "No noise was found, so the pictures are unchanged."
        second = "a non-local filter" if self._thorough else "a fast Wiener filter"
        methods = f"a mixture model of each picture's own patches with {second}"
        if self._network is not None:
            methods += f" and a network trained on the noisy pictures for {self._steps:,} steps"
        if is_from_camera(self.noise):
            return f"The output averages {methods}, allowing for noise that a camera has smoothed."
        return f"The output blends {methods}, with weights chosen by held-out noise."

    @torch.no_grad()
    def __call__(self, plane: Tensor, neighbours: Sequence[Tensor] = ()) -> Tensor:
        """Denoise `plane` [C, H, W], keeping its units and the mean of each channel.

        `neighbours` are nearby planes of the same stack, in any order. Their noise must be
        independent of the plane's.
        """
        if self._assumed is None or _is_constant(plane):
            return plane.clone()
        noise, neighbours = self._assumed, _most_alike(plane, neighbours)

        def observe(region: tuple[slice, ...]) -> Observation:
            others = [padded(neighbour[region]) for neighbour in neighbours]
            return Observation.of(padded(plane[region]), noise, others)

        blend = Blend(self._thorough, self._seed, self._network)
        weights = Weights(0.5, _NETWORK_WEIGHT * self._steps / (self._steps + _HALF_WEIGHT_STEPS))
        if not is_from_camera(self.noise):  # A camera's noise is known too roughly to hold out.
            busiest = max(crops_of(plane), key=lambda crop: float(plane[crop].var((1, 2)).sum()))
            weights = blend.choose_weights(observe(busiest), weights.network)
        output = torch.empty_like(plane)
        for inner, outer, kept in tiles_of(plane):
            output[inner] = blend.denoise(observe(outer), weights)[kept]
        return output.add_((plane - output).mean((1, 2), keepdim=True))

    @torch.no_grad()
    def half_width(self, plane: Tensor, output: Tensor) -> Tensor:
        """Estimate half the width of a 90% interval around each pixel of `output`."""
        widths = torch.zeros_like(plane)
        if self._assumed is None or _is_constant(plane):
            return widths
        for inner, outer, kept in tiles_of(plane):
            observation = Observation.of(padded(plane[outer]), self._assumed)
            centred = padded(output[outer]) - observation.means
            estimate = torch.tensordot(observation.unmixing.inverse(), centred, 1)
            variances = error_variances(observation, estimate, SIDE, SIDE // 4)
            variances = torch.tensordot(observation.unmixing.square(), variances, 1)
            widths[inner] = _INTERVAL * variances.sqrt()[kept]
        return widths


def fit_pictures(
    sample: Sequence[Tensor],
    *,
    budget: float | None = None,
    seed: int = 0,
    on_progress: Progress | None = None,
    pixels: int | None = None,
) -> PictureDenoiser:
    """Measure the noise of the planes [C, H, W] in `sample`, and fit a denoiser to it.

    `budget` is roughly the seconds of one core to spend on training a network; without it, none is
    trained. `on_progress` is called with the share of the fitting that is done. `pixels` is the
    number of pixels in all the planes that will be denoised, by default in the sample's largest.
    Above about two million, faster and weaker filters are used, unless the budget covers the time.
    """
    report = on_progress or (lambda share: None)
    noise, assumed = _measure_noise(sample)
    pixels = pixels or max(plane[0].numel() for plane in sample)
    thorough = pixels / _THOROUGH_PIXELS_PER_SECOND <= max(_THOROUGH_SECONDS, budget or 0)
    steps = int((budget or 0) * _STEPS_PER_SECOND) if assumed else 0
    network = _train(sample, assumed, steps, seed, report) if assumed and steps > 0 else None
    report(1.0)
    return PictureDenoiser(noise, assumed, thorough, seed, network, max(0, steps))


def _measure_noise(sample: Sequence[Tensor]) -> tuple[Noise, Noise | None]:
    """Return the measured noise, and the noise to remove if there is any."""
    _check_sample(sample)
    varied = [plane for plane in sample if not _is_constant(plane)]
    blocks = blocks_of([plane.detach().float() for plane in varied or sample])
    if blocks.shape[1] < FEWEST_BLOCKS:
        _, height, width = max(sample, key=torch.numel).shape
        raise InputError(
            f"The noise cannot be measured, because there are too few pixels: the largest picture "
            f"is {width}×{height}. Give one of at least 64×64 pixels, or many of at least "
            f"{SIDE}×{SIDE}."
        )
    noise = measure(blocks)
    if not varied or noise.std <= _NOISE_FREE * noise.contrast:
        return noise, None
    if noise.contrast < _FAINTEST:
        raise InputError(
            f"The pictures vary by less than {_FAINTEST:.0e}, so their noise cannot be measured. "
            "Multiply them by a constant."
        )
    return noise, with_hidden_noise(noise, blocks) if is_from_camera(noise) else noise


def _check_sample(sample: Sequence[Tensor]) -> None:
    if len({len(plane) for plane in sample}) != 1:
        raise InputError(
            "The noise is measured in one or more pictures with the same number of channels. "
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
    """Train a network on as many crops of the sample as its steps can use."""
    crops = [plane[crop] for plane in sample for crop in crops_of(plane)]
    crops = [crop for crop in crops if not _is_constant(crop)] or crops
    order = torch.randperm(len(crops), generator=Generator().manual_seed(seed))
    crops = [padded(crops[index].detach()) for index in order[: 1 + steps // _STEPS_PER_CROP]]
    teacher = Blend(thorough=False, seed=seed)
    estimates = [teacher.denoise(Observation.of(crop, noise), Weights(0.25, 0)) for crop in crops]
    return train_network(crops, estimates, noise, steps, seed, report)


def _is_constant(plane: Tensor) -> bool:
    return bool((plane.amin((1, 2)) == plane.amax((1, 2))).all())


def _most_alike(plane: Tensor, neighbours: Sequence[Tensor]) -> list[Tensor]:
    """Select the neighbours that differ least from `plane`, leaving out blank planes and copies."""
    usable: list[Tensor] = []
    for neighbour in sorted(neighbours, key=lambda other: float((other - plane).var())):
        if not _is_constant(neighbour) and not any(map(neighbour.equal, [plane, *usable])):
            usable.append(neighbour)
    return usable[:_NEIGHBOURS]
