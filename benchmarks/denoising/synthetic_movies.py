"""Make movies whose truth is known, and score a denoised copy of one."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal


@dataclass(frozen=True)
class MadeUpMovie:
    truth: np.ndarray  # [T, H, W], in photons.
    footprints: np.ndarray  # [cells, H, W], before any drift.
    activity: np.ndarray  # [cells, T]: each cell's ΔF/F.
    onsets: list[tuple[int, int]]  # Cell and frame.
    shifts: np.ndarray  # [T, 2]

    def noisy(self, seed: int = 0, read_noise: float = 0) -> np.ndarray:
        rng = np.random.default_rng(seed)
        counts = rng.poisson(self.truth).astype(np.float32)
        return counts + read_noise * rng.standard_normal(counts.shape, np.float32)

    def kept(self, result: np.ndarray) -> float:
        """Return the median share of a transient's rise that `result` has in its first 3 frames."""
        traces = []
        for movie in (self.truth, result):
            if self.shifts.any():
                movie = _shifted(movie, -self.shifts)
            traces.append(np.tensordot(self.footprints > 0.5, movie, ([1, 2], [1, 2])))
        shares = []
        for cell, onset in self.onsets:
            quiet = self.activity[cell] < 0.05
            true, found = (
                trace[cell, onset : onset + 3].mean() - trace[cell, quiet].mean()
                for trace in traces
            )
            shares.append(found / true)
        return float(np.median(shares))


def _shifted(movie: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    frames = zip(movie, shifts, strict=True)
    return np.stack([ndimage.shift(*pair, order=3, mode="nearest") for pair in frames])


def calcium(
    photons: float,
    *,
    radius: float = 3,
    decay: float = 10,
    drift: float = 0,
    jitter: float = 0,
    frames: int = 500,
    side: int = 96,
    seed: int = 0,
) -> MadeUpMovie:
    """Make round cells on a textured, slowly changing background. They rise within one frame."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((side, side))
    texture = ndimage.gaussian_filter(rng.standard_normal((side, side)), 2)
    haze = ndimage.gaussian_filter(rng.standard_normal((frames, side, side)), (6, 10, 10))
    truth = np.exp(0.3 * texture / texture.std()) * (1 + 0.06 * haze / haze.std())
    count = int(side**2 / (12 * radius**2 + 150))
    centres = rng.uniform(8, side - 8, (count, 2))
    distances = np.hypot(rows - centres[:, :1, None], columns - centres[:, 1:, None])
    footprints = 1 / (1 + np.exp(2.5 * (distances - radius).clip(max=20)))
    spikes = np.zeros((count, frames))
    onsets = [(cell, int(at)) for cell in range(count) for at in rng.integers(5, frames - 5, 3)]
    for cell, onset in onsets:
        spikes[cell, onset] += rng.uniform(0.7, 2)
    activity = signal.lfilter([1], [1, -np.exp(-1 / decay)], spikes)
    truth += np.tensordot(1.5 * (1 + activity), footprints, (0, 0))
    shifts = np.linspace(-0.5, 0.5, frames)[:, None] * [0.6 * drift, drift]
    shifts = shifts + jitter * rng.standard_normal((frames, 2))
    truth = _shifted(truth, shifts).clip(0) if shifts.any() else truth
    truth = (truth * photons / truth.mean()).astype(np.float32)
    return MadeUpMovie(truth, footprints, activity, onsets, shifts)


def particles(photons: float, *, frames: int = 200, side: int = 96, seed: int = 0) -> np.ndarray:
    """Make spots that diffuse by a pixel a frame over an even background."""
    rng = np.random.default_rng(seed)
    paths = rng.uniform(0, side, (25, 2)) + rng.standard_normal((frames, 25, 2)).cumsum(0)
    profiles = np.exp(-(((paths[..., None] % side - np.arange(side)) / 1.5) ** 2) / 2)
    truth = 1 + 5 * np.einsum("tny,tnx->tyx", profiles[:, :, 0], profiles[:, :, 1])
    return (truth * photons / truth.mean()).astype(np.float32)


def psnr(result: np.ndarray, truth: np.ndarray) -> float:
    return float(10 * np.log10(truth.max() ** 2 / np.mean(np.square(result - truth))))


def best_blur(noisy: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the Gaussian blur over time and space that the truth itself chooses."""
    best, highest = noisy, -np.inf
    for space in (0.5, 0.7, 1, 1.4, 2, 3):
        blurred = ndimage.gaussian_filter(noisy, (0, space, space))
        for time in (0.1, 0.7, 1.4, 2, 3, 5, 8, 14):
            result = ndimage.gaussian_filter1d(blurred, time, 0)
            if (score := psnr(result, truth)) > highest:
                best, highest = result, score
    return best
