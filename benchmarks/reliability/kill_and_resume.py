"""Kill training at random moments, and check the files and the weights after resuming.

    python benchmarks/reliability/kill_and_resume.py [KILLS]
    python benchmarks/reliability/kill_and_resume.py KILLS overwrite

With `overwrite`, training is killed while it replaces a finished run. Every second kill waits until
a file is being written. The script forks, so it needs Linux or macOS.
"""

import json
import logging
import multiprocessing
import random
import shutil
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

import scotopic
from scotopic.runs.files import temporary_path
from scotopic.runs.folder import CHECKPOINT, MODEL

OPTIONS = {"method": "sharpdro", "epochs": 6, "batch_size": 16, "mix": "poisson", "device": "cpu"}
READERS = {
    ".safetensors": load_file,
    ".toml": lambda file: tomllib.loads(file.read_text("utf-8"))["record"],
    ".json": lambda file: json.loads(file.read_bytes()),
    ".jsonl": lambda file: [json.loads(line) for line in file.read_bytes().splitlines()],
    ".html": lambda file: file.read_text("utf-8").index("</html>"),
    ".csv": lambda file: file.read_text("utf-8").index(",test"),
    ".png": scotopic.read_image,
}


def train(folder: Path) -> None:
    images = np.random.default_rng(0).integers(0, 256, (240, 8, 8, 3), np.uint8)
    data = images, np.arange(len(images)) % 2
    scotopic.train(data, folder, resume=True, progress=False, per_class=24, **OPTIONS)


def train_and_kill(folder: Path, after: float, *, while_writing: bool) -> str | None:
    """Start training and kill it. Describe the moment, or return None if it finished first."""
    child = multiprocessing.get_context("fork").Process(target=train, args=(folder,))
    child.start()
    child.join(after)
    while while_writing and child.is_alive() and not temporary_path(folder / CHECKPOINT).exists():
        time.sleep(0.0002)
    child.kill()
    child.join()
    if child.exitcode == 0:
        return None
    assert child.exitcode == -9
    return "while a file was written" if any(folder.glob("*.partial")) else "between writes"


def replace(folder: Path) -> None:
    images = np.random.default_rng(1).integers(0, 256, (60, 8, 8, 3), np.uint8)
    data = images, np.arange(len(images)) % 3
    scotopic.train(data, folder, overwrite=True, progress=False, **OPTIONS | {"epochs": 1})


def contents(folder: Path) -> tuple[object, ...]:
    """Read every file of the run, and return a summary that identifies it."""
    run, model = scotopic.Run(folder), scotopic.load(folder)
    for file in folder.glob("[!.]*"):
        READERS[file.suffix](file)
    weights = sum(float(tensor.sum()) for tensor in model.state_dict().values())
    return weights, run.results["test"], len(run.history), sorted(map(str, model.classes))


def overwrites(kills: int) -> None:
    """Kill training while it overwrites a finished run, and check that one whole run remains.

    Every second kill waits for the new results, which is when the files are replaced.
    """
    draw, found = random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        train(root / "old")
        started = time.perf_counter()
        replace(root / "new")
        seconds = time.perf_counter() - started
        whole = {name: contents(root / name) for name in ("old", "new")}
        while found.total() < kills:
            folder = shutil.copytree(root / "old", Path(tempfile.mkdtemp(dir=root)) / "run")
            child = multiprocessing.get_context("fork").Process(target=replace, args=(folder,))
            child.start()
            late = found.total() % 2
            while late and child.is_alive() and not any(folder.glob(".*/report.html")):
                time.sleep(0.0002)
            time.sleep(draw.uniform(0, 0.01 if late else seconds))
            child.kill()
            child.join()
            if child.exitcode:
                (left,) = (name for name, expected in whole.items() if expected == contents(folder))
                found[left] += 1
    print(f"Each kill left a whole run: {dict(found)}")


def main(kills: int) -> None:
    draw, moments = random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for folder in ("warm", "whole"):
            started = time.perf_counter()
            train(root / folder)
        seconds, expected = time.perf_counter() - started, (root / "whole" / MODEL).read_bytes()
        while moments.total() < kills:
            folder, writing = Path(tempfile.mkdtemp(dir=root)), moments.total() % 2 == 0
            if moment := train_and_kill(folder, draw.uniform(0, seconds), while_writing=writing):
                moments[moment] += 1
                for file in folder.glob("[!.]*"):
                    READERS[file.suffix](file)
                train(folder)
                assert (folder / MODEL).read_bytes() == expected
                assert not any(folder.glob("*.partial"))
    print(f"All resumed to the same weights, with every file whole: {dict(moments)}")


if __name__ == "__main__":
    torch.set_num_threads(1)  # A thread pool does not survive a fork.
    logging.getLogger("scotopic").setLevel(logging.ERROR)
    (overwrites if sys.argv[2:] else main)(int(sys.argv[1]) if sys.argv[1:] else 50)
