"""The types of what `results.json` and `history.jsonl` hold for every task."""

from typing import Any, NotRequired, TypedDict

from scotopic.options.checks import Options


class Estimate(TypedDict):
    value: float
    low: float  # The 95% interval.
    high: float


class Score(Estimate):
    count: int
    units: NotRequired[int]  # How many unrelated sets the images make.


class GroupScore(Score):
    """A task may add measures of its own."""

    loss: float


class Summary(TypedDict):
    """A model's scores on one split. Higher is better."""

    worst: float
    worst_group: str
    mean: float  # Over the groups.
    images: int
    by: list[str]  # The columns that make the groups; none for simulated ones.
    groups: dict[str, GroupScore]
    macro: NotRequired[float]  # The mean over the classes.
    estimated: NotRequired[bool]  # There was no truth to measure against.
    metric: NotRequired[str]  # Accuracy, if absent.


class RanOn(TypedDict):
    device: str
    ranks: int
    threads: int
    precision: str
    compiled: bool


class FirstStage(TypedDict):
    epochs: int
    finding: str


class Epoch(TypedDict):
    """A line of the history. The method adds what it records, and a first stage has no `val`."""

    epoch: int
    lr: float
    train_loss: float
    skipped_steps: int
    train_seconds: float
    batch_seconds: float
    compile_seconds: float
    ran_on: RanOn
    val: NotRequired[Summary]
    val_seconds: NotRequired[float]
    warming_up: NotRequired[bool]  # The method's penalty has not begun.


class Facts(TypedDict):
    """The entries of `results.json` that the test images do not decide."""

    method: str | None  # None for a model from elsewhere.
    options: dict[str, Any]
    data: dict[str, Any]
    notes: list[str]
    # Of a run:
    requested_method: NotRequired[str]
    train_seconds: NotRequired[float]
    ran_on: NotRequired[RanOn]
    selected_epoch: NotRequired[int]
    val: NotRequired[Summary]
    first_stage: NotRequired[FirstStage]
    # Of an evaluation:
    training: NotRequired[Options]
