"""Score the default recipe and plain ERM under the 19 corruptions, which neither trains on.

    python benchmarks/night/unseen_corruptions.py FASHION-MNIST

Both train `small` for the same steps, with the same rate and shifts, on 1,000 images a class.
"""

import argparse
from pathlib import Path
from statistics import fmean

from night_results import RESULTS, add_row, rows_of

from scotopic.corruptions.suite import suite_for
from scotopic.data.splits.samples import sample
from scotopic.evaluation.labels import LabelEvalSet
from scotopic.tasks.classify.selection.trials import run_trial
from scotopic.tasks.registry import task_named

STEPS, TESTED = 600, 400
BOTH = {"model": "small", "batch_size": 64, "lr": 0.1}
ARMS = {"erm": {"exposure": "none", "degrade": False}, "default": {"exposure": "local"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    for seed in given.seeds:
        untried = {"ladder": "imagenet", "per_class": 1000, "seed": seed, "keep_together": False}
        untried |= {"model": "small", "exposure": "none", "flip": False}
        run = task_named("classify").plan(given.data, untried, progress=False)
        suite = suite_for({"corruption": "all", "ladder": "imagenet"}, run.train.shape)
        eval_set = LabelEvalSet(
            sample(run.test.split, TESTED, seed), suite, seed, "test", repeated=True
        )
        for arm, options in ARMS.items():
            key = {"study": "unseen", "arm": arm, "seed": seed}
            if rows_of(given.results, **key):
                continue
            scored = eval_set.score(
                run_trial(run.train, run.options, STEPS, **BOTH, **options).model
            )
            scores = {name: float(group.scores.mean()) for name, group in scored.items()}
            row = {"as_given": scores.pop("0"), "mean": fmean(scores.values())}
            row |= {name: scores[name] for name in ("gaussian_noise/5", "contrast/1")}
            assert suite is not None
            row["each"] = {
                name: round(fmean(scores[f"{name}/{n}"] for n in range(1, 6)), 3)
                for name in suite.corrupters
            }
            add_row(given.results, key | row)


if __name__ == "__main__":
    main()
