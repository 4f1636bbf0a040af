"""The table of defaults, and the one function that turns it into a run's options.

A recipe is rows of defaults, each with its condition. An option that was not given takes its value
from the first row that applies and has it: the task's rows, then `SHARED`, and last the field of
`TrainOptions`, which is the SharpDRO paper's. `--help-all` and the manual are made from the same
rows. They must not wait for torch, so only the functions that ask about the device import it.
"""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any

from scotopic.errors import InputError
from scotopic.methods.registry import (
    AUTO,
    method_class,
    needs_the_datas_groups,
    own_options,
)
from scotopic.options.checks import Options
from scotopic.options.data import NONE
from scotopic.options.models import names_code
from scotopic.options.noise_conflicts import OF_DEGRADING, check_not_degrading
from scotopic.options.train import ADAPTIVE, CLIPPED_SCHEDULES, FLOAT32, TrainOptions
from scotopic.planning.given import check

log = logging.getLogger(__name__)

OWN_DEFAULTS = {one.name: one.default for one in fields(TrainOptions) if one.default is not MISSING}

VARIES = "chosen for each run"

_PIXELS_FOR_NARROW = 2**15  # In a batch. A smaller step is mostly overhead.
_STEPS_TO_COMPILE = 20_000


@dataclass(frozen=True)
class TrainingData:
    """What defaults depend on, of the training split. The counts are 0 until it has been read."""

    examples: int = 0  # In an epoch.
    pixels: int = 0  # Of each example.
    group_sizes: Collection[int] = ()  # Of the user's groups.
    dark: bool = False  # The images come with severities of their own.
    benchmark: bool = False  # The paper's benchmark was asked for.
    balance_groups: bool = False  # Balancing the user's groups is expected to help.


UNREAD = TrainingData()


class Draft(dict[str, Any]):
    """The options that are settled so far. Any other reads as its field's default."""

    def __init__(self, given: Options, data: TrainingData) -> None:
        super().__init__(given)
        self.data, self.auto = data, given.get("method", AUTO) == AUTO
        if self.auto:
            self.pop("method", None)

    def __missing__(self, name: str) -> Any:
        return OWN_DEFAULTS[name]

    @property
    def grouped(self) -> bool:
        return self["group"] not in (None, (NONE,))

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.data.examples / int(self["batch_size"]))


@dataclass(frozen=True)
class Rule:
    """A default that is worked out. Without `compute`, the task finds it from the images."""

    text: str
    compute: Callable[[Draft], Any] | None = None


@dataclass(frozen=True)
class Defaults:
    when: str  # The condition in words, such as "for auto". Empty if the row always applies.
    applies: Callable[[Draft], object]
    values: Options


@dataclass(frozen=True)
class Recipe:
    task: str
    rows: Sequence[Defaults] = ()
    check: Callable[[Options], None] = lambda given: None  # Refuses what the task cannot do.


def always(draft: Draft) -> bool:
    return True


def _lacks_groups(draft: Draft) -> bool:
    has = draft.grouped or draft.data.dark or draft["degrade"] or draft["mix"] == "poisson"
    return needs_the_datas_groups(method_class(draft["method"])) and not has


def _precision(draft: Draft) -> str:
    """A user's own model runs as it was written."""
    from scotopic.devices.device import fast_precision

    large = min(draft["batch_size"], draft.data.examples) * draft.data.pixels >= _PIXELS_FOR_NARROW
    return fast_precision(draft["device"]) if large and not names_code(draft["model"]) else FLOAT32


def _compiling_pays(draft: Draft) -> bool:
    long = draft["epochs"] * draft.steps_per_epoch >= _STEPS_TO_COMPILE
    return bool(long and draft["device"].startswith("cuda") and not names_code(draft["model"]))


SHARED = (
    Defaults("for auto", lambda draft: draft.auto, {"method": "erm"}),
    Defaults(
        "for a method that needs groups and has none",
        lambda draft: _lacks_groups(draft) and draft["corruption"] != NONE,
        {"degrade": True},
    ),
    Defaults("for critic", lambda draft: draft["method"] == "critic", {"loss": "mse"}),
    Defaults(
        "with adamw or muon",
        lambda draft: draft["optimizer"] in ADAPTIVE,
        {"lr": 1e-3, "weight_decay": 0.01, "momentum": None},
    ),
    Defaults(
        "with the convex schedule", lambda draft: draft["schedule"] == "convex", {"average": True}
    ),
    Defaults(
        "with the convex or nonconvex schedule",
        lambda draft: draft["schedule"] in CLIPPED_SCHEDULES,
        {"tail_index": 2.0, "momentum": 0.0},
    ),
    Defaults(
        "",
        always,
        {
            "precision": Rule("the device's fastest, or float32 for tiny batches", _precision),
            "compile": Rule(f"on from {_STEPS_TO_COMPILE:,} steps on a GPU", _compiling_pays),
        },
    ),
)


def resolve(recipe: Recipe, given: Options, data: TrainingData = UNREAD) -> TrainOptions:
    """Return the final options. `given` are the user's, and those found from the images."""
    from scotopic.devices.device import choose_device

    check(given)
    recipe.check(given)
    draft = Draft({**given, "task": recipe.task}, data)
    draft["device"] = choose_device(draft["device"])
    for row in (*recipe.rows, *SHARED):
        for name, value in row.values.items() if row.applies(draft) else ():
            if name not in draft and not isinstance(value, Rule):
                draft[name] = value
            elif name not in draft and value.compute:
                draft[name] = value.compute(draft)
    _check_settled(draft)
    return TrainOptions.from_flat(own_options(draft["method"]) | draft)


def _check_settled(draft: Draft) -> None:
    if draft.data.dark and draft["mix"] == "poisson":
        raise InputError(
            "--mix poisson gives each image a severity, and these have their own. "
            "Drop it, or give --severity-column none."
        )
    if _lacks_groups(draft):
        raise InputError(
            f"--method {draft['method']} needs groups, and these options leave it none. Use "
            "--group, a corruption with --degrade or --mix poisson, or sharpdro-agnostic."
        )
    if not draft["degrade"]:
        check_not_degrading(draft)
    for name in OF_DEGRADING if method_class(draft["method"]).balanced else ():
        if draft[name] and not draft.grouped:
            raise InputError(
                f"--method {draft['method']} draws the severities evenly, whatever --{name} says. "
                f"Give --{name} 0, or groups of your own."
            )


def warn_if_slow(options: TrainOptions) -> None:
    from scotopic.devices.device import fast_precision

    fastest = fast_precision(options.device)
    if options.device == "cpu" and options.precision not in (FLOAT32, fastest):
        message = "This processor has no instructions for %s, so --precision %s may be faster."
        log.info(message, options.precision, fastest)


def defaults_text(name: str, recipes: Sequence[Recipe]) -> str:
    """Describe an option's default for `--help-all`, unless that takes more than one condition."""
    rows = [(f"to {recipe.task}", row) for recipe in recipes for row in recipe.rows]
    rows += [("", row) for row in SHARED]
    cases = [(task, row) for task, row in rows if name in row.values]
    own = OWN_DEFAULTS[name]
    if not cases:
        return "" if own is None else f"Default: {spelt(own)}."
    if len(cases) > 1:
        return f"Default: {VARIES}."
    ((task, row),) = cases
    start = f"Default {task}".strip()
    text = f"{start}: {spelt(row.values[name])} {row.when}".strip()
    always_applies = not task and not row.when
    return f"{text}." if own is None or always_applies else f"{text}; otherwise {spelt(own)}."


def spelt(value: object) -> str:
    if isinstance(value, Rule):
        return value.text
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
