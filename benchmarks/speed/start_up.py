"""Measure the start-up time of commands that do not import PyTorch.

    python benchmarks/speed/start_up.py [--against OTHER/src] [--repeats 3]

With --against, another checkout takes turns with this one, so that both run under the same load.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

SOURCE = Path(__file__).parents[2] / "src"
# Each with the status that it must end with.
LINES = {
    "inspect photos": 0,
    "train --help": 0,
    "train photos --out run --epochs 0": 2,
    "train photos --out run --model smal": 2,
}


def write_photos(folder: Path) -> None:
    """Write 100 images of 64×64 pixels with photon noise, which `inspect` then estimates."""
    rng = np.random.default_rng(0)
    for index in range(100):
        scene = Image.fromarray(rng.integers(0, 200, (6, 6, 3), np.uint8)).resize((64, 64))
        path = folder / "ab"[index % 2] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.poisson(np.asarray(scene)).clip(0, 255).astype(np.uint8)).save(path)


def seconds(line: str, source: Path, folder: Path) -> float:
    before = os.times()
    ended = subprocess.run(
        [sys.executable, "-m", "scotopic", *line.split()],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(source.resolve())},
        capture_output=True,
        text=True,
    )
    after = os.times()
    if ended.returncode != LINES[line]:
        sys.exit(f"scotopic {line} ended with {ended.returncode}:\n{ended.stderr}")
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    sources = [SOURCE, *filter(None, [given.against])]
    with tempfile.TemporaryDirectory() as name:
        write_photos(Path(name, "photos"))
        for line in LINES:
            turns = [
                [seconds(line, source, Path(name)) for source in sources]
                for _ in range(given.repeats)
            ]
            own, *others = map(median, zip(*turns, strict=True))
            beside = "".join(
                f", against {other:.2f} s: {own / other:.2f} of it" for other in others
            )
            print(f"{line:<38}{own:.2f} s{beside}")


if __name__ == "__main__":
    main()
