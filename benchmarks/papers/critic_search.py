"""Search for a critic that gives the paper's speed-up over supervised training.

    python benchmarks/papers/critic_search.py MNIST

Each setting trains a two-layer network of width 128 on 1,000 images for at most 60 epochs, with one
seed. The settings are judged by their training loss, as in the paper's claim. Finished runs are
appended to results/critic_search.jsonl and are not repeated.
"""

import json
import sys
from pathlib import Path
from typing import Any

from scotopic.studies.regularization.data import load_examples
from scotopic.studies.regularization.trial import PAPER_RATE, Trial, run_trial

RESULTS = Path(__file__).parents[1] / "results" / "critic_search.jsonl"

# WGAN-GP's usual values. A weight w on the critic is also the loss scaled by 1/w at the rate × w.
USUAL = {
    "critic_weight": 1.0,
    "balance": False,
    "critic_steps": 5,
    "critic_width": 16,
    "critic_optimizer": "adam",
    "critic_lr": 1e-4,
    "gradient_penalty": 10.0,
}
QUICK = {"critic_lr": 1e-3, "critic_steps": 1}
CHANGES: list[dict[str, Any]] = [
    {},
    {"critic_steps": 1},
    {"critic_lr": 1e-3},
    {"critic_lr": 1e-3, "critic_width": 4},
    {"critic_lr": 1e-3, "critic_width": 64},
    {"critic_lr": 1e-3, "gradient_penalty": 1.0},
    {"critic_lr": 1e-3, "critic_optimizer": "rmsprop"},
    {"critic_lr": 1e-2, "critic_optimizer": "sgd"},
    {"critic_lr": 1e-3, "critic_weight": 0.1},
    {"critic_lr": 1e-3, "critic_weight": 0.1, "gradient_penalty": 1.0},
    {"critic_lr": 1e-3, "critic_weight": 0.3, "gradient_penalty": 1.0, "critic_width": 32},
    {"critic_lr": 3e-3, "critic_weight": 0.3, "gradient_penalty": 0.1},
    *(QUICK | {"critic_weight": weight} for weight in (1.0, 0.3, 0.1, 0.01)),
    *(QUICK | {"critic_weight": weight, "balance": True} for weight in (0.1, 1.0, 10.0)),
]
SETTINGS: list[tuple[float, dict[str, Any] | None]] = [
    *((rate, None) for rate in (PAPER_RATE, 0.1, 0.3, 1.0, 3.0)),
    *((PAPER_RATE, changes) for changes in CHANGES),
    *((1.0, QUICK | {"critic_weight": weight, "balance": True}) for weight in (0.1, 1.0)),
]


def main() -> None:
    train, test, _ = load_examples(sys.argv[1], 100, "cpu")
    lines = RESULTS.read_text().splitlines() if RESULTS.exists() else []
    done = {json.dumps([row["rate"], row["critic"]]): row for row in map(json.loads, lines)}
    print("| Rate | Critic | Least risk | Epochs | Seconds | Test error |\n" + "|---" * 6 + "|")
    for rate, changes in SETTINGS:
        if not (row := done.get(json.dumps([rate, changes]))):
            critic = None if changes is None else USUAL | changes
            ending = run_trial(Trial("two-layer", 128, rate, critic, 0, 60, 0.001), train, test)
            risks, seconds = ending["curves"]["risk"], sum(ending["curves"]["seconds"])
            row = {"rate": rate, "critic": changes, "risks": [float(f"{r:.3g}") for r in risks]}
            row |= {"seconds": round(seconds, 1), "test_error": ending.get("test_error")}
            with RESULTS.open("a") as file:
                print(json.dumps(row), file=file)
        error = "diverged" if row["test_error"] is None else f"{row['test_error']:.3f}"
        cells = [
            rate,
            changes,
            min(row["risks"], default=""),
            len(row["risks"]),
            row["seconds"],
            error,
        ]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
