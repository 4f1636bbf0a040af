"""Measure how well `estimate_noise` recovers a simulated sensor and predicts a real one.

    python benchmarks/denoising/sensor_fit.py --photos FOLDER --w2s FOLDER

`--photos` holds at least 160 photographs, and `--w2s` holds {train,test}/{input,target}/*.png.
"""

import argparse
import statistics
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from scotopic.corruptions.base import Corrupter
from scotopic.corruptions.sensor.camera import sensor_corruption
from scotopic.corruptions.sensor.estimate import NoiseEstimate
from scotopic.corruptions.sensor.fit import estimate_noise
from scotopic.corruptions.streams import Streams
from scotopic.options.sensor import input_photon_count

SEEDS, FRAMES, SIDE = 5, 32, 256
PHOTONS, READ_NOISE = (30, 100, 300, 1000, 4000, 16000), 3.0
BRIGHTNESS_BINS, FEWEST_PIXELS = 10, 500


def photographs(folder: Path) -> np.ndarray:
    """Load the photographs as linear light, with shape [SEEDS, FRAMES, 3, SIDE, SIDE].

    Resizing ensures that JPEG's blocks are not aligned with the estimator's blocks.
    """
    paths = sorted(folder.iterdir())[: SEEDS * FRAMES]
    if len(paths) < SEEDS * FRAMES:
        raise SystemExit(f"{folder} holds {len(paths)} files, and {SEEDS * FRAMES} are needed.")
    values = np.arange(256, dtype=np.float32) / 255
    light = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    # In floating point: rounding to 8 bits again would add white noise that the truth leaves out.
    planes = [
        ImageOps.fit(
            Image.fromarray(light[np.array(plane)]), (SIDE, SIDE), Image.Resampling.LANCZOS
        )
        for path in paths
        for plane in Image.open(path).convert("RGB").split()
    ]
    return np.stack(planes).clip(0, 1).reshape(SEEDS, FRAMES, 3, SIDE, SIDE)


def simulate_exposures(light: np.ndarray, photons: int, rng: np.random.Generator) -> Tensor:
    """Simulate 16-bit exposures, clipped at black and white.

    NumPy draws the noise, so that an error in scotopic's sensor model cannot cancel out.
    """
    frames = [
        rng.poisson(photons * scene) + rng.normal(0, READ_NOISE, scene.shape) for scene in light
    ]
    stored = [torch.from_numpy(frame / photons).float().clamp_(0, 1) for frame in frames]
    return torch.stack(stored).mul_(65535).round_().div_(65535)


def errors(found: list[float | None], truth: float) -> str:
    """Format the mean and worst relative error, and the number of seeds without an estimate."""
    relative = [value / truth - 1 for value in found if value is not None]
    missing = f"no number in {len(found) - len(relative)}" * (len(relative) < len(found))
    if not relative:
        return missing
    spread = f" ± {100 * statistics.stdev(relative):.1f}" if len(relative) > 1 else ""
    worst = 100 * max(map(abs, relative))
    return f"{100 * statistics.mean(relative):+.1f}{spread} ({worst:.1f}) {missing}".strip()


def simulated(folder: Path) -> None:
    print("Error in %: mean ± standard deviation (worst) over seeds, each with its own pictures.\n")
    kinds = ("single", "pairs", "single grey")
    print("| Photons | " + " | ".join(f"{kind}: gain | read noise" for kind in kinds) + " |")
    scenes, seconds = photographs(folder), []
    for photons in PHOTONS:
        fits: dict[str, list[NoiseEstimate]] = {kind: [] for kind in kinds}
        for seed, light in enumerate(scenes):
            rng = np.random.default_rng([seed, photons])
            first, second = (
                simulate_exposures(light, photons, rng),
                simulate_exposures(light, photons, rng),
            )
            start = time.process_time()
            fits["single"].append(estimate_noise(first))
            seconds.append(time.process_time() - start)
            fits["pairs"].append(estimate_noise(first, second))
            fits["single grey"].append(estimate_noise(first[:, 1:2]))
        cells = [
            f"{errors([fit.gain for fit in row], 1 / photons)} | "
            f"{errors([fit.read_noise for fit in row], READ_NOISE)}"
            for row in fits.values()
        ]
        print(f"| {photons:,} | " + " | ".join(cells) + " |", flush=True)
    print(f"\nOne estimate from {FRAMES} single frames: {statistics.median(seconds):.2f} s.\n")


