"""Measure the speed of `scotopic predict` against a DataLoader loop, and its peak memory.

    python benchmarks/speed/predict_throughput.py RUN IMAGES --count 2000

The images under IMAGES are linked into folders of a hundred, and are reused if there are too few.
Speed is measured on COUNT files, with both loops taking turns on the same model. Memory is measured
on COUNT files and on ten times as many.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import scotopic
from scotopic.data.io.walk import files_under, is_image


def link_images(images: Path, folder: Path, count: int) -> Path:
    files = islice(cycle(filter(is_image, files_under(images.resolve()))), count)
    for index, file in enumerate(files):
        link = folder / f"{index // 100:05}" / f"{index}{Path(file).suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return folder


def peak_megabytes(run: Path, folder: Path, out: Path) -> float:
    command = [sys.executable, "-m", "scotopic", "predict", run, folder, "--out", out]
    child = subprocess.Popen([*command, "--overwrite"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


@torch.inference_mode()
def plain_loop(run: Path, folder: Path, out: Path, workers: int) -> None:
    model = scotopic.load(run)
    steps = [transforms.Resize(tuple(model.config.shape[1:])), transforms.ToTensor()]
    images = datasets.ImageFolder(folder, transforms.Compose(steps))
    paths = (path for path, _ in images.samples)
    with out.open("w", newline="") as file:
        for batch, _ in DataLoader(images, 64, num_workers=workers):
            confidences, labels = (values.tolist() for values in model(batch).softmax(1).max(1))
            rows = zip(labels, confidences, paths, strict=False)
            csv.writer(file).writerows((path, model.classes[n], c) for n, c, path in rows)


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """Return the elapsed time and the processor time, including that of worker processes."""
    clock, used = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - clock, sum(os.times()[:4]) - used


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure predict's memory and speed.")
    parser.add_argument("run", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--no-memory", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root, run = Path(name), given.run
        few, out = link_images(given.images, root / "few", given.count), root / "out.csv"
        for count in () if given.no_memory else (given.count, 10 * given.count):
            folder = link_images(given.images, root / str(count), count)
            print(f"{count:,} files: {peak_megabytes(run, folder, out):.0f} MB")
        arms = {
            "predict": lambda: scotopic.predict(run, few, out, overwrite=True),
            "DataLoader": lambda: plain_loop(run, few, out, 0),
            "DataLoader, 2 workers": lambda: plain_loop(run, few, out, 2),
        }
        turns = [[seconds(work) for work in arms.values()] for _ in range(given.turns)]
        for title, times in zip(arms, zip(*turns, strict=True), strict=True):
            clock, used = zip(*times, strict=True)
            print(
                f"{title}: {median(clock):.2f} s ({min(clock):.2f}–{max(clock):.2f}) on the clock, "
                f"{median(used):.2f} s ({min(used):.2f}–{max(used):.2f}) of the processor"
            )


if __name__ == "__main__":
    main()
