"""The experiments on CIFAR behind docs/results.md, one run at a time.

    python benchmarks/protocol.py EXPERIMENT DATA --out DIR [--arms A...] [--seeds S...]
    python benchmarks/protocol.py EXPERIMENT        # only print its table

Each finished run adds a line to results/protocol.jsonl, and is then not run again, on this machine
or another. Several of these commands may run side by side, on different arms or seeds.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch

import scotopic
from scotopic.methods.table import METHODS

RESULTS = Path(__file__).with_name("results") / "protocol.jsonl"

Options = dict[str, Any]

SMALL = {"model": "small", "epochs": 15, "schedule": "cosine", "mix": "poisson", "data_seed": 0}
SHOT = SMALL | {"corruption": "shot_noise", "ladder": "imagenet"}

PUBLISHED = {name: {"method": name} for name in METHODS if name != "critic"}
DEGRADING = {f"{name}+degrade": arm | {"degrade": True} for name, arm in PUBLISHED.items()}
# As many epochs as fit in SharpDRO's fifteen.
AUTO = {"method": "auto", "epochs": 25}
STRONG = {"method": "erm", "degrade": True, "shift": 0.0625, "lr": 0.1, "epochs": 26}
PROBE = {"method": "groupdro", "adversary": "probe"}
ARMS: dict[str, Options] = {
    **PUBLISHED,
    **DEGRADING,
    "auto": AUTO,
    "strong-baseline": STRONG,
    "auto-without-tilt": AUTO | {"tilt": 0.0},
    "auto-without-filter": AUTO | {"denoise": False, "epochs": STRONG["epochs"]},
    "groupdro-probe": PROBE,
    "groupdro-probe+degrade": PROBE | {"degrade": True},
}


@dataclass(frozen=True)
class Experiment:
    setting: str  # Experiments with the same setting share their runs.
    options: Options
    arms: tuple[str, ...]
    seeds: tuple[int, ...] = (0, 1, 2)


_EVERY = (*PUBLISHED, "erm+degrade", "auto")
_SHARP = tuple(f"{name}{way}" for way in ("", "+degrade") for name in ("erm", "sam", "sharpdro"))
_ROWS = ("erm", "groupdro", "sharpdro", "sharpdro-agnostic", "auto")
_FULL = SHOT | {"ladder": "cifar"}
EXPERIMENTS = {
    "shot": Experiment("shot", SHOT, _EVERY),
    "snow": Experiment("snow", SMALL | {"corruption": "snow", "ladder": "cifar"}, _EVERY),
    "recipe": Experiment(
        "shot",
        SHOT,
        ("erm", "sharpdro", "strong-baseline", *(one for one in ARMS if one.startswith("auto"))),
    ),
    "adversary": Experiment("shot", SHOT, tuple(one for one in ARMS if one.startswith("groupdro"))),
    "short": Experiment("shot", SHOT, _SHARP),
    "long": Experiment("long", SHOT | {"epochs": 100}, _SHARP, (0,)),
    "cifar10": Experiment("cifar10", _FULL, _ROWS, (0,)),
    "cifar100": Experiment("cifar100", _FULL, _ROWS, (0,)),
}


def stored(setting: str) -> list[Options]:
    lines = RESULTS.read_text().splitlines() if RESULTS.exists() else []
    return [row for row in map(json.loads, lines) if row["setting"] == setting]


def measured(run: scotopic.Run) -> Options:
    results, last = run.results, run.history[-1]
    return {
        **{
            split: [round(100 * one["value"], 2) for one in results[split]["groups"].values()]
            for split in ("test", "val")
        },
        "last_val_loss": [round(one["loss"], 3) for one in last["val"]["groups"].values()],
        "group_weights": [round(one, 3) for one in last.get("group_weights", [])],
        "selected_epoch": results["selected_epoch"],
        "train_seconds": round(results["train_seconds"]),
        "threads": torch.get_num_threads(),
    }


def print_table(experiment: Experiment) -> None:
    print("| Arm | Seeds | Severity 0 | 1 | 2 | 3 | 4 | 5 |\n|---" + "|--:" * 7 + "|")
    for arm in experiment.arms:
        runs = [row["test"] for row in stored(experiment.setting) if row["arm"] == arm]
        cells = [
            f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if values[1:] else "")
            for values in zip(*runs, strict=True)
        ]
        print(f"| `{arm}` | {len(runs)} | {' | '.join(cells or [''] * 6)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--out", type=Path, default=Path("runs/protocol"))
    parser.add_argument("--arms", nargs="+", choices=ARMS)
    parser.add_argument("--seeds", nargs="+", type=int)
    given = parser.parse_args()
    experiment = EXPERIMENTS[given.experiment]
    for seed in (given.seeds or experiment.seeds) if given.data else ():
        for arm in given.arms or experiment.arms:
            key = {"setting": experiment.setting, "arm": arm, "seed": seed}
            if any(key.items() <= row.items() for row in stored(experiment.setting)):
                continue
            folder = given.out / experiment.setting / "runs" / arm / f"seed-{seed}"
            options = experiment.options | ARMS[arm]
            run = scotopic.train(given.data, folder, resume=True, seed=seed, **options)
            with RESULTS.open("a") as file:
                print(json.dumps(key | measured(run)), file=file)
    print_table(experiment)


if __name__ == "__main__":
    main()
