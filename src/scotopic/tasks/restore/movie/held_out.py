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

_HIDDEN_SHARE = 0.06  # The fraction of the pixels that are hidden.
# With the small network, the extra blend terms must lower the squared error by this fraction of the
# noise's variance.
_MIN_IMPROVEMENT = 1.5e-3
_WEIGHT_RANGE = (-1, 2)
_PRIOR = 0.3  # The standard deviation of the prior on each weight, around its usual value.


@dataclass(frozen=True)
class Trial:
    """The result of denoising a movie with some pixels hidden, and then predicting those pixels."""

    # The weights of the `blend_terms` that predict the hidden pixels best.
    weights: tuple[float, ...]
    misses: Tensor  # [T, H, W]: each hidden pixel's squared difference, and NaN for the others.


def choose_hidden(movie: Tensor, seed: int) -> Tensor:
    """Return a random mask of measured pixels in `movie` [T, H, W] to hide from the denoiser."""
    chance = torch.rand(movie.shape, generator=torch.Generator().manual_seed(seed))
    return (chance < _HIDDEN_SHARE) & ~movie.isnan()


def run_trial(movie: Tensor, hidden: Tensor, settings: Settings) -> Trial:
    """Denoise `movie` without its `hidden` pixels, and fit the weights that predict them best.

    The weights are those of the `blend_terms`. They are returned with each hidden pixel's squared
    error.

    The network's weight is 0 where it does not beat the filter. With the small network, which is
    for long movies, the other terms are left out to save time unless they clearly help.
    """
    movie = without_outliers(movie, settings.noise)
    hidden = hidden & ~movie.isnan()
    blind = standardize(movie.masked_fill(hidden, torch.nan), settings.noise)
    known = settings.noise.whiten(((movie - blind.background) / blind.deviation).nan_to_num_(0))
    blind = _replace_hidden(replace(blind, changes=known), hidden)
    estimate, correction, _ = run_passes(blind, replace(settings, passes=1))
    terms = blend_terms(blind, estimate, correction)
    inputs = torch.stack([term[hidden] for term in terms], 1).double()
    targets = (known - estimate)[hidden].double()
    weights, missed = _fit_weights(inputs, targets)
    if settings.network == "small":
        fewer, missed_by_fewer = _fit_weights(inputs[:, :1], targets)
        if (missed_by_fewer.square() - missed.square()).mean() < _MIN_IMPROVEMENT:
            weights, missed = fewer, missed_by_fewer
    misses = torch.full_like(movie, torch.nan)
    misses[hidden] = (missed.float() * blind.deviation[hidden]).square()
    return Trial(tuple(weights.tolist()), misses)


def _fit_weights(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Fit the weights with which the terms `inputs` [N, terms] predict `targets` [N].

    Return the weights and the residuals. This is a ridge regression that shrinks towards using only
    the first term, the network's correction. If that term's weight is not positive, the result is a
    single weight of 0.
    """
    penalty = torch.eye(inputs.shape[1]).double() * targets.square().mean().clamp_min(1) / _PRIOR**2
    weights = torch.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ targets + penalty[0])
    weights = weights.clamp(*_WEIGHT_RANGE) if weights[0] > 0 else torch.zeros(1).double()
    return weights, targets - inputs[:, : len(weights)] @ weights


def _replace_hidden(movie: Standardized, hidden: Tensor) -> Standardized:
    """Replace each `hidden` pixel with an estimate from the visible ones, plus fresh noise.

    The mean of its neighbours is used only to get that estimate. As the replacement itself, it
    would correlate the noise of neighbours, which the denoiser would take for a signal.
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
