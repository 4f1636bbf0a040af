"""Heavy-tailed noise with a known α-th moment, and gradient clipping, for the studies of SGD."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.integrate import quad
from scipy.special import beta

from scotopic.studies.theory.estimates import Array

DIMENSIONS = 4
# Noise with the tail index α has no α-th moment, so the index is this much larger.
MARGIN = 0.1


@functools.cache
def moment(alpha: float) -> float:
    """Return the central absolute moment E|P − E P|^α of a Pareto variable P.

    P has the tail index a = α + MARGIN. With m its mean and B the beta function, the integral above
    the mean is a·m^(α−a)·B(a − α, α + 1). The rest is integrated numerically.
    """
    index = alpha + MARGIN
    centre = index / (index - 1)
    below = quad(lambda p: (centre - p) ** alpha * index * p ** (-index - 1), 1, centre)[0]
    return float(below + index * centre**-MARGIN * beta(MARGIN, alpha + 1))


def noise(alphas: Sequence[float], shape: tuple[int, int], random: np.random.Generator) -> Array:
    """Draw heavy-tailed noise vectors ξ with mean 0 and E‖ξ‖^α = 1, for each α in `alphas`.

    `shape` is (draws, repeats), and the result is [draws, d, alphas, 1, repeats].

    Its large values all point into one orthant. Clipping is then biased, which is the hard case.
    """
    draws, repeats = shape
    index = np.reshape(alphas, (-1, 1, 1)) + MARGIN
    unit = np.reshape([moment(alpha) ** (1 / alpha) for alpha in alphas], (-1, 1, 1))
    pareto = np.exp(random.standard_exponential((draws, 1, 1, 1, repeats)) / index)
    directions = np.abs(random.standard_normal((draws, DIMENSIONS, 1, 1, repeats)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return np.asarray((pareto - index / (index - 1)) / unit * directions)


def noises(alphas: Sequence[float], repeats: int, random: np.random.Generator) -> Iterator[Array]:
    """Return an endless iterator of `noise` draws, one for each step of SGD."""
    blocks = (noise(alphas, (64, repeats), random) for _ in itertools.count())
    return itertools.chain.from_iterable(blocks)


def dot(first: Array, second: Array) -> Array:
    """Return the inner product of two arrays along their first axis."""
    return np.asarray(np.einsum("d...,d...->...", first, second))


def clipped(vectors: Array, threshold: Array | float) -> Array:
    """Shorten `vectors` [d, ...] to a norm of at most `threshold`: min(1, τ/‖v‖)·v.

    This is also the projection onto a ball of that radius.
    """
    return np.asarray(vectors / np.maximum(1, np.sqrt(dot(vectors, vectors)) / threshold))
