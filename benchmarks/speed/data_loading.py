"""Time the reading of a dataset, and measure memory use on a very large dataset.

    python benchmarks/speed/data_loading.py start FOLDERS
    python benchmarks/speed/data_loading.py scale FOLDERS
    python benchmarks/speed/data_loading.py memory

`start` times `inspect` and the start of training, with and without the cache. `scale` times one
epoch on a tenth of the images and on all of them. `memory` trains on a dataset that decodes to 4
GB, and needs Linux.

FOLDERS holds CIFAR-10 as `train/CLASS/*.png` and `test/CLASS/*.png`. Use an idle machine.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np

SCOTOPIC = [sys.executable, "-m", "scotopic"]
PLAIN = ["--method", "erm", "--epochs", "1", "--corruption", "none", "--overwrite"]


def seconds(command: list[str], cache: Path, until: str | None = None) -> float:
    """Time a command until it exits, or until it prints a line that begins with `until`."""
    started = time.perf_counter()
    environment = os.environ | {"SCOTOPIC_CACHE": str(cache)}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        for line in process.stderr:
            if until and line.startswith(until):
                elapsed = time.perf_counter() - started
                process.kill()
                return elapsed
    assert process.returncode == 0, command
    return time.perf_counter() - started


def start(work: Path, data: Path) -> None:
    commands = {
        "import torch": ([sys.executable, "-c", "import torch"], None),
        "inspect": ([*SCOTOPIC, "inspect", str(data)], None),
        "train": (
            [*SCOTOPIC, "train", str(data), "--out", str(work / "run"), "--overwrite"],
            "Training",
        ),
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(4):
        for name, (command, until) in commands.items():
            times[name].append(seconds(command, work / name, until))
    for name, (cold, *cached) in times.items():
        print(f"{name}: first {cold:.1f} s; then {statistics.median(cached):.1f} s (median of 3)")


def scale(work: Path, data: Path) -> None:
    files, times = sorted(data.resolve().glob("*/*/*.png")), []
    for stride in (10, 1):
        rows = (f"{path},{path.parent.name},{path.parts[-3]}\n" for path in files[::stride])
        (work / "list.csv").write_text("path,label,split\n" + "".join(rows))
        inspect = [*SCOTOPIC, "inspect", str(work / "list.csv")]
        train = [*SCOTOPIC, "train", str(work / "list.csv"), "--out", str(work / "run"), *PLAIN]
        times.append(
            [seconds(command, work / f"{command[3]}-{stride}") for command in (inspect, train)]
        )
    for name, few, many in zip(("inspect", "train"), *times, strict=True):
        print(f"{name}, cold: {few:.1f} s, and {many:.1f} s on all: {many / few:.1f}×")


def wide_and_cheap(num_classes: int) -> object:
    """Build a network that is too cheap to hide the cost of loading the data."""
    from torch import nn

    layers = [nn.Conv2d(3, 8, 8, 8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(8, num_classes))


def memory(work: Path) -> None:
    count, ramp = 10_500, np.linspace(0, 30_000, 256).astype(np.uint16)  # Each decodes to 393 kB.
    for index in range(count):
        (folder := work / "data" / str(index % 2)).mkdir(parents=True, exist_ok=True)
        image = np.broadcast_to(ramp[:, None, None] * (1 + index % 2) + index // 2, (256, 256, 3))
        (folder / f"{index}.png").write_bytes(imagecodecs.png_encode(image.copy(), level=1))
    command = [*SCOTOPIC, "train", str(work / "data"), "--out", str(work / "run"), "--epochs", "1"]
    command += [
        "--method",
        "erm",
        "--model",
        "data_loading:wide_and_cheap",
        "--corruption",
        "gaussian_noise",
    ]
    command += ["--mix", "poisson"]
    environment, peak = os.environ | {"SCOTOPIC_CACHE": str(work / "cache")}, 0
    with subprocess.Popen(command, env=environment, cwd=Path(__file__).parent) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) * 1024 if found else 0)
            time.sleep(0.02)
    assert process.returncode == 0
    decoded = sum(file.stat().st_size for file in (work / "cache").glob("*/*/*/*"))
    print(f"{decoded / 1e9:.2f} GB decoded; private memory (RssAnon) peaked at {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        study = {"start": start, "scale": scale, "memory": memory}[sys.argv[1]]
        study(Path(scratch), *map(Path, sys.argv[2:]))
