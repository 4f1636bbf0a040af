"""The table of default options, and `resolve`, which turns it into a run's final options.

A recipe is a list of rows of defaults, each with a condition. An option that was not given takes
its value from the first row that applies and contains it. The task's rows come first, then
`SHARED`, and last the field defaults of `TrainOptions`, which are the SharpDRO paper's.

`--help-all` and the manual are generated from the same rows. They must not wait for torch, so only
the functions that query the device import it.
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
    method_defaults,
    needs_data_groups,
)
from scotopic.options.checks import Options
from scotopic.options.data import NONE
from scotopic.options.models import is_import_path
from scotopic.options.noise_conflicts import DEGRADE_OPTIONS, check_not_degrading
from scotopic.options.train import ADAPTIVE, CLIPPED_SCHEDULES, FLOAT32, TrainOptions
from scotopic.planning.user_options import check_option_conflicts

log = logging.getLogger(__name__)

FIELD_DEFAULTS = {
    field.name: field.default for field in fields(TrainOptions) if field.default is not MISSING
}

VARIES = "chosen for each run"

# The pixels in a batch. A smaller step is mostly overhead, which lower precision does not reduce.
_MIN_PIXELS_FOR_LOW_PRECISION = 2**15
_STEPS_TO_COMPILE = 20_000


@dataclass(frozen=True)
class EarlierProbe:
    """How the data relates to the linear probe that `--weights` names."""

    is_replaceable: bool  # Whether the data has most of the images that the probe learnt from.
    knows_classes: bool  # Whether the probe has an output for every class of the data.


@dataclass(frozen=True)
class TrainingData:
    """The facts about the training split on which defaults depend.

    The counts are 0 until the data has been read.
    """

    examples: int = 0  # The number of examples in an epoch.
    pixels: int = 0  # The number of pixels in each example.
    group_sizes: Collection[int] = ()  # The number of images in each of the user's groups.
    dark: bool = False  # Whether the images are already corrupted, with known severities.
    benchmark: bool = False  # Whether the options select the SharpDRO paper's benchmark.
    balance_groups: bool = False  # Whether balancing the user's groups is expected to help.
    earlier_probe: EarlierProbe | None = None  # Set if --weights names a linear probe.


UNREAD = TrainingData()


class Draft(dict[str, Any]):
    """The options resolved so far, while the rows of a recipe are being applied.

    Indexing an option that is not yet set returns its default in `TrainOptions`. `auto` says
    whether the method is `auto`, and `data` holds the facts about the training split.
    """

    def __init__(self, given: Options, data: TrainingData) -> None:
        super().__init__(given)
        self.data, self.auto = data, given.get("method", AUTO) == AUTO
        if self.auto:
            self.pop("method", None)

    def __missing__(self, name: str) -> Any:
        return FIELD_DEFAULTS[name]

    @property
    def grouped(self) -> bool:
        """Return whether the options name columns that divide the images into groups."""
        return self["group"] not in (None, (NONE,))

    @property
    def steps_per_epoch(self) -> int:
        """Return the number of batches in an epoch at the current batch size, rounded up."""
        return math.ceil(self.data.examples / int(self["batch_size"]))


@dataclass(frozen=True)
class Rule:
    """A default value that is computed instead of constant.

    `text` describes it for the help and the manual. If `compute` is None, the rule is only
    documentation, and the task derives the value from the images.
    """

    text: str
    compute: Callable[[Draft], Any] | None = None


@dataclass(frozen=True)
class Defaults:
    """One row of a recipe: the default `values` that are used if `applies` holds for the draft."""

    when: str  # The condition in words, such as "with --probe". Empty if it always applies.
    applies: Callable[[Draft], object]
    values: Options


@dataclass(frozen=True)
class Recipe:
    """A task's rows of default options, and its check for options that it cannot take."""

    task: str
    rows: Sequence[Defaults] = ()
    # Raises an `InputError` for options that the task cannot take.
    check: Callable[[Options], None] = lambda given: None


def always(draft: Draft) -> bool:
    """Return True. This is the condition of a row of defaults that always applies."""
    return True


def _lacks_groups(draft: Draft) -> bool:
    """Return whether the method needs groups, and neither columns nor severities supply any."""
    has_groups = draft.grouped or draft.data.dark or draft["degrade"] or draft["mix"] == "poisson"
    return needs_data_groups(method_class(draft["method"])) and not has_groups


def _precision(draft: Draft) -> str:
    """Return the device's fastest precision, or float32 for tiny batches or a user's own model."""
    from scotopic.devices.device import fast_precision

    large = (
        min(draft["batch_size"], draft.data.examples) * draft.data.pixels
        >= _MIN_PIXELS_FOR_LOW_PRECISION
    )
    return (
        fast_precision(draft["device"]) if large and not is_import_path(draft["model"]) else FLOAT32
    )


