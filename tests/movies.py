"""Small movies whose truth is known."""

import numpy as np
from scipy import ndimage

ROWS, COLUMNS = np.indices((32, 32))
CELLS = [np.hypot(ROWS - y, COLUMNS - x) < 3 for y in (8, 23) for x in (8, 23)]
ONSETS = (15, 40, 65, 90)  # One for each cell.


def calcium(photons=4, frames=120):
    """Return the light of a textured field with four cells. Each doubles its light once."""
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=ROWS.shape), 1.5)
    truth = np.repeat(np.exp(0.3 * texture / texture.std())[None], frames, 0)
    for cell, onset in zip(CELLS, ONSETS, strict=True):
        since = np.arange(frames) - onset
        truth[:, cell] = 2 + 2 * (np.exp(-since.clip(0) / 10) * (since >= 0))[:, None]
    return (photons * truth).astype(np.float32)


def counted(truth, seed=0):
    return np.random.default_rng(seed).poisson(truth).astype(np.float32)


def kept(result, truth):
    """Return the share of the cells' rise that `result` has in its first three frames."""

    def rise(movie):
        return sum(
            movie[onset : onset + 3, cell].mean() - movie[: onset - 5, cell].mean()
            for cell, onset in zip(CELLS, ONSETS, strict=True)
        )

    return rise(result) / rise(truth)


def decibels(result, truth):
    """Return the mean squared error in dB."""
    return 10 * np.log10(np.square(result - truth, dtype=np.float64).mean())
