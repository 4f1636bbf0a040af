"""The demo's denoising: a simulated movie of flashing cells, scored against its known truth."""

import itertools
import math
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from scotopic.api.denoise import denoise

Movie = NDArray[np.float32]  # [T, H, W], in photons.

FRAMES, SIDE, PHOTONS = 200, 64, 2.0
_CELL_SPACING = 16  # Pixels.
_FLASH_CHANCE, _DECAY_FRAMES = 0.02, 6
# The standard deviations that the baseline tries, in frames and in pixels.
_BLUR_FRAMES, _BLUR_PIXELS = (0, 1, 2, 3, 4, 5, 6, 8), (0, 0.4, 0.5, 0.6, 0.7, 0.8, 1, 1.5)


class DenoisingScores(TypedDict):
    """The `denoising` entry of the demo's `results.json`."""

    shape: list[int]
    photons: float  # The mean number in one pixel of one frame.
    blur_sigma: dict[str, float]  # The best blur's standard deviations, in frames and in pixels.
    psnr: dict[str, float]  # In dB, for the movies "noisy", "blurred" and "denoised".


class DenoisedMovie(NamedTuple):
    """The versions of the movie, named "noisy", "blurred", "denoised" and "truth", with scores."""

    versions: dict[str, Movie]
    scores: DenoisingScores

    def brightest_frames(self) -> dict[str, NDArray[np.float32]]:
        """Return each version of the truth's brightest frame, scaled alike to 0..1 for display."""
        truth = self.versions["truth"]
        index = truth.mean((1, 2)).argmax()
        white = np.quantile(truth[index], 0.995)
        return {name: (movie[index] / white).clip(0, 1) for name, movie in self.versions.items()}


def denoise_simulated_movie() -> DenoisedMovie:
    """Simulate a movie with photon noise, denoise it, and compare the result with the best blur."""
    rng = np.random.default_rng(0)
    truth = simulate_cells(rng)
    noisy = rng.poisson(truth).astype(np.float32)
    blurred, (frames, pixels) = best_blur(noisy, truth)
    denoised = np.asarray(denoise(noisy, axes="TYX"), np.float32)
    estimates = {"noisy": noisy, "blurred": blurred, "denoised": denoised}
    scores: DenoisingScores = {
        "shape": list(truth.shape),
        "photons": PHOTONS,
        "blur_sigma": {"frames": frames, "pixels": pixels},
        "psnr": {name: psnr(movie, truth) for name, movie in estimates.items()},
    }
    return DenoisedMovie(estimates | {"truth": truth}, scores)


def simulate_cells(rng: np.random.Generator) -> Movie:
    """Draw a noise-free movie of ring-shaped cells that flash and fade, as in calcium imaging."""
    rows, columns = np.mgrid[:SIDE, :SIDE]
    movie = np.full((FRAMES, SIDE, SIDE), 0.25)
    decay = np.exp(-np.arange(FRAMES) / _DECAY_FRAMES)
    for centre in itertools.product(range(_CELL_SPACING // 2, SIDE, _CELL_SPACING), repeat=2):
        row, column = centre + rng.uniform(-4, 4, 2)
        height, width = rng.uniform(3, 5.5, 2)
        radius = np.hypot((rows - row) / height, (columns - column) / width)
        cell = np.exp(-(radius**6)) * (1 - 0.7 * np.exp(-((2 * radius) ** 4)))  # A dark nucleus.
        flashes = (rng.random(FRAMES) < _FLASH_CHANCE) * rng.uniform(0.5, 1.5, FRAMES)
        brightness = rng.uniform(0.6, 1.2) * (1 + np.convolve(flashes, decay)[:FRAMES])
        movie += brightness[:, None, None] * cell
    return np.asarray(movie * PHOTONS / movie.mean(), np.float32)


def best_blur(noisy: Movie, truth: Movie) -> tuple[Movie, tuple[float, float]]:
    """Return the Gaussian blur that is closest to `truth`, and its widths in frames and pixels."""

    def blur(widths: tuple[float, float]) -> Movie:
        frames, pixels = widths
        return np.asarray(ndimage.gaussian_filter(noisy, (frames, pixels, pixels)))

    candidates = itertools.product(_BLUR_FRAMES, _BLUR_PIXELS)
    best = max(candidates, key=lambda widths: psnr(blur(widths), truth))
    return blur(best), best


def psnr(estimate: Movie, truth: Movie) -> float:
    """Return the peak signal-to-noise ratio in dB, with the maximum of `truth` as the peak."""
    return 10 * math.log10(float(truth.max() ** 2 / np.mean((estimate - truth) ** 2)))
