"""Run a comparison: plan it, train and test every arm, and write the results."""

import logging
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import Field

from scotopic.data.datasets.layouts import Data, path_of
from scotopic.devices.threads import torch_threads
from scotopic.errors import InputError
from scotopic.messages import log_notes
from scotopic.options.checks import validate_option
from scotopic.options.keywords import CompareKeywords
from scotopic.options.process import check_single_process
from scotopic.planning.user_options import Everything
from scotopic.reports.comparison import TABLES, write_comparison_files
from scotopic.reports.comparison_results import ComparisonResults, SearchTrial
from scotopic.reports.words import duration
from scotopic.runs.config import read_document
from scotopic.runs.folder import REPORT, RESULTS, RUN_FILES, Run
from scotopic.runs.output import Output
from scotopic.studies.compare.jobs import (
    FAILED,
    FINISHED,
    Ending,
    Job,
    attempt,
    side_by_side,
    threads_each,
)
from scotopic.studies.compare.outcome import outcome
from scotopic.studies.compare.plan import PLAN, Comparison, planned, read_plan, write_plan
from scotopic.studies.compare.search import trial_score
from scotopic.studies.compare.spec import folder_name, spec_of
from scotopic.tasks.registry import task_named, with_task

log = logging.getLogger(__name__)


def compare(
    data: Data,
    out: str | os.PathLike[str],
    *,
    methods: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    config: str | os.PathLike[str] | None = None,
    budget: float | None = None,
    search: int | None = None,
    jobs: int = 1,
    resume: bool = False,
    overwrite: bool = False,
    allow_code: bool = False,
    progress: bool = True,
    **options: Unpack[CompareKeywords],
) -> ComparisonResults:
    """Train each method with each seed on the same splits and noise, and return the results.

    A run that diverges or fails raises nothing: its arm's `status` says so.

    Args:
        data: As for `train`.
        out: The folder for the runs, the tables and the report.
        methods: Names of methods, or of the config's arms.
        seeds: By default 0, 1 and 2.
        config: A TOML file with options, tables `[arms.NAME]` and tables `[tests.NAME]`.
        budget: Seconds of training for each run, in place of equal epochs.
        search: Trials for each arm, judged on validation images. The first is the arm as it is.
        jobs: Runs at a time, which share the threads and the GPUs. Above 1, `data` must be a path.
        resume: Continue the comparison in `out`. Arms, seeds and test sets may be added.
        overwrite: Replace the comparison in `out`.
        allow_code: Let a file name a model or a method of the form `package.module:name`.
        progress: Report on standard error.
        **options: Those of `train`. A method's own go to the arms that take them.
    """
    check_single_process("compare")
    jobs = validate_option("jobs", Annotated[int, Field(ge=1)], jobs)
    if jobs > 1 and path_of(data) is None:
        raise InputError(
            "With jobs above 1, each process reads the data from a path, and this data is in "
            "memory. Save it to disk, or drop jobs."
        )
    flags = {"methods": methods, "seeds": seeds, "budget": budget, "search": search, **options}
    trusted = Everything() if allow_code else [*(methods or ()), options.get("model")]
    with Output(out, overwrite=overwrite, resume=resume) as output:
        begun = resume and ({*output.found} - {"runs", "tests"} or files_of(output.path))
        earlier = read_plan(output.path) if begun else None
        file = None if config is None else Path(config).expanduser()
        before = earlier.spec if earlier else None
        named = (before and before.shared.get("task")) or (
            file and read_document(file, tables=("arms", "tests")).get("task")
        )
        spec = spec_of(flags if named else with_task(data, flags), file, trusted, before)
        task_named(spec.shared.get("task")).check_apart(data, out)
        with torch_threads(threads_each(jobs)):
            plan = planned(data, spec, earlier)
        log_notes(plan.notes)
        output.create(replacing=files_of(output.path) if overwrite else ())
        write_plan(output.path, plan)
        results = _Runner(data, output.path, plan, jobs, progress).run()
        write_comparison_files(output.path, results)
    return results


def files_of(folder: Path) -> list[str]:
    """List the files that a comparison has written in `folder`, in the order for deleting them."""
    patterns = ("runs/*/*seed-*", "tests/*/*/*seed-*")
    runs = (
        file
        for pattern in patterns
        for name in RUN_FILES
        for file in folder.glob(f"{pattern}/{name}")
    )
    files = [*(folder / name for name in (RESULTS, REPORT, *TABLES, PLAN)), *runs]
    return [str(file.relative_to(folder)) for file in files if file.exists()]


