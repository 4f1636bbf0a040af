"""Compare SharpDRO with other methods when real night frames are 5% of the training data.

    python benchmarks/night/rare_night_frames.py objects NIGHT --runs RUNS    # or signs

The night frames for training and validation are whole tracks or photographs from tune_night.
`scotopic compare` gives every method the same network, time and search. Set OMP_NUM_THREADS=1 to
measure one core.
"""

import argparse
import csv
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

from feature_cache import remember_features
from night_results import RESULTS, add_row, rows_of

import scotopic
from scotopic.options.process import keep_freed_memory

METHODS = ["erm", "group-balanced", "groupdro", "sharpdro", "sharpdro-agnostic"]
RARE, SEEDS, SEARCH = 0.05, [0, 1, 2], 3
SETTINGS: dict[str, dict[str, Any]] = {
    "objects": {"model": "dinov2", "exposure": "gain", "image_size": 159, "corruption": "none"},
    "signs": {"model": "small", "exposure": "local", "image_size": 32, "lr": 0.05, "shift": 0.0625},
}
# Nearly all of a head's time goes on the features, which every method computes once.
LENGTHS: dict[str, dict[str, Any]] = {"objects": {"epochs": 10}, "signs": {"budget": 40}}
SHARED = {"flip": False, "batch_size": 64, "schedule": "cosine"}


def split_by_series(folder: Path, count: float) -> tuple[list[Path], list[Path]]:
    """Split the files into about `count` files and the rest, keeping each series together."""
    series = defaultdict(list)
    for path in sorted(folder.glob("*/*")):
        series[path.stem.rpartition("_")[0]].append(path)
    taken: list[Path] = []
    left: list[Path] = []
    for paths in random.Random(0).sample(list(series.values()), len(series)):
        (taken if len(taken) < count else left).extend(paths)
    return taken, left


def write_manifest(root: Path, path: Path) -> None:
    day_val, day = split_by_series(root / "train", len([*root.glob("train/*/*")]) / 10)
    night, night_val = split_by_series(root / "tune_night", len(day) * RARE / (1 - RARE))
    parts = {
        ("train", "day"): day,
        ("train", "night"): night,
        ("val", "day"): day_val,
        ("val", "night"): night_val,
        **{("test", name): sorted(root.glob(f"test_{name}/*/*")) for name in ("day", "night")},
    }
    rows = [(file, file.parent.name, *key) for key, files in parts.items() for file in files]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label", "split", "group"), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETTINGS)
    parser.add_argument("night", type=Path)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--features", type=Path, help="a file that keeps DINOv2's features")
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    if given.features:
        remember_features(given.features)
    manifest, out = given.runs / f"{given.set}.csv", given.runs / f"{given.set}-rare"
    write_manifest((given.night / given.set).resolve(), manifest)
    options = SHARED | SETTINGS[given.set] | LENGTHS[given.set] | {"search": SEARCH}
    found = scotopic.compare(manifest, out, methods=METHODS, seeds=SEEDS, resume=True, **options)
    for arm in METHODS:
        for run in found["arms"][arm]["runs"]:
            key = {"study": "rare", "set": given.set, "arm": arm, "seed": run["seed"]}
            results = scotopic.Run(out / run["folder"]).results
            row = {name: group["value"] for name, group in results["test"]["groups"].items()}
            row |= {name: results["options"][name] for name in ("method", "epochs", "lr")}
            if not rows_of(given.results, **key):
                add_row(given.results, key | row)


if __name__ == "__main__":
    with keep_freed_memory():  # As the command does.
        main()
