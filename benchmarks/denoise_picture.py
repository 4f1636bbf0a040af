"""Score the denoiser for still pictures against the truth, beside the best Gaussian blur.

python benchmarks/denoise_picture.py PROTOCOL... --data DATA [--budget SECONDS] [--together]

DATA holds w2s-small/, polyu/ and stacks/. Each picture is fitted and denoised alone, unless
--together fits one denoiser to all of them. Seconds are the processor's, for each picture, and
include the fitting. Each result is added to results/denoise_picture.jsonl.
"""

import argparse
import json
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
import torch
from scipy import ndimage
from torch import Tensor

import scotopic
from scotopic.tasks.restore import measures
from scotopic.tasks.restore.picture.denoiser import fit_pictures

RESULTS = Path(__file__).with_name("results") / "denoise_picture.jsonl"
BLURS = (0.4, 0.5, 0.7, 1, 1.4, 2, 3, 4)
PHOTONS = 4  # In the brightest pixel of a stack.
PLANES = 6  # Of a stack, which are scored.


@dataclass(frozen=True)
class Case:
    noisy: Tensor
    clean: Tensor
    neighbours: tuple[Tensor, ...] = ()
    brightness_differs: bool = False  # If so, the score is the fitted PSNR.

    def score(self, output: Tensor) -> float:
        measure = measures.fitted_psnr if self.brightness_differs else measures.psnr
        return float(measure(output.clamp(0, 1)[None], self.clean[None]))

    def best_blur(self) -> float:
        """Score the Gaussian blur whose width the truth chooses for this picture."""
        blurs = (ndimage.gaussian_filter(self.noisy, (0, width, width)) for width in BLURS)
        return max(self.score(torch.from_numpy(blur)) for blur in blurs)

    def coverage(self, output: Tensor, half_width: Tensor) -> float:
        """Measure the share of pixels whose interval holds the truth, in the input's units."""
        truth = self.clean
        if self.brightness_differs:
            gain, offset = np.polyfit(truth.flatten(), self.noisy.flatten(), 1)
            truth = gain * truth + offset
        return float(((output - truth).abs() <= half_width).float().mean())


def read_pairs(noisy: Path, clean: Path, step: int = 1, *, differs: bool = False) -> list[Case]:
    files = list(zip(sorted(noisy.iterdir()), sorted(clean.iterdir()), strict=True))[::step]
    return [Case(*map(scotopic.read_image, pair), brightness_differs=differs) for pair in files]


def w2s(data: Path, step: int = 1) -> list[Case]:
    root = data / "w2s-small/test"
    return read_pairs(root / "input", root / "target", step, differs=True)


def polyu(data: Path) -> list[Case]:
    """Read every tenth picture, which are those that colour BM3D is run on."""
    return read_pairs(data / "polyu/noisy", data / "polyu/clean", 10)


def stack(name: str, data: Path, *, neighbours: bool) -> list[Case]:
    """Add photon noise to a real stack, and select planes from all over it."""
    clean = torch.from_numpy(tifffile.imread(data / "stacks" / name).astype(np.float32))[:, None]
    clean /= clean.max()
    noisy = torch.poisson(clean * PHOTONS, torch.Generator().manual_seed(0)) / PHOTONS
    places = torch.linspace(1, len(clean) - 2, PLANES).long().tolist()
    return [
        Case(noisy[z], clean[z], (noisy[z - 1], noisy[z + 1]) if neighbours else ()) for z in places
    ]


def large(data: Path) -> list[Case]:
    """Put 48 pictures of PolyU side by side, to make one of 4000×3000 pixels."""
    cases = read_pairs(data / "polyu/noisy", data / "polyu/clean", 2)[:48]
    sides = [case.noisy for case in cases], [case.clean for case in cases]
    grids = (torch.stack(side).unflatten(0, (6, 8)).permute(2, 0, 3, 1, 4) for side in sides)
    return [Case(*(grid.reshape(3, 3072, 4096)[:, :3000, :4000] for grid in grids))]


BEADS, CELLS = "Bead_Image1_crop.tif", "cancer_cell_migration_crop.tif"
PROTOCOLS: dict[str, Callable[[Path], list[Case]]] = {
    "w2s": w2s,
    "w2s-few": partial(w2s, step=7),
    "polyu": polyu,
    "beads": partial(stack, BEADS, neighbours=True),
    "beads+planes": partial(stack, BEADS, neighbours=False),
    "cells": partial(stack, CELLS, neighbours=True),
    "cells+planes": partial(stack, CELLS, neighbours=False),
    "large": large,
}


def run(cases: list[Case], budget: float | None, seed: int, *, together: bool) -> dict[str, float]:
    """Denoise the `cases`, and average their scores."""
    rows, seconds = [], 0.0
    for group in [cases] if together else [[case] for case in cases]:
        started = time.process_time()
        denoiser = fit_pictures([case.noisy for case in group], budget=budget, seed=seed)
        outputs = [denoiser(case.noisy, case.neighbours) for case in group]
        seconds += time.process_time() - started
        for case, output in zip(group, outputs, strict=True):
            coverage = case.coverage(output, denoiser.half_width(case.noisy, output))
            rows.append((case.score(case.noisy), case.best_blur(), case.score(output), coverage))
    means = dict(zip(("input", "blur", "psnr", "coverage"), np.mean(rows, 0), strict=True))
    coverages = [row[3] for row in rows]
    return means | {
        "least_coverage": min(coverages),
        "most_coverage": max(coverages),
        "processor_seconds": seconds / len(cases),
        "peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocols", nargs="+", choices=PROTOCOLS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--budget", type=float)
    parser.add_argument("--together", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name in given.protocols:
        cases = PROTOCOLS[name](given.data)
        scores = run(cases, given.budget, given.seed, together=given.together)
        settings = {key: getattr(given, key) for key in ("budget", "together", "seed")}
        rounded = {key: round(float(value), 3) for key, value in scores.items()}
        line = json.dumps({"protocol": name, "pictures": len(cases)} | settings | rounded)
        print(line, flush=True)
        with RESULTS.open("a") as file:
            print(line, file=file)


if __name__ == "__main__":
    main()
