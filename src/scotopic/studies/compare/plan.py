"""Validate and time every arm of a comparison before any trains, and store that in `plan.json`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from scotopic.data.datasets.layouts import Data
from scotopic.errors import InputError, abbreviated_list
from scotopic.methods.registry import AUTO, method_class, needs_data_groups
from scotopic.methods.staged import Staged
from scotopic.options.checks import Options, flag, validate_options
from scotopic.options.noise import NOISE_OPTIONS, is_benchmark
from scotopic.options.noise_conflicts import check_noise, superseded_by
from scotopic.options.train import CHANGEABLE_ON_RESUME, TrainOptions
from scotopic.planning.noise import check_shape
from scotopic.planning.plan import Plan
from scotopic.planning.user_options import options_for
from scotopic.runs.files import FORMAT, read_json, write_json
from scotopic.runs.legacy.migrations import migrated_options
from scotopic.runs.legacy.reading import reading_as
from scotopic.runs.origin import Origin, check_same_models, model_hashes
from scotopic.runs.splits import NO_RECORD
from scotopic.studies.compare.search import trials_of
from scotopic.studies.compare.spec import Spec
from scotopic.tasks.registry import check_task_options, task_named
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.timing import TimingTrial, run_timing_trials

PLAN = "plan.json"

_SECONDS_TO_ESTIMATE, _SECONDS_TO_BUDGET = 0.3, 3.0


@dataclass(frozen=True)
class Arm:
    """One method in a comparison, with its options, its search trials and its measured speed."""

    given: Options  # The options that the user gave.
    resolved: Options  # All options, with the defaults filled in.
    # The options that each search trial changes. They are stored, since a method's search ranges
    # may change before the comparison is resumed.
    trials: list[Options]
    epoch_seconds: float = 0
    validation_seconds: float = 0
    features_seconds: float = 0  # Spent once, before the first step.
    problem: str = ""  # Why its steps could not be timed.
    models: dict[str, str] = field(default_factory=dict)  # Hashes of --teacher and --weights.

    def options(self, given: Options) -> Options:
        """Return the options that this arm's runs train with.

        Those that may change on resuming, such as the device, are taken from `given`.
        """
        kept = {name: value for name, value in self.resolved.items() if name != "device"}
        kept |= {name: given[name] for name in CHANGEABLE_ON_RESUME if name in given}
        return validate_options(
            kept, options_for(kept["method"])
        )  # JSON has made its tuples lists.

    @property
    def staged(self) -> bool:
        """Return whether the method trains a first-stage model before the main one."""
        return issubclass(method_class(self.resolved["method"]), Staged)

    def epochs(self, trial: Options, budget: float | None) -> int:
        """Return the number of epochs to train, which follows from the `budget` if there is one.

        `budget` is in seconds, and also has to cover a two-stage method's first stage, whose length
        the options `trial` may change. It is ignored for a run that only fits a linear probe, and
        for an arm that could not be timed.
        """
        if budget is None or self.problem or TrainOptions.from_flat(self.resolved).is_probe_alone:
            return int(self.resolved["epochs"])
        epochs = round((budget - self.features_seconds) / self.epoch_seconds)
        return max(1, epochs - self._first_epochs(trial))

    def seconds(self, trial: Options, budget: float | None) -> float:
        """Estimate the time of one run with the options `trial`, including validation."""
        epochs, per_epoch = self.epochs(trial, budget), self.epoch_seconds
        once = self.features_seconds + self._first_epochs(trial) * per_epoch
        return once + epochs * (per_epoch + self.validation_seconds)

    def _first_epochs(self, trial: Options) -> int:
        """Return the epochs of the first stage under the options `trial`, or 0 if there is none."""
        return int({**self.resolved, **trial}["first_epochs"]) if self.staged else 0


@dataclass(frozen=True)
class Comparison:
    """The plan of a comparison: its spec, its resolved arms and the fingerprints of its data."""

    spec: Spec
    arms: dict[str, Arm]
    fingerprints: dict[str, str]
    test_fingerprints: dict[str, dict[str, str]]
    data: dict[str, Any]
    notes: list[str]
    origin: Origin = field(default_factory=Origin)
    first_format: int = FORMAT  # The file format in which the comparison began.
    test_formats: dict[str, int] = field(default_factory=dict)  # The same, for each test set.


def write_plan(folder: Path, plan: Comparison) -> None:
    """Write `plan` to `plan.json` in `folder`, with its location so that it can be moved later."""
    write_json(folder / PLAN, {"format": FORMAT, **asdict(replace(plan, origin=Origin.of(folder)))})


def read_plan(folder: Path) -> Comparison:
    """Read the plan of the comparison in `folder`, updating older formats and moved paths."""
    try:
        document = read_json(folder / PLAN)
        plan = TypeAdapter(Comparison).validate_python(document)
    except (OSError, AttributeError, json.JSONDecodeError, ValidationError):
        raise InputError(
            f"{folder} has no readable {PLAN}, so there is no comparison to resume. "
            "Choose another --out."
        ) from None
    arms = {
        name: replace(arm, resolved=migrated_options(arm.resolved, document["format"], plan.notes))
        for name, arm in plan.arms.items()
    }
    first_format = min(plan.first_format, document["format"])
    test_formats = dict.fromkeys(plan.spec.tests, document["format"]) | plan.test_formats
    plan = replace(plan, arms=arms, first_format=first_format, test_formats=test_formats)
    return _with_paths_found(plan, folder)


def _with_paths_found(plan: Comparison, folder: Path) -> Comparison:
    """Return `plan` with its paths updated, if the project has moved since it was written."""

    def relocate(options: Options) -> Options:
        return plan.origin.with_paths_found(options, folder)

    def relocate_each(tables: Mapping[str, Options]) -> dict[str, Options]:
        return {name: relocate(options) for name, options in tables.items()}

    spec = replace(
        plan.spec,
        arms=relocate_each(plan.spec.arms),
        tests=relocate_each(plan.spec.tests),
        shared=relocate(plan.spec.shared),
        own=relocate_each(plan.spec.own),
    )
    arms = {
        name: replace(arm, given=relocate(arm.given), resolved=relocate(arm.resolved))
        for name, arm in plan.arms.items()
    }
    return replace(plan, spec=spec, arms=arms)


def planned(data: Data, spec: Spec, earlier: Comparison | None) -> Comparison:
    """Plan a comparison: resolve and validate each arm's options on `data`, and time its steps.

    When resuming, `earlier` is the stored plan. Its arms keep the defaults that they had then, and
    InputError is raised if their options, the data or a test set have changed.
    """
    if earlier:
        _check_continues(spec, earlier.spec)
    arms, notes = dict(earlier.arms) if earlier else {}, []
    first_format = earlier.first_format if earlier else FORMAT
    test_formats = dict.fromkeys(spec.tests, FORMAT) | (earlier.test_formats if earlier else {})
    untimed: dict[str, Plan[Any, Any]] = {}
    for name, given in sorted(spec.arms.items(), key=lambda arm: _precedence(arm[1])):
        with _naming_the_arm(name), reading_as(first_format):
            options = (
                arms[name].options(given) if name in arms else {**_shared_defaults(arms), **given}
            )
            check_same_models(arms[name].models if name in arms else {}, options, "the comparison")
            prepared = task_named(options.get("task")).plan(
                data, options, True, Cluster(), NO_RECORD
            )
        if name not in arms or arms[name].problem:
            untimed[name] = prepared
        if earlier and name not in arms and prepared.fingerprints != earlier.fingerprints:
            _check_same_groups(name, prepared.options.groups, earlier)
        if earlier and prepared.fingerprints != earlier.fingerprints:
            raise InputError(
                "The data differs from that of the comparison being resumed. Give the same data, "
                "or start a new comparison with another --out."
            )
        if name in arms and prepared.options.precision != arms[name].resolved.get("precision"):
            notes.append(
                f"The precision of {name} changed on resuming, so its times may not compare."
            )
        resolved = prepared.options.flat()
        trials = trials_of(given, resolved, spec.search)
        arms.setdefault(name, Arm(given, resolved, trials, models=model_hashes(resolved)))
        notes += prepared.notes
    test_fingerprints = {}
    for name, test in spec.tests.items():
        with reading_as(test_formats[name]):
            test_fingerprints[name] = _checked_test(name, test, prepared)
    for name, before in (earlier.test_fingerprints if earlier else {}).items():
        if test_fingerprints[name] != before:
            raise InputError(
                f"The test set {name} has changed since the comparison began. Restore it, or start "
                "a new comparison with another --out."
            )
    compiled, timings = _compiled(spec, arms, earlier), {}
    for name, plan in untimed.items():
        if "compile" not in spec.arms[name]:
            arms[name] = replace(arms[name], resolved={**arms[name].resolved, "compile": compiled})
            plan = replace(plan, options=replace(plan.options, compile=compiled))
        with _naming_the_arm(name):
            timings[name] = TimingTrial(plan.options, plan.workload())
    run_timing_trials(
        list(timings.values()), _SECONDS_TO_BUDGET if spec.budget else _SECONDS_TO_ESTIMATE
    )
    for name, timing in timings.items():
        epoch, validation = (
            (0, 0)
            if timing.problem
            else (timing.epoch_seconds(), timing.scoring_seconds() * prepared.val.passes)
        )
        arms[name] = replace(
            arms[name],
            epoch_seconds=epoch,
            validation_seconds=validation,
            features_seconds=timing.features_seconds,
            problem=timing.problem,
        )
    arms, notes = {name: arms[name] for name in spec.arms}, list(dict.fromkeys(notes))
    chosen = {arm.resolved["model"] for arm in arms.values() if "model" not in arm.given}
    if len(chosen) > 1:
        notes.append(
            f"The arms have different networks ({abbreviated_list(sorted(chosen))}), since auto "
            "chooses its own. To compare the methods alone, give --model."
        )
    data_facts = prepared.fingerprints, test_fingerprints, dict(prepared.description)
    return Comparison(
        spec, arms, *data_facts, notes, first_format=first_format, test_formats=test_formats
    )


def _check_same_groups(name: str, groups: Sequence[str] | None, earlier: Comparison) -> None:
    """Raise `InputError` if a new arm needs `groups` and the `earlier` arms had none."""
    if groups and not any(arm.resolved.get("group") for arm in earlier.arms.values()):
        raise InputError(
            f"The arm {name} needs the groups {','.join(groups)}, and the earlier arms were scored "
            "without groups. Start anew in another folder, with all the arms."
        )


@contextmanager
def _naming_the_arm(name: str) -> Iterator[None]:
    """Prefix any `InputError` that is raised inside with the arm's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In the arm {name}: {error}") from None