def _compiling_pays(draft: Draft) -> bool:
    """Return whether the run is on CUDA and long enough for `torch.compile` to save time.

    A user's own model is never compiled by default.
    """
    long = draft["epochs"] * draft.steps_per_epoch >= _STEPS_TO_COMPILE
    return bool(long and draft["device"].startswith("cuda") and not is_import_path(draft["model"]))


SHARED = (
    Defaults("with --method auto", lambda draft: draft.auto, {"method": "erm"}),
    Defaults(
        "if the method needs groups and has none, so that the severities can serve as groups",
        lambda draft: _lacks_groups(draft) and draft["corruption"] != NONE,
        {"degrade": True},
    ),
    Defaults("with --method critic", lambda draft: draft["method"] == "critic", {"loss": "mse"}),
    Defaults(
        "with --optimizer adamw or muon",
        lambda draft: draft["optimizer"] in ADAPTIVE,
        {"lr": 1e-3, "weight_decay": 0.01, "momentum": None},
    ),
    Defaults(
        "with --schedule convex", lambda draft: draft["schedule"] == "convex", {"average": True}
    ),
    Defaults(
        "with --schedule convex or nonconvex",
        lambda draft: draft["schedule"] in CLIPPED_SCHEDULES,
        {"tail_index": 2.0, "momentum": 0.0},
    ),
    Defaults(
        "",
        always,
        {
            "precision": Rule(
                "the fastest type that the device supports, or float32 for tiny batches or "
                "your own model",
                _precision,
            ),
            "compile": Rule(
                f"on for runs of at least {_STEPS_TO_COMPILE:,} steps on a CUDA GPU, except "
                "with your own model",
                _compiling_pays,
            ),
        },
    ),
)


def resolve(recipe: Recipe, given: Options, data: TrainingData = UNREAD) -> TrainOptions:
    """Fill in the defaults from `recipe`, check the result, and return the final options.

    `given` holds the user's options, and any that the task has derived from the images.
    """
    from scotopic.devices.device import choose_device

    check_option_conflicts(given)
    recipe.check(given)
    draft = Draft({**given, "task": recipe.task}, data)
    draft["device"] = choose_device(draft["device"])
    for row in (*recipe.rows, *SHARED):
        for name, value in row.values.items() if row.applies(draft) else ():
            if name not in draft and not isinstance(value, Rule):
                draft[name] = value
            elif name not in draft and value.compute:
                draft[name] = value.compute(draft)
    _check_resolved(draft)
    return TrainOptions.from_flat(method_defaults(draft["method"]) | draft)


def _check_resolved(draft: Draft) -> None:
    """Raise an `InputError` for conflicts that appear only once the defaults are filled in."""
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
    for name in DEGRADE_OPTIONS if method_class(draft["method"]).balanced else ():
        if draft[name] and not draft.grouped:
            raise InputError(
                f"--method {draft['method']} draws the severities evenly, whatever --{name} says. "
                f"Give --{name} 0, or groups of your own."
            )


def warn_if_slow(options: TrainOptions) -> None:
    """Log a note if the CPU has no native support for the requested precision."""
    from scotopic.devices.device import fast_precision

    fastest = fast_precision(options.device)
    if options.device == "cpu" and options.precision not in (FLOAT32, fastest):
        message = "This processor has no instructions for %s, so --precision %s may be faster."
        log.info(message, options.precision, fastest)


def defaults_text(name: str, recipes: Sequence[Recipe]) -> str:
    """Return the sentence that describes the default of the option `name` in `--help-all`.

    If several rows set the option, the sentence only says that it is chosen for each run.
    """
    rows = [(f"for --task {recipe.task}", row) for recipe in recipes for row in recipe.rows]
    rows += [("", row) for row in SHARED]
    cases = [(task, row) for task, row in rows if name in row.values]
    fallback = FIELD_DEFAULTS[name]
    if not cases:
        return "" if fallback is None else f"Default: {format_default(fallback)}."
    if len(cases) > 1:
        return f"Default: {VARIES}."
    ((task, row),) = cases
    start = f"Default {task}".strip()
    text = f"{start}: {format_default(row.values[name])} {row.when}".strip()
    always_applies = not task and not row.when
    return (
        f"{text}."
        if fallback is None or always_applies
        else f"{text}; otherwise {format_default(fallback)}."
    )


def format_default(value: object) -> str:
    """Format a default value for the help and the manual, such as "on" for True."""
    if isinstance(value, Rule):
        return value.text
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
