"""Look for a regime in which SharpDRO beats tuned ERM and plain SAM at equal cost.

    python benchmarks/papers/regimes.py wrong-labels-20 cifar10-small.npz --runs RUNS    # or -40
    python benchmarks/papers/regimes.py rare-night NIGHT/street --runs RUNS
    python benchmarks/papers/regimes.py new-domain PACS --runs RUNS

Each regime is one call of `scotopic.compare`, which can be stopped and resumed. Every arm takes
the same number of forward and backward passes, except for two shorter runs of ERM, which may
overfit less. Each arm tries several settings on validation images, and runs the best with three
seeds. A finished regime adds a line to results/regimes.jsonl.
"""

import argparse
import csv
import json
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import scotopic
from scotopic.options.checks import Options
from scotopic.options.process import keep_freed_memory

RESULTS = Path(__file__).parents[1] / "results" / "regimes.jsonl"
SEEDS = [0, 1, 2]
# For each arm, its options and its epochs as a fraction of ERM's.
ARMS = {
    "erm": ('method = "erm"', 1.0),
    "short-erm": ('method = "erm"', 0.5),
    "shortest-erm": ('method = "erm"', 0.25),
    "sam": ('method = "sam"', 0.5),
    "sharpdro": ('method = "sharpdro"', 0.5),
    "late-sharpdro": ('method = "sharpdro"\nascent_start = 0.75', 0.8),
}
HELD_OUT_DOMAIN = "art_painting"


def with_wrong_labels(share: float, source: Path, folder: Path) -> Path:
    """Copy the CIFAR sample, moving `share` of its training labels to other classes.

    The validation images are cut from these, so their labels are as unreliable as a user's.
    """
    arrays, generator = dict(np.load(source)), np.random.default_rng(0)
    labels, classes = arrays["y_train"], len(arrays["classes"])
    others = (labels + generator.integers(1, classes, labels.shape)) % classes
    arrays["y_train"] = np.where(generator.random(labels.shape) < share, others, labels)
    np.savez(folder / "data.npz", **arrays)
    return folder / "data.npz"


def with_rare_night(root: Path, folder: Path) -> Path:
    """List a night set in a manifest, with two fifths of `tune_night` as a rare training group."""
    rows = []
    for source, group, trained in (("train", "day", 0.9), ("tune_night", "night", 0.4)):
        for path in sorted(root.glob(f"{source}/*/*")):
            ride = path.name.partition("_")[0]
            rows.append((path, "train" if _draw(ride) < trained else "val", group))
    for group in ("day", "night"):
        rows += [(path, "test", group) for path in sorted(root.glob(f"test_{group}/*/*"))]
    return _write_manifest(rows, folder)


def with_new_domain(root: Path, folder: Path) -> Path:
    """List PACS in a manifest that tests on one domain, and trains on a third of the others."""
    rows = []
    for path in sorted(root.glob("*/*/*")):
        domain, draw = path.parts[-3], _draw(path.relative_to(root).as_posix())
        if domain == HELD_OUT_DOMAIN:
            rows.append((path, "test", domain))
        elif draw < 1 / 3:
            rows.append((path, "train" if draw < 0.27 else "val", domain))
    return _write_manifest(rows, folder)


def _draw(name: str) -> float:
    """Return a number from 0 to 1 that depends only on `name`."""
    return zlib.crc32(name.encode()) / 2**32


def _write_manifest(rows: Iterable[tuple[Path, str, str]], folder: Path) -> Path:
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("path", "label", "split", "group"))
        writer.writerows((path, path.parent.name, split, group) for path, split, group in rows)
    return folder / "labels.csv"


class Regime(NamedTuple):
    prepare: Callable[[Path, Path], Path]  # From the source and a folder to the data.
    erm_epochs: int
    trials: int  # The number of settings that each arm tries.
    options: Options


_FROM_SCRATCH = {"model": "small", "schedule": "cosine", "per_class": 400, "batch_size": 50}
_SHOT_NOISE = {"mix": "poisson", "corruption": "shot_noise", "ladder": "imagenet"}
_FINE_TUNING = {"corruption": "none", "exposure": "gain", "schedule": "cosine", "flip": True}
_RESNET = _FINE_TUNING | {"model": "timm:resnet18", "image_size": 96, "calibrate": False}
REGIMES = {
    "wrong-labels-20": Regime(partial(with_wrong_labels, 0.2), 40, 4, _FROM_SCRATCH | _SHOT_NOISE),
    "wrong-labels-40": Regime(partial(with_wrong_labels, 0.4), 40, 6, _FROM_SCRATCH | _SHOT_NOISE),
    "rare-night": Regime(with_rare_night, 8, 4, _RESNET),
    "new-domain": Regime(with_new_domain, 8, 4, _RESNET),
}


def write_arms(path: Path, erm_epochs: int) -> Path:
    """Write the config of the arms, in which ERM trains for `erm_epochs`."""
    tables = [
        f"[arms.{name}]\n{options}\nepochs = {round(erm_epochs * fraction)}\n"
        for name, (options, fraction) in ARMS.items()
    ]
    path.write_text("\n".join(tables), "utf-8")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regime", choices=REGIMES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    regime, folder = REGIMES[arguments.regime], arguments.runs / arguments.regime
    folder.mkdir(parents=True, exist_ok=True)
    comparison = scotopic.compare(
        regime.prepare(arguments.data.resolve(), folder),
        folder / "comparison",
        config=write_arms(folder / "arms.toml", regime.erm_epochs),
        seeds=SEEDS,
        search=regime.trials,
        resume=True,
        **regime.options,
    )
    standings = comparison["tests"]["test"]
    row = {
        "regime": arguments.regime,
        "scores": standings["rows"],
        "differences": standings["differences"],
        "trials": {name: arm["trials"] for name, arm in comparison["arms"].items()},
        "epochs": {name: arm["options"]["epochs"] for name, arm in comparison["arms"].items()},
        "seconds": {name: arm["train_seconds"] for name, arm in comparison["arms"].items()},
    }
    with arguments.results.open("a", encoding="utf-8") as file:
        print(json.dumps(row), file=file)


if __name__ == "__main__":
    with keep_freed_memory():  # As the command does.
        main()