def _compiled(spec: Spec, arms: Mapping[str, Arm], earlier: Comparison | None) -> bool:
    """Decide whether to use `torch.compile` for all arms that do not set it.

    They share one setting, since their times are compared. An arm's own default follows from its
    default number of epochs, so it does not apply under a budget.
    """
    unset = [name for name, given in spec.arms.items() if "compile" not in given]
    begun = [name for name in unset if earlier and name in earlier.arms]
    if spec.budget and not begun:
        return False
    return all(arms[name].resolved["compile"] for name in begun or unset)


def _precedence(arm: Options) -> tuple[bool, bool, bool]:
    """Return a sort key for the order in which arms are planned, from an arm's options.

    The first arm fixes the defaults that all share. An arm that may choose the groups comes first,
    then one on the paper's benchmark, and then `auto`, which tests whether `night` suits the data.
    """
    method = arm.get("method", AUTO)
    chooses = "group" in task_named(arm.get("task")).chosen_once and method != AUTO
    chooses = chooses and needs_data_groups(method_class(method))
    return not chooses, not is_benchmark(arm), arm.get("method") != AUTO


def _shared_defaults(arms: Mapping[str, Arm]) -> Options:
    """Return the first arm's values of the options that all arms must share, or {} if none exists.

    These options decide the held-out images and their noise.
    """
    first = next((arm.resolved for arm in arms.values()), {})
    names = task_named(first["task"]).chosen_once if first else ()
    return validate_options({name: first[name] for name in names if name in first}, options_for())


