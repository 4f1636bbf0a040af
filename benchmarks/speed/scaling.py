"""Measure how cost grows with the length of a video, the number of frames and of classes.

    python benchmarks/speed/scaling.py frames clips review

Times are processor seconds in one process, after a first call to warm it up.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import numpy as np
from PIL import Image

import scotopic

QUICK = {"model": "small", "epochs": 1, "flip": False, "exposure": "local", "progress": False}
PER_CLASS = 20


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def patterns(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Make noisy images of 16×16 pixels, with one random pattern for each class."""
    rng, labels = np.random.default_rng(0), np.arange(classes).repeat(PER_CLASS)
    clean = rng.integers(40, 215, (classes, 4, 4, 3)).repeat(4, 1).repeat(4, 2)[labels]
    return rng.normal(clean, 60).clip(0, 255).astype(np.uint8), labels


def panning(count: int, height: int, width: int) -> list[np.ndarray]:
    coarse = np.random.default_rng(0).integers(0, 256, (9, 24, 3), np.uint8)
    scene = np.asarray(Image.fromarray(coarse).resize((width + 300, height), Image.BICUBIC))
    return [scene[:, number % 300 :][:, :width] for number in range(count)]


def write_clip(path: Path, count: int) -> None:
    if path.suffix == ".gif":
        first, *rest = (Image.fromarray(frame).convert("P") for frame in panning(count, 180, 240))
        first.save(path, save_all=True, append_images=rest, duration=40)
        return
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "g": "250"}
        stream = container.add_stream("libx264", 25, options, width=640, height=360)
        for frame in panning(count, 360, 640):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.copy(), "rgb24")))
        container.mux(stream.encode())


def decode_plainly(path: Path) -> None:
    with av.open(path) as container:
        for number, frame in enumerate(container.decode(video=0)):
            if number % 25 == 0:
                frame.to_ndarray(format="rgb24")


def clips(run: Path) -> None:
    for suffix in ("mp4", "avi", "gif"):
        for count in (500, 2000, 8000):
            write_clip(path := run.with_name(f"{count}.{suffix}"), count)
            ours = seconds(partial(scotopic.predict, run, path))
            plain = seconds(partial(decode_plainly, path))
            print(f"{suffix}, {count} frames: predict {ours:.2f} s, PyAV's loop {plain:.2f} s")


def frames(run: Path) -> None:
    """Print the peak memory after predicting on more and more frames.

    Run this study first, because the peak of a process can only rise.
    """
    frame = np.ascontiguousarray(panning(1, 1080, 1920)[0])
    for count in (30, 3000):
        scotopic.predict(run, (frame + np.uint8(number % 256) for number in range(count)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{count} frames of 1080p: a peak of {peak:.0f} MB")


def review(run: Path) -> None:
    for classes in (10, 100, 1000):
        data = patterns(classes)
        trained = scotopic.train(data, run.with_name(f"run-{classes}"), **QUICK)
        taken = seconds(partial(scotopic.review, trained, data, run.with_name(f"out-{classes}")))
        print(f"review of {classes} classes, {PER_CLASS} images each: {taken:.2f} s")


def main() -> None:
    studies = {study.__name__: study for study in (frames, clips, review)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    names = parser.parse_args().studies
    with tempfile.TemporaryDirectory() as folder:
        run = scotopic.train(patterns(5), Path(folder, "run"), **QUICK).folder
        scotopic.predict(run, patterns(2)[0])
        for name in names:
            studies[name](run)


if __name__ == "__main__":
    main()
