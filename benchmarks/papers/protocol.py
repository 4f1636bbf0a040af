"""Run the experiments of docs/research/sharpdro.md, one training run at a time.

    python benchmarks/papers/protocol.py EXPERIMENT DATA --out DIR [--arms A...] [--seeds S...]
    python benchmarks/papers/protocol.py EXPERIMENT    # only print its table

Finished runs are appended to results/protocol.jsonl and are not repeated. To repeat them, for
example after changing a recipe, name another file with --results.

Several of these commands can run in parallel on different arms or seeds. An arm with a
hyperparameter search first runs its trials with seed 0, and keeps the trial with the best
worst-group accuracy on the validation images.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import torch
from protocol_arms import ARMS, EXPERIMENTS, SEARCHES, Experiment, Options
from protocol_rows import STORED, Rows
from protocol_tables import by_severity

import scotopic
from scotopic.errors import DivergenceError
from scotopic.options.process import keep_freed_memory
from scotopic.runs.checkpoint import read_checkpoint
from scotopic.runs.folder import CHECKPOINT
from scotopic.tasks.classify.task import CLASSIFY

RHO, SHARPNESS_IMAGES = 0.05, 1000


def sharpness(run: scotopic.Run, data: str) -> dict[str, float]:
    """Measure the sharpness L(θ+ε) − L(θ) at severity 5.

    This uses the last epoch, because the selected epoch varies too much between runs.
    """
    options = run.results["options"]
    prepared, model = (
        CLASSIFY.plan(data, options, progress=False),
        scotopic.load(run, allow_code=True),
    )
    model.load_state_dict(read_checkpoint(run.folder / CHECKPOINT)["model"])
    found = {}
    for eval_set in (prepared.val, prepared.test):
        order = torch.randperm(len(eval_set.split), generator=torch.Generator().manual_seed(0))
        ids = order[:SHARPNESS_IMAGES]
        names = [eval_set.split.classes[label] for label in eval_set.split.labels[ids]]
        batch = dict(eval_set.versions(ids))["5"], torch.tensor([*map(model.classes.index, names)])
        groups = scotopic.diagnose(
            model, [batch], measures=["sharpness"], radii=[RHO], images=SHARPNESS_IMAGES
        )["models"][0]["groups"]
        found[eval_set.name] = round(next(iter(groups.values()))["sharpness"][0]["value"], 4)
    return found


def percents(part: Options) -> list[float]:
    return [round(100 * group["value"], 2) for group in part["groups"].values()]


def train_and_measure(experiment: Experiment, data: str, folder: Path, options: Options) -> Options:
    started = time.process_time()
    try:
        run = scotopic.train(data, folder, resume=True, **options)
    except DivergenceError as error:
        return {"diverged": str(error), "val": [0]}
    results, last, seconds = run.results, run.history[-1], time.process_time() - started
    row: dict[str, Any] = {
        **{split: percents(results[split]) for split in ("test", "val")},
        "last_val_loss": [round(group["loss"], 3) for group in last["val"]["groups"].values()],
        "last_train_loss": round(last["train_loss"], 3),
        "group_weights": [round(weight, 3) for weight in last.get("group_weights", [])],
        "selected_epoch": results["selected_epoch"],
        "train_seconds": round(results["train_seconds"]),
        "cpu_seconds": round(seconds),
        **{name: results["ran_on"][name] for name in ("threads", "precision")},
    }
    if experiment.setting == "shot":
        row["sharpness"] = sharpness(run, data)
    for name in experiment.unseen:
        scores = scotopic.evaluate(run, data, folder / name, corruption=name, overwrite=True)
        row[name] = percents(scores["test"])
    return row


def run_once(
    rows: Rows, experiment: Experiment, arm: str, trial: Options, seed: int, data: str, out: Path
) -> None:
    key = {"setting": experiment.setting, "arm": arm, "trial": trial, "seed": seed}
    if not any(key.items() <= row.items() for row in rows.of(experiment.setting, arm)):
        name = "-".join(
            [arm.replace(":", "-"), *(f"{option}-{value}" for option, value in trial.items())]
        )
        folder = out / experiment.setting / "runs" / name / f"seed-{seed}"
        options = experiment.options | ARMS[arm] | trial | {"seed": seed}
        rows.add(key | train_and_measure(experiment, data, folder, options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--out", type=Path, default=Path("runs/protocol"))
    parser.add_argument("--results", type=Path, default=STORED)
    parser.add_argument("--arms", nargs="+", choices=ARMS)
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--val", action="store_true", help="Print the validation scores.")
    given = parser.parse_args()
    experiment, rows = EXPERIMENTS[given.experiment], Rows(given.results)
    for seed in (given.seeds or experiment.seeds) if given.data else ():
        for arm in given.arms or experiment.arms:
            for trial in SEARCHES.get(arm, ()) if experiment.searches else ():
                run_once(rows, experiment, arm, trial, 0, given.data, given.out)
            if (trial := rows.chosen(experiment, arm)) is None:
                raise SystemExit(f"First run {arm} in the experiment {experiment.searched_on}.")
            run_once(rows, experiment, arm, trial, seed, given.data, given.out)
    for part in ["val"] if given.val else ["test", *experiment.unseen]:
        print(f"{part}:", by_severity(rows, experiment, part), sep="\n")


if __name__ == "__main__":
    with keep_freed_memory():  # As the command does.
        main()
