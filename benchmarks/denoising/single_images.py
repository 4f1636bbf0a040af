"""Score `scotopic.denoise` and the best Gaussian blur on single images and depth stacks.

    python benchmarks/denoising/single_images.py PROTOCOL... --data DATA [--budget SECONDS]

DATA holds w2s-small/, polyu/, stacks/ and movies/. Each image or stack is denoised on its own.
Times are processor seconds per image or stack, and include the uncertainty map. The protocol
`command` times the whole command instead. Each result is appended to results/denoise_picture.jsonl.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
import torch
from scipy import ndimage
from torch import Tensor

import scotopic
from scotopic.tasks.restore import measures

RESULTS = Path(__file__).parents[1] / "results" / "denoise_picture.jsonl"
BLURS = (0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.4, 1.7, 2, 2.4, 3, 4)
DEPTH_BLURS = (0, 0.4, 0.5, 0.7, 1, 1.4, 2, 3, 5, 8, 12)
Row = dict[str, float]


@dataclass(frozen=True)
class Case:
    """A noisy picture [C, H, W] or depth stack [Z, H, W], and its truth. White is at 1."""

    noisy: Tensor
    clean: Tensor
    axes: str = "CYX"
    brightness_differs: bool = False  # If so, the score is the fitted PSNR.

    def score(self, output: Tensor) -> float:
        if self.axes != "CYX":
            return float(-10 * (output - self.clean).square().mean().log10())
        measure = measures.fitted_psnr if self.brightness_differs else measures.psnr
        return float(measure(output.clamp(0, 1)[None], self.clean[None]))

    def best_blur(self) -> float:
        """Score the Gaussian blur whose widths the truth chooses for this picture or stack."""
        widths = product(DEPTH_BLURS if self.axes == "ZYX" else [0], BLURS)
        blurs = (ndimage.gaussian_filter(self.noisy, (depth, side, side)) for depth, side in widths)
        return max(self.score(torch.from_numpy(blur)) for blur in blurs)

    def coverage(self, output: Tensor, half_width: Tensor) -> float:
        """Measure the share of intervals that hold the truth, in the input's units."""
        truth = self.clean
        if self.brightness_differs:
            gain, offset = np.polyfit(truth.flatten(), self.noisy.flatten(), 1)
            truth = gain * truth + offset
        return float(((output - truth).abs() <= half_width)[half_width.isfinite()].float().mean())


def read_pairs(noisy: Path, clean: Path, step: int = 1, *, differs: bool = False) -> list[Case]:
    files = list(zip(sorted(noisy.iterdir()), sorted(clean.iterdir()), strict=True))[::step]
    read = scotopic.read_image
    return [Case(read(given), read(truth), brightness_differs=differs) for given, truth in files]


def w2s(data: Path, step: int = 1) -> list[Case]:
    root = data / "w2s-small/test"
    return read_pairs(root / "input", root / "target", step, differs=True)


def polyu(data: Path) -> list[Case]:
    """Read every tenth picture, which are those that colour BM3D is run on."""
    return read_pairs(data / "polyu/noisy", data / "polyu/clean", 10)


def stack(name: str, photons: int, data: Path, axes: str = "ZYX") -> list[Case]:
    """Add noise to up to 48 planes of a real stack, with `photons` in the brightest pixel."""
    clean = tifffile.imread(data / name)[:48].astype(np.float32)
    clean /= clean.max()
    noisy = np.random.default_rng(0).poisson(clean * photons).astype(np.float32) / photons
    return [Case(torch.from_numpy(noisy), torch.from_numpy(clean), axes)]


def sima(data: Path) -> list[Case]:
    """Take the even frames of a recording that is mostly noise, and the odd ones' mean as truth.

    A frame cannot be its own truth here, since the score would then reward keeping its noise.
    """
    frames = torch.from_numpy(tifffile.imread(data / "stacks/sima_example.tif").astype(np.float32))
    frames /= frames.max()
    return [Case(frames[::2], frames[1::2].mean(0).expand_as(frames[::2]), "ZYX")]


def large(data: Path) -> list[Case]:
    """Put 48 pictures of PolyU side by side, to make one of 4000×3000 pixels."""
    cases = read_pairs(data / "polyu/noisy", data / "polyu/clean", 2)[:48]
    sides = [case.noisy for case in cases], [case.clean for case in cases]
    grids = (torch.stack(side).unflatten(0, (6, 8)).permute(2, 0, 3, 1, 4) for side in sides)
    return [Case(*(grid.reshape(3, 3072, 4096)[:, :3000, :4000] for grid in grids))]


BEADS, CELLS = "stacks/Bead_Image1_crop.tif", "stacks/cancer_cell_migration_crop.tif"
PROTOCOLS: dict[str, Callable[[Path], list[Case]]] = {
    "w2s": w2s,
    "w2s-few": partial(w2s, step=7),
    "polyu": polyu,
    "beads": partial(stack, BEADS, 4),
    "beads+planes": partial(stack, BEADS, 4, axes="PYX"),
    "cells": partial(stack, CELLS, 4),
    "cells+planes": partial(stack, CELLS, 4, axes="PYX"),
    "mouse": partial(stack, "movies/mouse-recording.tif", 4),
    "sima": sima,
    "large": large,
}


def run(cases: list[Case], budget: float | None, seed: int) -> Row:
    """Denoise the `cases`, and average their scores."""
    rows = []
    for case in cases:
        started = time.process_time()
        output, half_width = scotopic.denoise(
            case.noisy, axes=case.axes, budget=budget, seed=seed, uncertainty=True
        )
        rows.append(
            {
                "processor_seconds": time.process_time() - started,
                "input": case.score(case.noisy),
                "blur": case.best_blur(),
                "psnr": case.score(output),
                "coverage": case.coverage(output, half_width),
            }
        )
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]} | {
        "pictures": len(cases),
        "least_lead": min(row["psnr"] - row["blur"] for row in rows),
        "least_coverage": min(row["coverage"] for row in rows),
        "most_coverage": max(row["coverage"] for row in rows),
        "peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def time_command(data: Path, budget: float | None, seed: int) -> Row:
    """Time the whole command, with its report, on three W2S pictures. Return the longest times."""
    flags = ["--seed", str(seed), *(["--budget", str(budget)] if budget else [])]
    rows = []
    for picture in sorted((data / "w2s-small/test/input").iterdir())[::10]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "scotopic", "denoise", str(picture), *flags]
            started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            subprocess.run([*command, "--out", f"{folder}/out.tif"], check=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            rows.append((time.perf_counter() - started, sum(after[:2]) - sum(before[:2])))
    return dict(zip(("seconds", "processor_seconds"), np.max(rows, 0), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocols", nargs="+", choices=[*PROTOCOLS, "command"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--budget", type=float)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name in given.protocols:
        if name == "command":
            scores = time_command(given.data, given.budget, given.seed)
        else:
            scores = run(PROTOCOLS[name](given.data), given.budget, given.seed)
        row = {"protocol": name, "budget": given.budget, "seed": given.seed}
        line = json.dumps(row | {key: round(value, 3) for key, value in scores.items()})
        print(line, flush=True)
        with RESULTS.open("a") as file:
            print(line, file=file)


if __name__ == "__main__":
    main()
