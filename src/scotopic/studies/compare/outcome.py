"""What a comparison's `results.json` holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from scotopic.errors import some
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.runs.files import FORMAT
from scotopic.runs.folder import RESULTS, Run
from scotopic.studies.compare.jobs import DIVERGED, FAILED, FINISHED, Ending, Job
from scotopic.studies.compare.plan import Comparison
from scotopic.studies.compare.spec import MAIN_TEST
from scotopic.studies.compare.standings import standings
from scotopic.tasks.registry import task_named

Runs = Sequence[tuple[Job, Ending]]

_OFF_BUDGET = 1.2
_OF_THE_DATA = ("path", "shape", "classes", "splits", "not_held_out")


def outcome(
    folder: Path, plan: Comparison, runs: Mapping[str, Runs], searches: Mapping[str, Any]
) -> dict[str, Any]:
    """An arm with a seed that did not finish gets no mean: the rest would flatter it."""
    arms = {name: _arm(folder, runs[name]) for name in runs}
    for name, arm in arms.items():
        arm["trials"] = searches.get(name, [])
    whole = {
        name: [job for job, _ in runs[name]] for name in arms if arms[name]["status"] == FINISHED
    }
    folders = {MAIN_TEST: {n: [Path(job.folder) for job in jobs] for n, jobs in whole.items()}}
    for index, test in enumerate(plan.spec.tests):
        found = {n: [Path(list(job.tests)[index]) for job in jobs] for n, jobs in whole.items()}
        folders[test] = {
            n: at for n, at in found.items() if all((f / RESULTS).exists() for f in at)
        }
    tests = {}
    for test, scored in folders.items():
        tests[test] = standings(scored, simulated=False)
        if (simulated := standings(scored, simulated=True))["rows"]:
            # Other noise on the same images leaves their real groups' scores as they were.
            options = plan.spec.tests.get(test, {})
            only_noise = options and options.keys() <= {*NOISE_OPTIONS, "seed"}
            tests[test if only_noise else f"{test}, simulated"] = simulated
    return {
        "format": FORMAT,
        "metric": task_named(next(iter(plan.arms.values())).resolved["task"]).metric.key,
        "data": {k: v for k, v in plan.data.items() if k in _OF_THE_DATA},
        "seeds": plan.spec.seeds,
        "budget": plan.spec.budget,
        "search": plan.spec.search,
        "arms": arms,
        "tests": tests,
        "notes": [*_fairness(arms, plan.spec.budget), *_unequal_searches(plan), *plan.notes],
    }


def _arm(folder: Path, runs: Runs) -> dict[str, Any]:
    listed: list[dict[str, Any]] = [
        {
            "seed": job.options["seed"],
            "folder": Path(job.folder).relative_to(folder).as_posix(),
            "status": FINISHED if job.trained else ending.status,
            "message": ending.message,  # Of a finished run, why a further test failed.
            "train_seconds": Run(Path(job.folder)).results["train_seconds"]
            if job.trained
            else None,
        }
        for job, ending in runs
    ]
    statuses = {run["status"] for run in listed}
    status = next(one for one in (DIVERGED, FAILED, FINISHED) if one in statuses)
    options = runs[0][0].options
    return {
        "status": status,
        "options": {key: value for key, value in options.items() if key != "seed"},
        "train_seconds": fmean(r["train_seconds"] for r in listed) if status == FINISHED else None,
        "runs": listed,
    }


def _fairness(arms: Mapping[str, Any], budget: float | None) -> list[str]:
    times = [arm["train_seconds"] for arm in arms.values() if arm["train_seconds"]]
    if budget and times and max(times) > _OFF_BUDGET * min(times):
        return [
            f"The budget was {budget:g} s, and the arms took {min(times):.3g} to "
            f"{max(times):.3g} s. Epochs are whole, and are counted out beforehand, so a short "
            "budget or a busy machine makes them unequal."
        ]
    if not budget and len({arm["options"]["epochs"] for arm in arms.values()}) > 1:
        return ["The arms train for different numbers of epochs. --epochs or --budget levels them."]
    return []


def _unequal_searches(plan: Comparison) -> list[str]:
    trials = {name: len(arm.trials) for name, arm in plan.arms.items()}
    most = max(trials.values())
    if fewer := [f"{name} had {count}" for name, count in trials.items() if count < most]:
        return [
            f"The search was unequal: of {most} trials, {some(fewer)}. An option that you give, "
            "such as --lr, is not searched; drop it to tune every arm alike."
        ]
    return []
