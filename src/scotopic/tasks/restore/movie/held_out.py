"""Judge the denoiser on pixels that were hidden from it.

Noise cannot be predicted from other pixels. So whichever result comes closer to the hidden values
is also closer to the truth, whatever the noise's distribution.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from scotopic.tasks.restore.movie.block import (
    Settings,
    Standardized,
    blend_terms,
    filter_pass,
    run_passes,
    standardize,
)
from scotopic.tasks.restore.movie.frames import without_outliers

_HIDDEN = 0.06  # The share of the pixels.
_WORTH_THE_TIME = 1.5e-3  # Of the noise's variance.
_WEIGHT_RANGE = (-1, 2)
_PRIOR = 0.3  # How far a weight is expected to lie from its usual value.


@dataclass(frozen=True)
class Trial:
    weights: tuple[float, ...]  # Of the `blend_terms`, that predict the hidden pixels best.
    misses: Tensor  # [T, H, W]: each hidden pixel's squared difference, and NaN for the others.


def choose_hidden(movie: Tensor, seed: int) -> Tensor:
    """Choose measured pixels of `movie` [T, H, W] at random."""
    chance = torch.rand(movie.shape, generator=torch.Generator().manual_seed(seed))
    return (chance < _HIDDEN) & ~movie.isnan()


def run_trial(movie: Tensor, hidden: Tensor, settings: Settings) -> Trial:
    """Denoise `movie` without its `hidden` pixels, and fit the weights that predict them best.

    The network's weight is 0 where it does not beat the filter. With the small network, which is
    for long movies, the other terms are left out to save time unless they clearly help.
    """
    movie = without_outliers(movie, settings.noise)
    hidden = hidden & ~movie.isnan()
    blind = standardize(movie.masked_fill(hidden, torch.nan), settings.noise)
    known = settings.noise.whiten(((movie - blind.background) / blind.deviation).nan_to_num_(0))
    blind = _without(replace(blind, changes=known), hidden)
    estimate, correction, _ = run_passes(blind, replace(settings, passes=1))
    terms = blend_terms(blind, estimate, correction)
    inputs = torch.stack([term[hidden] for term in terms], 1).double()
    wanted = (known - estimate)[hidden].double()
    weights, missed = _fit_weights(inputs, wanted)
    if settings.network == "small":
        fewer, missed_by_fewer = _fit_weights(inputs[:, :1], wanted)
        if (missed_by_fewer.square() - missed.square()).mean() < _WORTH_THE_TIME:
            weights, missed = fewer, missed_by_fewer
    misses = torch.full_like(movie, torch.nan)
    misses[hidden] = (missed.float() * blind.deviation[hidden]).square()
    return Trial(tuple(weights.tolist()), misses)


def _fit_weights(inputs: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights of the terms `inputs` [N, terms], and what they miss of `wanted` [N].

    It is a ridge regression towards the network's correction alone, which is the first term.
    """
    penalty = torch.eye(inputs.shape[1]).double() * wanted.square().mean().clamp_min(1) / _PRIOR**2
    weights = torch.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ wanted + penalty[0])
    weights = weights.clamp(*_WEIGHT_RANGE) if weights[0] > 0 else torch.zeros(1).double()
    return weights, wanted - inputs[:, : len(weights)] @ weights


def _without(movie: Standardized, hidden: Tensor) -> Standardized:
    """Replace each hidden pixel with an estimate from the visible ones, and fresh noise.

    The mean of its neighbours serves only to get that estimate. It would make the noise of
    neighbours alike, which the denoiser takes for a signal.
    """
    visible = (~hidden).float()
    sums, counts = torch.zeros_like(visible), torch.zeros_like(visible)
    for axis, length in enumerate(visible.shape):
        for source, target in ((0, 1), (1, 0)):
            weights = visible.narrow(axis, source, length - 1)
            values = movie.changes.narrow(axis, source, length - 1)
            sums.narrow(axis, target, length - 1).addcmul_(values, weights)
            counts.narrow(axis, target, length - 1).add_(weights)
    rough = replace(movie, changes=movie.changes.where(~hidden, sums / counts.clamp_min(1)))
    noise = torch.randn(hidden.shape, generator=torch.Generator().manual_seed(1))
    return replace(movie, changes=movie.changes.where(~hidden, filter_pass(rough).estimate + noise))
