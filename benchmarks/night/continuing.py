"""Measure two ways to continue a linear probe with `--weights` once night frames are labelled.

    python benchmarks/night/continuing.py NIGHT --runs RUNS

The first run sees at most 600 day images. The night frames are those of `tune_night`. `trailcam`
has no such folder, so its `test_night` is used.
"""

import argparse
import csv
import math
import zlib
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

import scotopic
from scotopic.models.image_model import ImageModel
from scotopic.models.pretrained import head_of

SETS = {"trailcam": "test_night", "street": "tune_night", "objects": "tune_night"}
RATES, DRAWS, BATCH = (1e-3, 3e-4, 1e-4, 3e-5), 8, 32


def shuffled(paths: list[Path], salt: str = "") -> list[Path]:
    """Order `paths` at random, keeping the crops of one ride or photograph together."""

    def source(path: Path) -> str:
        return path.name if "trailcam" in path.parts else path.name.partition("_")[0]

    return sorted(paths, key=lambda path: zlib.crc32((salt + source(path)).encode()))


def manifest(file: Path, train: list[Path], test: list[Path]) -> Path:
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(("path", "label", "split"))
        for split, paths in (("train", train), ("test", test)):
            writer.writerows((path, path.parent.name, split) for path in paths)
    return file


def with_all_images(name: str, day: list[Path], night: list[Path], runs: Path) -> Path:
    """Print the night accuracy before and after adding 50 frames, and return the first run."""
    labelled, test, first = night[:50], night[55:300], runs / f"{name}-first"
    both = manifest(runs / f"{name}-both.csv", day + labelled, test)
    before = manifest(runs / f"{name}-day.csv", day, test)
    for arm, data, options in (
        ("first", before, {"model": "dinov2", "network_size": 112}),
        ("gradient", both, {"weights": first, "lr": 1e-3}),
        ("default", both, {"weights": first}),
    ):
        run = scotopic.train(data, runs / f"{name}-{arm}", resume=True, progress=False, **options)
        print(f"{name}, {arm}: {100 * run.results['test']['groups']['all']['value']:.1f}")
    return first


def tuned_head(model: ImageModel, features: Tensor, labels: Tensor, rate: float) -> list[Tensor]:
    """Train a copy of the last layer on cached `features`, with `auto`'s optimizer and epochs."""
    head = [
        tensor.detach().clone().requires_grad_() for tensor in head_of(model.network).parameters()
    ]
    batches = math.ceil(len(labels) / BATCH)
    epochs = max(10, min(30, math.ceil(400 / batches)))
    optimizer = torch.optim.AdamW(head, rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * batches)
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).tensor_split(batches):
            optimizer.zero_grad()
            F.cross_entropy(F.linear(features[rows], *head), labels[rows]).backward()
            optimizer.step()
            schedule.step()
    return head


def with_night_alone(name: str, first: Path, night: list[Path]) -> None:
    """Print the accuracy on the other night frames after training on some, at each rate."""
    model = scotopic.load(first)
    size = model.config.shape[:0:-1]
    pixels = np.stack([Image.open(path).convert("RGB").resize(size) for path in night])
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    with torch.no_grad(), torch.autocast("cpu"):
        features = torch.cat([model.features(batch).float() for batch in images.split(BATCH)])
    labels = torch.tensor([model.classes.index(path.parent.name) for path in night])
    for count in (30, 100):
        scores: dict[float, list[float]] = {rate: [] for rate in (0, *RATES)}
        for draw in range(DRAWS):
            order = torch.tensor([night.index(path) for path in shuffled(night, str(draw))])
            train, test = order[:count], order[count:]
            for rate, accuracies in scores.items():
                head = tuned_head(model, features[train], labels[train], rate)
                hits = F.linear(features[test], *head).argmax(1) == labels[test]
                accuracies.append(100 * float(hits.float().mean()))
        cells = ", ".join(f"rate {rate:g}: {fmean(values):.1f}" for rate, values in scores.items())
        print(f"{name}, {count} night frames alone: {cells}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("night", type=Path)
    parser.add_argument("--runs", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    for name, folder in SETS.items():
        root = arguments.night.resolve() / name
        day = sorted(root.glob("train/*/*"), key=lambda path: zlib.crc32(path.name.encode()))[:600]
        night = shuffled(sorted(root.glob(f"{folder}/*/*")))
        with_night_alone(name, with_all_images(name, day, night, arguments.runs), night)


if __name__ == "__main__":
    main()