def _checked_test(name: str, test: Options, prepared: Plan[Any, Any]) -> dict[str, str]:
    """Validate the options of an extra test set, and return the fingerprints of any data it has.

    `test` holds the options of the test set `name`, and `prepared` is the plan of one arm's run.
    """
    try:
        stored = {k: v for k, v in prepared.options.flat().items() if k not in superseded_by(test)}
        check_noise({k: v for k, v in {**stored, **test}.items() if k in NOISE_OPTIONS})
        check_shape({"ladder": "cifar", **stored, **test}, prepared.description["shape"])
        check_task_options(task_named(prepared.options.task), test)
        return prepared.check_test(test)
    except InputError as error:
        raise InputError(f"In the test set {name}: {error}") from None


def _check_continues(spec: Spec, earlier: Spec) -> None:
    """Raise `InputError` unless `spec` can resume the `earlier` comparison.

    Arms, seeds and test sets may be added, but the options of existing ones must not change.
    """
    pairs: list[tuple[Any, ...]] = [
        (
            "",
            *({"budget": version.budget, "search": version.search} for version in (earlier, spec)),
        ),
        *((f" in {name}", arm, spec.arms[name]) for name, arm in earlier.arms.items()),
        *((f" in {name}", test, spec.tests[name]) for name, test in earlier.tests.items()),
    ]
    for where, before, after in pairs:
        for name in sorted({*before, *after} - CHANGEABLE_ON_RESUME):
            was, now = (json.dumps(options.get(name)) for options in (before, after))
            if was != now:
                was, now = (text.replace("null", "not set") for text in (was, now))
                raise InputError(
                    f"Cannot resume with other options: {flag(name)}{where} was {was}, and is now "
                    f"{now}. Leave that out, or start anew in another folder."
                )
