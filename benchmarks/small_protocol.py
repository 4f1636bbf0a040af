"""The small protocol: 15 epochs of `small` on a CIFAR-10 sample whose dark images are rare.

    python benchmarks/small_protocol.py arms  DATA --out runs/protocol
    python benchmarks/small_protocol.py rules DATA --out runs/protocol

`arms` compares methods on the test images. `rules` compares ways to turn agnostic SharpDRO's
scores into weights, on the validation images alone. Both resume, and both print a Markdown table.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

import scotopic
from scotopic.methods import sharpdro_agnostic

PROTOCOL = {
    "model": "small",
    "epochs": 15,
    "schedule": "cosine",
    "mix": "poisson",
    "corruption": "shot_noise",
    "ladder": "imagenet",
}

ARMS = {
    "erm": {"method": "erm"},
    "erm --degrade": {"method": "erm", "degrade": True},
    "sharpdro": {"method": "sharpdro"},
    "sharpdro-agnostic": {"method": "sharpdro-agnostic"},
}

# From the scores to weights, before these are scaled to mean 1.
RULES: dict[str, Callable[[Tensor], Tensor]] = {
    "shift": lambda scores: scores - scores.min(),
    "absolute": torch.abs,
    "clamp": torch.relu,
}


def run_arm(data: Path, out: Path, name: str, seed: int) -> dict[str, Any]:
    run = scotopic.train(data, out, resume=True, seed=seed, **PROTOCOL, **ARMS[name])
    return figures(run, "test")


def run_rule(data: Path, out: Path, name: str, seed: int) -> dict[str, Any]:
    def weights(scores: Tensor) -> Tensor:
        raw = RULES[name](scores)
        return torch.where(raw.mean() > 0, raw / raw.mean(), 1)

    with patch.object(sharpdro_agnostic, "example_weights", weights):
        options = PROTOCOL | ARMS["sharpdro-agnostic"]
        return figures(scotopic.train(data, out, resume=True, seed=seed, **options), "val")


def figures(run: scotopic.Run, split: str) -> dict[str, Any]:
    results = run.results
    return {
        "split": split,
        "accuracy": [round(100 * one["value"], 2) for one in results[split]["groups"].values()],
        "selected_epoch": results["selected_epoch"],
        "train_seconds": round(results["train_seconds"], 1),
        "epoch_seconds": round(statistics.median(e["train_seconds"] for e in run.history), 1),
        "threads": torch.get_num_threads(),
        "group_weights": [round(one, 3) for one in run.history[-1].get("group_weights", [])],
    }


def print_table(rows: list[dict[str, Any]]) -> None:
    print("| | " + " | ".join(f"Severity {severity}" for severity in range(6)) + " | Epoch (s) |")
    print("|---" * 8 + "|")
    for name in dict.fromkeys(row["name"] for row in rows):
        runs = [row for row in rows if row["name"] == name]
        cells = [spread(values) for values in zip(*(run["accuracy"] for run in runs), strict=True)]
        seconds = statistics.median(run["epoch_seconds"] for run in runs)
        print(f"| `{name}` | {' | '.join(cells)} | {seconds:.1f} |")


def spread(values: tuple[float, ...]) -> str:
    deviation = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{deviation}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the small protocol.")
    parser.add_argument("study", choices=["arms", "rules"])
    parser.add_argument("data", type=Path, help="1,100 training and 300 test images a class")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    names, run = (ARMS, run_arm) if arguments.study == "arms" else (RULES, run_rule)
    rows = []
    for seed in arguments.seeds:
        for name in names:
            out = arguments.out / f"{name.replace(' --', '-')}-{seed}"
            rows.append({"name": name, "seed": seed, **run(arguments.data, out, name, seed)})
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    (arguments.out / f"{arguments.study}.jsonl").write_text(lines)
    print_table(rows)


if __name__ == "__main__":
    main()
