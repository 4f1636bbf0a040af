"""Whether related images inflate a score, and what finding them costs.

python benchmarks/leaks.py chance CIFAR.npz   # bursts of its images, with random labels
python benchmarks/leaks.py joined CIFAR.npz   # its own images, which are unrelated
python benchmarks/leaks.py time CIFAR.npz     # 12,500 and 50,000 files that are made from them
"""

import logging
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np

import scotopic
from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import RELATED
from scotopic.data.datasets.sources import Source
from scotopic.data.splits.related import with_related
from scotopic.tasks.registry import task_named

UNTRIED = {"model": "small", "exposure": "local", "flip": False}
DRAWS, BURSTS, FRAMES = 20, 80, 5


def write(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image), level=1))


def chance(work: Path, images: np.ndarray, _: np.ndarray) -> None:
    """Bursts move, and have like names. Near copies differ in light and noise, and have any."""
    for kind, together in (("bursts", True), ("near copies", True), ("near copies", False)):
        scores = []
        for draw in range(DRAWS if together else 3):
            rng, data = np.random.default_rng(draw), Path(tempfile.mkdtemp(dir=work))
            for burst, scene in enumerate(rng.choice(images, BURSTS, replace=False)):
                for frame in range(FRAMES):
                    if kind == "bursts":
                        name, image = f"{burst}_{frame}", np.roll(scene, frame, 1)
                    else:
                        noisy = rng.normal(scene * rng.uniform(0.7, 1), 2).clip(0, 255)
                        name, image = rng.bytes(6).hex(), noisy.round().astype(np.uint8)
                    write(data / str(burst % 2) / f"{name}.png", image)
            options = UNTRIED | {"epochs": 6, "corruption": "none", "keep_together": together}
            run = scotopic.train(data, f"{data}-run", seed=draw, progress=False, **options)
            scores.append(run.results["test"]["as_given"])
        covered = sum(one["low"] <= 0.5 <= one["high"] for one in scores)
        mean = np.mean([one["value"] for one in scores])
        title = kind + " with --no-keep-together" * (not together)
        print(f"{title}: {covered} of {len(scores)} intervals cover chance; accuracy {mean:.1%}")


def joined(_: Path, images: np.ndarray, labels: np.ndarray) -> None:
    split = Source.of((images, labels), LoadContext()).read((3, 32, 32))["train"]
    sets = with_related(split, ()).columns.get(RELATED, range(len(split)))
    print(f"{len(split) - len(set(sets))} of {len(split):,} images are joined to another")


def timed(work: Path, images: np.ndarray, labels: np.ndarray) -> None:
    imported = time.process_time()
    for count in (12_500, 50_000):
        data = work / str(count)
        for index in range(count):
            turn, row = divmod(index, len(images))
            image = np.roll(np.rot90(images[row], turn), 8 * (turn // 4), 0)
            write(data / str(labels[row]) / f"{index}.png", image)
        seconds = {}
        for cached, together in ((False, False), (True, False), (True, True)):
            started = time.process_time()
            found = task_named("classify").plan(data, UNTRIED | {"keep_together": together})
            found.workload()
            if together:
                found.images_seen()
            seconds[cached, together] = imported + time.process_time() - started
        cold, warm, kept = seconds.values()
        print(
            f"{count:,} files: a start takes {cold:.1f} s, or {warm:.1f} s from the cache, and "
            f"finding and recording related images adds {kept - warm:.1f} s"
        )


if __name__ == "__main__":
    logging.getLogger("scotopic").setLevel(logging.ERROR)
    with np.load(sys.argv[2]) as arrays, tempfile.TemporaryDirectory() as scratch:
        study = {"chance": chance, "joined": joined, "time": timed}[sys.argv[1]]
        study(Path(scratch), arrays["x_train"], arrays["y_train"].ravel())
