"""Count the epochs to the stopping risk on all of MNIST, as in the second paper's Table 1.

    python benchmarks/papers/all_mnist.py MNIST MLP-Deep --runs RUNS    # or CNN-ResNet

This trains the three arms of `scotopic study networks` with one seed. It differs from the study in
giving the critic, whose epochs take four to six times as long, a limit of its own. It can be
stopped and resumed. Each finished arm adds a line to results/all_mnist.jsonl.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from scotopic.studies.regularization.data import load_examples
from scotopic.studies.regularization.networks import DEEP_NETWORKS
from scotopic.studies.regularization.run import CRITIC, SCALES, TARGET_RISKS, TrialRunner
from scotopic.studies.regularization.trial import PAPER_RATE, Trial

RESULTS = Path(__file__).parents[1] / "results" / "all_mnist.jsonl"
CRITIC_EPOCHS = 110  # Twice the most that any network needs in the paper.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist")
    parser.add_argument("network", choices=DEEP_NETWORKS)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    train, test, _ = load_examples(arguments.mnist, None, "cpu")
    runner = TrialRunner(arguments.runs, "mnist", train, test)
    width, epochs = SCALES["small"].channels, SCALES["paper"].epochs
    baseline = Trial(arguments.network, width, PAPER_RATE, None, 0, epochs, TARGET_RISKS["mnist"])
    arms = {
        "supervised": baseline,
        "best rate": replace(baseline, rate=runner.best_rate(baseline)),
        "critic": replace(baseline, critic=CRITIC, epochs=CRITIC_EPOCHS),
    }
    for arm, trial in arms.items():
        result = runner.run_or_load(trial)
        row = {
            "network": trial.network,
            "arm": arm,
            "rate": trial.rate,
            "diverged": result["diverged"],
            "seconds": round(sum(result["curves"]["seconds"])),
            "test_error": result.get("test_error"),
            "risks": [float(f"{risk:.4g}") for risk in result["curves"]["risk"]],
        }
        with arguments.results.open("a+", encoding="utf-8") as file:
            file.seek(0)
            if row not in map(json.loads, file.readlines()):
                print(json.dumps(row), file=file)


if __name__ == "__main__":
    main()
