"""Collect the runs of a comparison into the contents of its `results.json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from scotopic.errors import abbreviated_list
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.reports.comparison_results import (
    ArmResults,
    ArmRun,
    ComparisonResults,
    SearchTrial,
    Status,
)
from scotopic.runs.files import FORMAT
from scotopic.runs.folder import RESULTS, Run
from scotopic.runs.results import DataDescription
from scotopic.studies.compare.jobs import DIVERGED, FAILED, FINISHED, Ending, Job
from scotopic.studies.compare.plan import Comparison
from scotopic.studies.compare.spec import MAIN_TEST
from scotopic.studies.compare.standings import standings
from scotopic.tasks.registry import task_named

Runs = Sequence[tuple[Job, Ending]]

_MOST_TIME_RATIO = 1.2


def outcome(
    folder: Path,
    plan: Comparison,
    runs: Mapping[str, Runs],
    searches: Mapping[str, list[SearchTrial]],
) -> ComparisonResults:
    """Build the results of the comparison in `folder`, from its runs and its search trials.

    `runs` and `searches` are keyed by the name of the arm (a method with its options). An arm with
    a seed that did not finish gets no mean, since the other seeds would flatter it.
    """
    arms = {name: _arm(folder, runs[name], searches.get(name, [])) for name in runs}
    finished = {
        name: [job for job, _ in runs[name]] for name in arms if arms[name]["status"] == FINISHED
    }
    folders = {MAIN_TEST: {n: [Path(job.folder) for job in jobs] for n, jobs in finished.items()}}
    for index, test in enumerate(plan.spec.tests):
        test_folders = {
            n: [Path(list(job.tests)[index]) for job in jobs] for n, jobs in finished.items()
        }
        folders[test] = {
            n: arm_folders
            for n, arm_folders in test_folders.items()
            if all((path / RESULTS).exists() for path in arm_folders)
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
        "data": _compared_data(plan),
        "seeds": plan.spec.seeds,
        "budget": plan.spec.budget,
        "search": plan.spec.search,
        "arms": arms,
        "tests": tests,
        "notes": [*_fairness(arms, plan.spec.budget), *_unequal_searches(plan), *plan.notes],
    }


def _compared_data(plan: Comparison) -> DataDescription:
    """Select the entries of the dataset's description that are the same for all arms."""
    described = plan.data
    shared: DataDescription = {
        "path": described["path"],
        "shape": described["shape"],
        "splits": described["splits"],
    }
    if "classes" in described:
        shared["classes"] = described["classes"]
    if "not_held_out" in described:
        shared["not_held_out"] = described["not_held_out"]
    return shared


def _arm(folder: Path, runs: Runs, trials: list[SearchTrial]) -> ArmResults:
    """Summarise one arm's runs and search trials. Run folders are made relative to `folder`."""
    listed: list[ArmRun] = [
        {
            "seed": job.options["seed"],
            "folder": Path(job.folder).relative_to(folder).as_posix(),
            "status": FINISHED if job.trained else ending.status,
            "message": ending.message,
            "train_seconds": Run(Path(job.folder)).results["train_seconds"]
            if job.trained
            else None,
        }
        for job, ending in runs
    ]
    statuses = {run["status"] for run in listed}
    status: Status = (
        DIVERGED if DIVERGED in statuses else FAILED if FAILED in statuses else FINISHED
    )
    times = [run["train_seconds"] for run in listed if run["train_seconds"] is not None]
    options = runs[0][0].options
    return {
        "status": status,
        "options": {key: value for key, value in options.items() if key != "seed"},
        "train_seconds": fmean(times) if status == FINISHED else None,
        "runs": listed,
        "trials": trials,
    }


def _fairness(arms: Mapping[str, ArmResults], budget: float | None) -> list[str]:
    """Return a note if the arms got unequal training time, or unequal numbers of epochs."""
    times = [arm["train_seconds"] for arm in arms.values() if arm["train_seconds"]]
    if budget and times and max(times) > _MOST_TIME_RATIO * min(times):
        return [
            f"The budget was {budget:g} s, and the arms took {min(times):.3g} to "
            f"{max(times):.3g} s. Each arm trains for a whole number of epochs that is fixed in "
            "advance, so a short budget or a busy machine makes the times unequal."
        ]
    if not budget and len({arm["options"]["epochs"] for arm in arms.values()}) > 1:
        return [
            "The arms train for different numbers of epochs. For a fairer comparison, give "
            "--epochs or --budget."
        ]
    return []


def _unequal_searches(plan: Comparison) -> list[str]:
    """Return a note if some arms had fewer search trials than others."""
    trials = {name: len(arm.trials) for name, arm in plan.arms.items()}
    most = max(trials.values())
    if fewer := [f"{name} had {count}" for name, count in trials.items() if count < most]:
        return [
            f"The search was unequal: of {most} trials, {abbreviated_list(fewer)}. An option that "
            "you give, such as --lr, is not searched; drop it to tune every arm alike."
        ]
    return []
