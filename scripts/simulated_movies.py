"""Simulate movies of many kinds, with known truth, for `train_movie_network.py`."""

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import ndimage, signal

Shape = tuple[int, ...]


def log_uniform(rng: Generator, low: float, high: float, size: Shape = ()) -> ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def random_field(rng: Generator, shape: Shape, blur: ArrayLike) -> ndarray:
    """Return smooth noise of unit variance."""
    spectrum = np.fft.rfftn(rng.standard_normal(shape, np.float32))
    blurred = ndimage.fourier_gaussian(spectrum, blur, n=shape[-1])
    field = np.fft.irfftn(blurred, shape, range(len(shape)))
    return field / np.sqrt(np.square(field).mean())


def texture(rng: Generator, side: int) -> ndarray:
    """Return a positive picture: clouds, flat regions with edges, or filaments."""
    field = sum(
        rng.random() * random_field(rng, (side, side), log_uniform(rng, 0.5, 7)) for _ in range(3)
    )
    field /= field.std()
    kind = rng.integers(4)
    if kind == 0:
        regions = ndimage.gaussian_filter(1.0 * (field > rng.uniform(0, 1)), rng.uniform(0.4, 1.5))
        return log_uniform(rng, 0.02, 1) + regions * np.exp(0.3 * field)
    if kind == 1:
        lines = random_field(rng, (side, side), log_uniform(rng, 2.5, 7))
        return log_uniform(rng, 0.05, 1) + np.exp(0.4 * field - (lines / 0.2) ** 2)
    return np.exp(log_uniform(rng, 0.05, 0.9) * field)


def footprint(rng: Generator, side: int, radius: float) -> ndarray:
    """Return a disc, a ring, a Gaussian spot or a stretch of dendrite, at a random place."""
    rows, columns = np.indices((side, side)) - rng.uniform(0, side, (2, 1, 1))
    angle, stretch = rng.uniform(0, np.pi), rng.choice([1, 1, 1.3, 1.8, 5])
    along = rows * np.cos(angle) + columns * np.sin(angle)
    across = columns * np.cos(angle) - rows * np.sin(angle)
    distance = np.hypot(along / stretch, across * stretch**0.5)
    if rng.random() < 0.4:
        return np.exp(-((distance / radius) ** 2))
    disc = 1 / (1 + np.exp((rng.uniform(1.5, 5) * (distance - radius)).clip(max=20)))
    nucleus = rng.choice([0, 0.7]) * np.exp(-((2 * distance / radius) ** 2))
    return disc * (1 - nucleus) * np.exp(rng.uniform(0, 0.25) * random_field(rng, disc.shape, 0.8))


def activity(rng: Generator, count: int, length: int) -> ndarray:
    """Return traces [count, length] of transients, or of steps and flashes."""
    rate = log_uniform(rng, 0.002, 0.1) * log_uniform(rng, 0.3, 3, (count, 1))
    shared = np.exp(rng.uniform(0, 1.3) * random_field(rng, (length,), log_uniform(rng, 1, 8)))
    spikes = rng.random((count, length)) < rate * shared / shared.mean()
    spikes = spikes * rng.lognormal(0, 0.5, spikes.shape)
    if rng.random() < 0.2:
        durations = log_uniform(rng, 1, 150, (count,)).astype(int)
        pairs = zip(spikes, durations, strict=True)
        return np.stack([signal.lfilter(np.ones(size), [1], row) for row, size in pairs]).clip(0, 2)
    traces = signal.lfilter([1], [1, -np.exp(-1 / log_uniform(rng, 1, 30))], spikes)
    lag = rng.choice([0, 0, 0.3, 0.6, 0.8])
    return signal.lfilter([1 - lag], [1, -lag], traces)


