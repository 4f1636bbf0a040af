"""Compare a pretrained ResNet-18 with `small` trained from scratch, given few labels.

    python benchmarks/night/fine_tuning.py DATA --out runs/fine-tuning

DATA is an `.npz` file of CIFAR-10. Both models train by ERM on 100 images per class, without
corruption, and validate on 30 more. Each tries three learning rates with seed 0, and the best on
the validation images runs all three seeds.
"""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import numpy as np

import scotopic
from scotopic.options.process import keep_freed_memory

COMMON = {"method": "erm", "corruption": "none", "schedule": "cosine", "batch_size": 32}
ARMS = {
    "small": ({"model": "small", "epochs": 40}, (0.01, 0.03, 0.1)),
    "resnet18": ({"model": "timm:resnet18", "epochs": 5}, (2e-4, 5e-4, 1.5e-3)),
}


def run(data: dict[str, Any], out: Path, name: str, lr: float, seed: int) -> dict[str, Any]:
    options = COMMON | ARMS[name][0] | {"lr": lr, "seed": seed}
    results = scotopic.train(data, out / f"{name}-{lr}-{seed}", resume=True, **options).results
    scores = {split: round(100 * results[split]["mean"], 2) for split in ("val", "test")}
    return {
        "name": name,
        "lr": lr,
        "seed": seed,
        **scores,
        "seconds": round(results["train_seconds"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare fine-tuning with training from scratch.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    whole = dict(np.load(arguments.data))
    places = np.stack([np.flatnonzero(whole["y_train"] == label)[:130] for label in range(10)])
    data = {"test": (whole["x_test"], whole["y_test"]), "classes": whole["classes"]}
    for split, rows in (("train", places[:, :100].ravel()), ("val", places[:, 100:].ravel())):
        data[split] = whole["x_train"][rows], whole["y_train"][rows]
    rows = []
    for name, (_, rates) in ARMS.items():
        tries = [run(data, arguments.out, name, lr, 0) for lr in rates]
        best = max(tries, key=lambda row: row["val"])
        others = [run(data, arguments.out, name, best["lr"], seed) for seed in (1, 2)]
        scores = [row["test"] for row in (best, *others)]
        mean, deviation = statistics.fmean(scores), statistics.stdev(scores)
        print(f"{name}, lr {best['lr']}: {mean:.1f} ± {deviation:.1f}")
        rows += tries + others
    (arguments.out / "fine_tuning.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in rows)
    )


if __name__ == "__main__":
    with keep_freed_memory():  # As the command does.
        main()
