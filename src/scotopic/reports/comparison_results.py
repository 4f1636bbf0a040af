"""The types of the result of `scotopic.compare`, which a comparison's `results.json` holds.

An arm is one of the things being compared: a training method with its options.
"""

from typing import Literal, NotRequired, TypedDict

from scotopic.options.checks import Options
from scotopic.runs.results import DataDescription, Estimate

Status = Literal["finished", "diverged", "failed"]


class ArmRun(TypedDict):
    """One arm's training run with one seed."""

    seed: int
    folder: str  # Relative to the comparison's folder.
    status: Status
    message: str  # Why it did not finish; or for a finished run, why a further test failed.
    train_seconds: float | None  # None unless it finished.


class SearchTrial(TypedDict):
    """One set of options that a hyperparameter search tried for an arm."""

    options: Options  # Those that differ from the arm's own.
    val: float | None  # The validation score; None unless the trial finished.
    status: Status
    message: str
    chosen: bool


class ArmResults(TypedDict):
    """The options, the status and the training runs of one arm of a comparison."""

    status: Status  # "finished" only if every seed finished.
    options: Options  # Those that its runs trained with, apart from the seed.
    train_seconds: float | None  # The mean over the seeds; None unless all finished.
    runs: list[ArmRun]
    trials: list[SearchTrial]  # Empty without a search.


class SeedScores(TypedDict):
    """One score of an arm, over its seeds."""

    mean: float
    deviation: float | None  # The standard deviation; None with one seed.
    values: list[float]  # One for each seed.


class ArmScores(TypedDict):
    """One arm's scores on one test set: in each group, in its worst group, and their mean."""

    groups: dict[str, SeedScores]
    worst_group: str  # The group with the lowest mean over the seeds.
    worst: SeedScores  # The scores in that group.
    mean: SeedScores  # The mean over the groups.


class ArmDifference(Estimate):
    """The first arm's worst-group score minus the second arm's, with a 95% interval."""

    arms: list[str]


class Standings(TypedDict):
    """The scores of all arms on one test set."""

    by: list[str]  # The columns that make the groups; none for simulated ones.
    options: Options | None  # Those of the test's noise; None if no arm was scored.
    images: int
    rows: dict[str, ArmScores]  # By arm. An arm is absent unless all its seeds were scored.
    ranking: list[str]  # The arms by their worst group's score, the best first.
    differences: list[ArmDifference]  # One for each pair of arms.


class ComparisonResults(TypedDict):
    """The result of `scotopic.compare`."""

    format: int
    metric: str  # "accuracy", from 0 to 1, or "psnr", in dB.
    data: DataDescription  # Only `path`, `shape`, `splits`, `classes` and `not_held_out`.
    seeds: list[int]
    budget: float | None  # Seconds of training for each run.
    search: int  # The number of trials for each arm; 1 without a search.
    arms: dict[str, ArmResults]
    tests: dict[str, Standings]  # By test set. The data's own test images are under "test".
    notes: list[str]


class StudyPart(TypedDict):
    """The comparison for one data set and corruption."""

    folder: str
    comparison: ComparisonResults
    paper: dict[str, list[float]]  # The published accuracies in %, by method and then by severity.
    paper_data: NotRequired[str]  # The dataset that those are for, if ours only stands in for it.


class ComparisonStudy(TypedDict):
    """The `results.json` of a study that repeats a paper's comparisons."""

    format: int
    study: str
    scale: str
    parts: list[StudyPart]