class _Runner:
    """The executor of a comparison's plan: first the search trials, and then the final runs."""

    def __init__(
        self, data: Data, folder: Path, plan: Comparison, at_once: int, progress: bool
    ) -> None:
        self._data, self._folder, self._plan = data, folder, plan
        self._at_once, self._progress = at_once, progress
        self._names = list(plan.spec.arms)
        self._trials = {name: plan.arms[name].trials for name in self._names}
        self._endings: dict[str, Ending] = {}

    def run(self) -> ComparisonResults:
        """Run the search, train each arm's best options with every seed, and return the results."""
        plan, seeds = self._plan, self._plan.spec.seeds
        searching = {
            name: [self._job(name, index, seeds[0]) for index in range(len(trials))]
            for name, trials in self._trials.items()
            if len(trials) > 1
        }
        self._say_estimate(searching)
        self._run_all([job for jobs in searching.values() for job in jobs])
        searches = {name: self._judged(name, jobs) for name, jobs in searching.items()}
        chosen = {name: _best(searches.get(name, [])) for name in self._names}
        final = {
            name: [self._job(name, chosen[name], seed, tested=True) for seed in seeds]
            for name in self._names
        }
        self._run_all([jobs[turn] for turn in range(len(seeds)) for jobs in final.values()])
        runs = {name: [(job, self._ending(job)) for job in final[name]] for name in plan.spec.arms}
        for name, trials in searches.items():
            trials[chosen[name]]["chosen"] = True
        return outcome(self._folder, plan, runs, searches)

    def _job(self, name: str, index: int, seed: int, *, tested: bool = False) -> Job:
        """Return the job that trains the arm `name` with its trial `index` and with `seed`.

        If `tested`, the job also evaluates the run on the extra test sets.
        """
        spec, trial = self._plan.spec, self._trials[name][index]
        options = {**self._plan.arms[name].options(spec.arms[name]), **trial, "seed": seed}
        if spec.budget:
            options["epochs"] = self._plan.arms[name].epochs(trial, spec.budget)
        searched = len(self._trials[name]) > 1
        prefix = f"trial-{index}-" if searched else ""
        run = Path(folder_name(name), f"{prefix}seed-{seed}")
        folder = str(self._folder / "runs" / run)
        tests, formats = {}, {folder: self._plan.first_format}
        for test in spec.tests if tested else ():
            out = str(self._folder / "tests" / folder_name(test) / run)
            tests[out], formats[out] = spec.tests[test], self._plan.test_formats[test]
        title = f"{name}, trial {index}, seed {seed}" if searched else f"{name}, seed {seed}"
        job = Job(title, folder, options, tests, formats)
        if spec.budget and (problem := self._plan.arms[name].problem):
            self._endings[job.folder] = Ending(FAILED, f"Its steps could not be timed: {problem}.")
        return job

    def _say_estimate(self, searching: Mapping[str, Sequence[Job]]) -> None:
        """Print the number of runs that remain to be trained, and their estimated time.

        `searching` holds the jobs of each arm's hyperparameter search.
        """
        plan, seconds = self._plan, []
        for name in self._names:
            jobs = [*searching.get(name, ()), *(self._job(name, 0, s) for s in plan.spec.seeds)]
            left = {job.folder: job for job in jobs if not job.trained}.values()
            seconds += [plan.arms[name].seconds(job.options, plan.spec.budget) for job in left]
        if seconds:
            total = duration(sum(seconds) / min(self._at_once, len(seconds)))
            noun = "runs" if len(seconds) > 1 else "run"
            self._say(f"{len(seconds)} {noun} to train: about {total}.")

    def _run_all(self, jobs: Sequence[Job]) -> None:
        """Run those of `jobs` that are not done and have not failed, and record how each ends."""
        jobs = [job for job in jobs if not job.done and self._ending(job).status == FINISHED]
        endings = (
            side_by_side(jobs, self._data, self._at_once)
            if self._at_once > 1
            else ((job, attempt(job, self._data, progress=self._progress)) for job in jobs)
        )
        try:
            for count, (job, ending) in enumerate(endings, start=1):
                self._endings[job.folder] = ending
                if ending.status == FINISHED:
                    self._say(f"[{count}/{len(jobs)}] {job.title} finished.")
                else:
                    log.warning("%s %s. %s", job.title, ending.status, ending.message)
        finally:
            endings.close()

    def _ending(self, job: Job) -> Ending:
        """Return how `job` ended. A job without a recorded failure counts as finished."""
        return self._endings.get(job.folder, Ending(FINISHED))

    def _judged(self, name: str, jobs: Sequence[Job]) -> list[SearchTrial]:
        """Return the validation score and the status of each of an arm's search trials."""
        return [
            {
                "options": trial,
                "val": trial_score(Run(Path(job.folder)).results) if job.trained else None,
                "status": self._ending(job).status,
                "message": self._ending(job).message,
                "chosen": False,
            }
            for trial, job in zip(self._trials[name], jobs, strict=True)
        ]

    def _say(self, line: str) -> None:
        """Print `line` to standard error, if progress is shown."""
        if self._progress:
            print(line, file=sys.stderr, flush=True)


def _best(trials: Sequence[SearchTrial]) -> int:
    """Return the index of the best trial. A tie goes to the first, which is the arm as given."""
    scores = [-1 if trial["val"] is None else trial["val"] for trial in trials]
    return scores.index(max(scores)) if scores else 0