def add_cells(rng: Generator, movie: ndarray) -> ndarray:
    length, side, _ = movie.shape
    radius = log_uniform(rng, 0.8, 5)
    count = 1 + int(side**2 / (radius**2 + 4) * log_uniform(rng, 0.015, 0.7))
    shapes = np.stack([footprint(rng, side, radius * rng.uniform(0.7, 1.4)) for _ in range(count)])
    resting = log_uniform(rng, 0.05, 2) * rng.lognormal(0, 0.5, (count, 1))
    traces = resting + log_uniform(rng, 0.4, 3) * activity(rng, count, length)
    return movie + np.tensordot(traces, shapes, (0, 0))


def add_particles(rng: Generator, movie: ndarray) -> ndarray:
    length, side, _ = movie.shape
    count = int(log_uniform(rng, 3, 60))
    steps = log_uniform(rng, 0.1, 2) * rng.standard_normal((length, count, 2))
    steps += rng.choice([0, 0.3, 1]) * rng.standard_normal((count, 2))
    paths = (rng.uniform(0, side, (count, 2)) + steps.cumsum(0)) % (side + 8) - 4
    profiles = np.exp(-(((paths[..., None] - np.arange(side)) / log_uniform(rng, 0.8, 3)) ** 2) / 2)
    brightness = log_uniform(rng, 1, 20) * rng.lognormal(0, 0.4, (count, 1))
    return movie + (brightness * profiles[:, :, 0]).mT @ profiles[:, :, 1]


def add_blobs(rng: Generator, movie: ndarray) -> ndarray:
    """Add large, soft shapes that wander and change, over a nearly even background."""
    field = random_field(rng, movie.shape, (log_uniform(rng, 0.7, 8), *[rng.uniform(2.5, 7)] * 2))
    blobs = 1 / (1 + np.exp(rng.uniform(2, 8) * (rng.uniform(0, 1.3) - field)))
    return movie ** rng.uniform(0, 0.5) + log_uniform(rng, 0.7, 10) * blobs * np.exp(0.2 * field)


def deform(rng: Generator, movie: ndarray, *, strongly: bool) -> ndarray:
    """Move the picture: by a slow flow of many pixels, or by a jitter of about a pixel."""
    length, side, _ = movie.shape
    shifts = rng.uniform(0, 0.4) * rng.standard_normal((2, length, 1, 1))
    if strongly:
        blur = (log_uniform(rng, 3, 20), *[log_uniform(rng, 6, 16)] * 2)
        flow = np.stack([random_field(rng, movie.shape, blur) for _ in range(2)])
        shifts = rng.choice([0, 1]) * shifts + log_uniform(rng, 0.05, 1.5) * blur[0] * flow / 2
    places = (np.indices((side, side))[:, None] + shifts).swapaxes(0, 1)
    pairs = zip(movie, places, strict=True)
    return np.stack([ndimage.map_coordinates(*pair, order=2, mode="mirror") for pair in pairs])


def simulate(rng: Generator, length: int, side: int) -> ndarray:
    """Return a movie [length, side, side] whose mean is 1."""
    scene = texture(rng, side)
    movie = np.repeat(scene[None] / scene.mean(), max(length, 48), 0)
    for _ in range(2):
        blur = (log_uniform(rng, 1, 15), *[log_uniform(rng, 1.5, 20)] * 2)
        movie *= np.exp(log_uniform(rng, 0.01, 0.2) * random_field(rng, movie.shape, blur))
    moving = rng.random() < (0.65 if length < 100 else 0.12)
    if not moving or rng.random() < 0.4:
        movie = add_cells(rng, movie)
    if moving and rng.random() < 0.4:
        movie = add_particles(rng, movie)
    elif moving and rng.random() < 0.4:
        movie = add_blobs(rng, movie)
    elif moving or rng.random() < 0.3:
        movie = deform(rng, movie, strongly=moving)
    if rng.random() < 0.4:  # Changes that are too fine and fast for the filter.
        flicker = random_field(rng, movie.shape, (0, *[rng.uniform(0.4, 1)] * 2))
        movie += log_uniform(rng, 0.02, 0.2) * np.sqrt(movie.clip(0) * movie.mean()) * flicker
    movie = movie[:length].clip(0)
    return (movie / movie.mean()).astype(np.float32)
