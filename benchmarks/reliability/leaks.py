"""Check that related images do not inflate test scores, and time the search for them.

    python benchmarks/reliability/leaks.py chance CIFAR.npz
    python benchmarks/reliability/leaks.py joined CIFAR.npz
    python benchmarks/reliability/leaks.py time CIFAR.npz

`chance` trains on nine kinds of file sets with random labels, where the score should stay at
chance. `joined` counts the unrelated CIFAR images that are grouped by mistake. `time` measures the
search on 12,500 and 50,000 files.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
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
DRAWS, SOURCES, FRAMES = 10, 80, 5
COLUMNS = {"named column": "Biopsy Slide No", "unknown column": "herkunft", "own splits": "subject"}
KINDS = (
    "bursts",
    "near copies",
    "augmented copies",
    "tiles",
    "capture times",
    "counters",
    *COLUMNS,
)

Files = Iterator[tuple[str, np.ndarray]]


def write(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image), level=1))


def related_files(kind: str, source: int, scene: np.ndarray, rng: np.random.Generator) -> Files:
    """Yield the names and the pixels of one source's files."""
    tag = rng.bytes(4).hex()
    for frame in range(FRAMES):
        moved, anonymous = np.roll(scene, 2 * frame, 1), rng.bytes(6).hex()
        if kind == "bursts":
            yield f"{source}_{frame}", np.roll(scene, frame, 1)
        elif kind == "near copies":
            noisy = rng.normal(scene * rng.uniform(0.7, 1), 2).clip(0, 255)
            yield anonymous, noisy.round().astype(np.uint8)
        elif kind == "augmented copies":
            turned = np.rot90(scene, frame)[:, :: -1 if frame == 4 else 1]
            yield f"{('orig', 'left', 'over', 'right', 'mirror')[frame]}~{tag}", turned
        elif kind == "tiles":
            large = scene.repeat(2, 0).repeat(2, 1)
            top, left = 8 + 4 * frame, 24 - 4 * frame
            yield f"{tag}[r={top},c={left}]", large[top : top + 32, left : left + 32]
        elif kind == "capture times":
            taken = datetime(2024, 3, 1) + timedelta(hours=7 * source, seconds=3 * frame)
            yield f"trap {taken:%Y-%m-%d %H.%M.%S}", moved
        else:  # Only a column tells that these are related.
            yield anonymous, moved


def write_set(kind: str, data: Path, images: np.ndarray, rng: np.random.Generator) -> Path:
    """Write sources with random labels, and return what to train on."""
    if kind == "counters":  # Unrelated, but for their names.
        for number, image in enumerate(rng.choice(images, SOURCES * FRAMES, replace=False)):
            write(data / str(number % 2) / f"download ({number}).png", image)
        return data
    rows = [f"path,label,{COLUMNS.get(kind)},{'split' if kind == 'own splits' else 'remark'}"]
    for source, scene in enumerate(rng.choice(images, SOURCES, replace=False)):
        for frame, (name, image) in enumerate(related_files(kind, source, scene, rng)):
            write(data / (file := f"{source % 2}/{name}.png"), image)
            # Every test source also has training frames.
            split = "test" if source < SOURCES // 5 and frame > 1 else "train"
            rows.append(f"{file},{source % 2},q{source},{split if kind == 'own splits' else ''}")
    if kind not in COLUMNS:
        return data
    (data / "labels.csv").write_text("\n".join(rows), "utf-8")
    return data / "labels.csv"


def chance(work: Path, images: np.ndarray, _: np.ndarray) -> None:
    for kind in KINDS:
        for together, draws in ((True, DRAWS), (False, 1)):
            scores = []
            for draw in range(draws):
                folder = Path(tempfile.mkdtemp(dir=work))
                data = write_set(kind, folder, images, np.random.default_rng(draw))
                options = UNTRIED | {"epochs": 6, "corruption": "none", "keep_together": together}
                options |= {"calibrate": False, "seed": draw, "progress": False}
                run = scotopic.train(data, f"{folder}-run", **options)
                scores.append(run.results["test"]["as_given"])
            covered = sum(score["low"] <= 0.5 <= score["high"] for score in scores)
            mean = np.mean([score["value"] for score in scores])
            width = np.mean([score["high"] - score["low"] for score in scores])
            title = kind if together else "  with --no-keep-together"
            print(f"{title}: {covered} of {draws} cover chance; mean {mean:.0%}, width {width:.0%}")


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