@dataclass(frozen=True)
class Micrograph:
    """One exposure [1, H, W], and the mean of 400 brought to its brightness."""

    noisy: Tensor
    clean: Tensor
    trusted: Tensor  # Where the mean of 400 is not clipped.
    ceiling: float = 1.0

    @classmethod
    def read(cls, path: Path) -> "Micrograph":
        noisy, target = (
            np.array(Image.open(path.parents[2] / kind / path.name)) / 255
            for kind in ("input", "target")
        )
        trusted = (target > 0) & (target < 1)
        clean = np.polyval(np.polyfit(target[trusted], noisy[trusted], 1), target).clip(0, 1)
        noisy, clean = (torch.from_numpy(image).float()[None] for image in (noisy, clean))
        return cls(noisy, clean, torch.from_numpy(trusted)[None])

    def stretch(self) -> float:
        """Estimate the grey levels per camera count from the gaps in the histogram.

        Return 1 if there are no gaps. The size of the noise is not used.
        """
        codes = (self.noisy * 255).round()
        low, high = codes.quantile(torch.tensor([0.05, 0.95]))
        levels = codes[(codes >= low) & (codes <= high)].unique()
        return ((high - low) / (len(levels) - 1)).item()

    def in_counts(self) -> "Micrograph":
        stretch = self.stretch()
        return Micrograph(self.noisy / stretch, self.clean / stretch, self.trusted, 1 / stretch)

    def columns(self, part: slice) -> "Micrograph":
        return Micrograph(self.noisy[..., part], self.clean[..., part], self.trusted[..., part])


def simulate(fit: NoiseEstimate, frame: Micrograph, index: int) -> Tensor:
    """Apply the `sensor` corruption to the clean picture, at the fitted exposure."""
    camera = fit.sensor()
    photons = [input_photon_count(camera) / 2**stops for stops in range(5)]
    camera = replace(camera, gain=None, stops=None, photons=photons)
    corrupter = Corrupter(sensor_corruption(camera), "imagenet")
    streams = Streams.of(torch.tensor([index]), "w2s")
    return corrupter(frame.clean[None], torch.tensor([1]), streams)[0].clamp(max=frame.ceiling)


def compare_variances(name: str, cases: list[tuple[NoiseEstimate, Micrograph]]) -> None:
    """Compare simulated with real variance, in equal steps of brightness and for each frame."""
    fitted = [(fit, frame) for fit, frame in cases if fit.problem is None]
    if not fitted:
        print(f"{name}: {cases[0][0]}\n")
        return
    clean, real, ours = [], [], []
    for index, (fit, frame) in enumerate(fitted):
        clean.append(frame.clean[frame.trusted])
        real.append((frame.noisy - frame.clean)[frame.trusted].square())
        ours.append((simulate(fit, frame, index) - frame.clean)[frame.trusted].square())
    frames = [(a.mean() / b.mean()).item() for a, b in zip(ours, real, strict=True)]
    clean, real, ours = torch.cat(clean), torch.cat(real), torch.cat(ours)
    edges = torch.linspace(clean.min(), clean.max(), BRIGHTNESS_BINS + 1)
    bins = [(clean >= low) & (clean <= high) for low, high in pairwise(edges)]
    ratios = [
        f"{ours[rows].mean() / real[rows].mean():.2f}" if rows.sum() >= FEWEST_PIXELS else "-"
        for rows in bins
    ]
    close = sum(abs(ratio - 1) <= 0.2 for ratio in frames)
    print(f"{name}, {len(fitted)} of {len(cases)} test frames")
    if len({fit for fit, _ in fitted}) == 1:
        print(f"  {fitted[0][0]}")
    print(f"  dark to bright: {' '.join(ratios)}")
    print(f"  by frame: {min(frames):.2f} to {max(frames):.2f}, {close} within 20%\n")


def real(folder: Path) -> None:
    train, test = (
        [Micrograph.read(path) for path in sorted((folder / split / "input").glob("*.png"))]
        for split in ("train", "test")
    )
    in_counts = (
        [frame.in_counts() for frame in split if frame.stretch() > 1] for split in (train, test)
    )
    for scale, (seen, unseen) in {"As stored": (train, test), "In counts": in_counts}.items():
        noisy, clean = [frame.noisy for frame in seen], [frame.clean for frame in seen]
        for kind, reference in {"alone": None, "with their targets": clean}.items():
            fit = estimate_noise(noisy, clean=reference, encoding="linear")
            name = f"{scale}, one fit to {len(seen)} training frames {kind}"
            compare_variances(name, [(fit, frame) for frame in unseen])
    halves = [(frame.columns(slice(128)), frame.columns(slice(128, None))) for frame in test]
    compare_variances(
        "As stored, a fit to each frame's left half, judged on its right",
        [(estimate_noise([left.noisy], encoding="linear"), right) for left, right in halves],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--w2s", type=Path)
    arguments = parser.parse_args()
    if not (arguments.photos or arguments.w2s):
        parser.error("Give --photos, --w2s or both.")
    if arguments.photos:
        simulated(arguments.photos)
    if arguments.w2s:
        real(arguments.w2s)
