"""What a comparison's `results.json` holds."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from scotopic.runs.files import FORMAT
from scotopic.runs.folder import Run
from scotopic.studies.compare.jobs import DIVERGED, FAILED, FINISHED, Ending, Job
from scotopic.studies.compare.plan import Plan
from scotopic.studies.compare.spec import MAIN_TEST
from scotopic.studies.compare.standings import standings
from scotopic.tasks.classify import METRIC

Runs = Sequence[tuple[Job, Ending]]

_OFF_BUDGET = 1.2


def outcome(
    folder: Path, plan: Plan, runs: Mapping[str, Runs], searches: Mapping[str, Any]
) -> dict[str, Any]:
    """An arm with a seed that did not finish gets no mean: the rest would flatter it."""
    arms = {name: _arm(folder, plan, name, runs[name]) for name in runs}
    for name, arm in arms.items():
        arm["trials"] = searches.get(name, [])
    whole = {
        name: [job for job, _ in runs[name]] for name in arms if arms[name]["status"] == FINISHED
    }
    tests = {MAIN_TEST: standings({n: [Path(j.folder) for j in jobs] for n, jobs in whole.items()})}
    for index, test in enumerate(plan.spec.tests):
        folders = {n: [Path(list(j.tests)[index]) for j in jobs] for n, jobs in whole.items()}
        tests[test] = standings(folders)
    return {
        "format": FORMAT,
        "metric": METRIC,
        "data": {key: plan.data[key] for key in ("path", "shape", "classes", "splits")},
        "seeds": plan.spec.seeds,
        "budget": plan.spec.budget,
        "search": plan.spec.search,
        "arms": arms,
        "tests": tests,
        "notes": [*_fairness(arms, plan.spec.budget), *plan.notes],
    }


def _arm(folder: Path, plan: Plan, name: str, runs: Runs) -> dict[str, Any]:
    listed = [
        {
            "seed": job.options["seed"],
            "folder": Path(job.folder).relative_to(folder).as_posix(),
            **asdict(ending),
            "train_seconds": Run(Path(job.folder)).results["train_seconds"]
            if job.trained
            else None,
        }
        for job, ending in runs
    ]
    statuses = {ending.status for _, ending in runs}
    status = next(one for one in (DIVERGED, FAILED, FINISHED) if one in statuses)
    resolved = plan.arms[name].resolved
    options = resolved | runs[0][0].options | {"method": resolved["method"]}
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
