"""Train denoisers with the default options, and score them against the ground truth.

    python benchmarks/denoising/trained.py PROTOCOL... --data DATA [--seed 0] [--runs FOLDER]

DATA holds w2s-small/, polyu/, lol-small/ and stacks/. Each result is appended to
results/denoise.jsonl. Times are from start to exit, so the machine should be otherwise idle.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch
from scipy import ndimage
from torch import Tensor

import scotopic
from scotopic.tasks.restore import measures

RESULTS = Path(__file__).parents[1] / "results" / "denoise.jsonl"
KINDS = ("photons", "smeared along rows", "smoothed", "banded")
Row = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path
    seed: int

    def train(self, source: Path, *flags: str) -> Row:
        command = [sys.executable, "-m", "scotopic", "train", source, "--task", "restore", *flags]
        command += ["--out", self.out / "run", "--seed", str(self.seed), "--overwrite"]
        started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return {
            "seconds": time.perf_counter() - started,
            "processor_seconds": sum(after[:2]) - sum(before[:2]),
            "threads": torch.get_num_threads(),
            "epoch": scotopic.Run(self.out / "run").results["selected_epoch"],
        }

    @torch.no_grad()
    def restored(self, images: Tensor) -> Tensor:
        model = scotopic.load(self.out / "run")
        return torch.cat([model.restored(image) for image in images.split(1)])

    def scores(self, inputs: Tensor, targets: Tensor) -> Row:
        outputs = self.restored(inputs)
        return {
            "input": psnr(inputs, targets),
            "psnr": psnr(outputs.clamp(0, 1), targets),
            "input_fitted": float(measures.fitted_psnr(inputs, targets).mean()),
            "fitted": float(measures.fitted_psnr(outputs.clamp(0, 1), targets).mean()),
            "ssim": float(measures.ssim(outputs.clamp(0, 1), targets).mean()),
        }

    def counts(self, folder: Path, inputs: Tensor, targets: Tensor) -> Row:
        """Measure the largest change in an output's mean, and the cost of a gain or an offset."""
        rows = scotopic.predict(self.out / "run", folder, self.out / "restored", overwrite=True)
        means = [[scotopic.read_image(file).mean() for file in row] for row in rows]
        plain = psnr(self.restored(inputs), targets)
        changes = [
            psnr((self.restored(gain * inputs + offset) - offset) / gain, targets) - plain
            for gain, offset in ((0.25, 0), (4, 0), (1, 50 / 255))
        ]
        return {
            "mean_moves": max(float(abs(after / before - 1)) for before, after in means),
            "gain_costs": max(map(abs, changes)),
        }


def psnr(outputs: Tensor, targets: Tensor) -> float:
    return float(measures.psnr(outputs, targets).mean())


def read(folder: Path) -> Tensor:
    return torch.stack([scotopic.read_image(file) for file in sorted(folder.iterdir())])


def best_blur(inputs: Tensor, targets: Tensor) -> float:
    """Return the PSNR of the Gaussian blur that scores best against the targets."""
    each = (ndimage.gaussian_filter(inputs, (0, 0, s, s)) for s in (0.5, 0.7, 1, 1.4, 2, 3))
    return max(psnr(torch.from_numpy(blurred), targets) for blurred in each)


def w2s_noisy(bench: Bench) -> Row:
    root = bench.data / "w2s-small"
    row, test = (
        bench.train(root / "train/input"),
        (read(root / "test/input"), read(root / "test/target")),
    )
    return row | bench.scores(*test) | bench.counts(root / "test/input", *test)


def polyu(bench: Bench) -> Row:
    root = bench.data / "polyu"
    row, inputs, targets = bench.train(root / "noisy"), read(root / "noisy"), read(root / "clean")
    tenth = bench.scores(inputs[::10], targets[::10])["psnr"]  # Those that BM3D is run on.
    return row | bench.scores(inputs, targets) | {"every_tenth": tenth}


def pairs(name: str, sides: tuple[str, str], bench: Bench, *flags: str) -> Row:
    root = bench.data / name
    return bench.train(root, *flags) | bench.scores(*(read(root / "test" / side) for side in sides))


def mixed(bench: Bench) -> Row:
    """Train on W2S's targets with four kinds of simulated noise in one folder."""
    rng, clean = (
        np.random.default_rng(0),
        read(bench.data / "w2s-small/train/target")[:48, 0].numpy(),
    )
    clean = 0.1 + 0.7 * ndimage.gaussian_filter(clean, (0, 0.6, 0.6))
    noisy = []
    for kind, light in zip(KINDS * 12, clean, strict=True):
        photons = {"banded": 400, "smoothed": 30}.get(kind, 20)
        noise = rng.poisson((light - 0.09) * photons) / photons - (light - 0.09)
        widths = {"smeared along rows": (0, 0.55), "smoothed": (0.7, 0.7)}.get(kind, (0, 0))
        bands = rng.normal(0, 0.008, (len(light), 1)) * (kind == "banded")
        noisy.append(light + ndimage.gaussian_filter(noise, widths) + bands)
    inputs, targets = (torch.tensor(np.array(images)).float()[:, None] for images in (noisy, clean))
    (folder := bench.out / "mixed").mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(inputs):
        tifffile.imwrite(folder / f"{index}.tif", image[0].numpy())
    row = bench.train(folder, "--white-level", "1")
    for start, kind in enumerate(KINDS):
        own = inputs[start::4], targets[start::4]
        row[kind] = {
            "input": psnr(*own),
            "blur": best_blur(*own),
            "psnr": bench.scores(*own)["psnr"],
        }
    return row


def stack(name: str, photons: int, bench: Bench, *flags: str) -> Row:
    """Train on a real stack with noise added, at `photons` photons in the brightest pixel.

    That value is also the peak for the PSNR.
    """
    clean = tifffile.imread(bench.data / "stacks" / name).astype(np.float32)
    clean /= clean.max()
    noisy = np.random.default_rng(0).poisson(clean * photons).astype(np.uint8)
    bench.out.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(bench.out / "stack.tif", noisy, imagej=True, metadata={"axes": "ZYX"})
    row = bench.train(bench.out / "stack.tif", *flags)
    output = scotopic.predict(bench.out / "run", noisy, axes="ZYX")
    for key, found in (("input", noisy), ("psnr", output)):
        row[key] = float(-10 * np.log10(np.square(found / photons - clean).mean()))
    return row


PROTOCOLS: dict[str, Callable[..., Row]] = {
    "w2s-noisy": w2s_noisy,
    "polyu": polyu,
    "mixed": mixed,
    "w2s-pairs": partial(pairs, "w2s-small", ("input", "target")),
    "lol": partial(pairs, "lol-small", ("low", "high")),
    "beads": partial(stack, "Bead_Image1_crop.tif", 4),
    "cells": partial(stack, "cancer_cell_migration_crop.tif", 4),
}
VARIANTS = {"planes": ("--neighbours", "0"), "critic": ("--method", "critic")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocols", nargs="+", help="Such as w2s-noisy, or beads+planes.")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, default=Path("runs/denoise"))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name in given.protocols:
        protocol, _, variant = name.partition("+")
        bench = Bench(given.data, given.runs / f"{name}-{given.seed}", given.seed)
        row = {"protocol": name, "seed": given.seed} | PROTOCOLS[protocol](
            bench, *VARIANTS.get(variant, ())
        )
        line = json.dumps(
            json.loads(json.dumps(row), parse_float=lambda text: round(float(text), 4))
        )
        print(line, flush=True)
        with RESULTS.open("a") as file:
            print(line, file=file)


if __name__ == "__main__":
    main()
