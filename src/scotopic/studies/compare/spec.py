"""Build the specification of a comparison from its flags and its config file."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from scotopic.errors import InputError, abbreviated_list
from scotopic.methods.registry import method_defaults
from scotopic.options.checks import Options, flag, validate_option, validate_options
from scotopic.options.data import DATA_OPTIONS
from scotopic.options.evaluate import EVALUATE_OPTIONS
from scotopic.options.models import check_code_allowed
from scotopic.options.noise import NOISE_OPTIONS, expand_sensor_options
from scotopic.options.train import COMMON_OPTIONS
from scotopic.planning.user_options import options_for
from scotopic.runs.config import read_document
from scotopic.tasks.registry import checked_task

# The options that decide the held-out images and their noise, and so must be the same for every
# arm.
_BENCHMARK = (
    *DATA_OPTIONS,
    *NOISE_OPTIONS,
    "keep_together",
    "data_seed",
    "task",
    "noisy_targets",
    "repeats",
    "unlabelled",
)
MAIN_TEST = "test"

_COMPARISON_OPTIONS = {
    "methods": Annotated[list[str], Field(min_length=1)],
    "seeds": Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], Field(min_length=1)],
    "budget": Annotated[float, Field(gt=0)],
    "search": Annotated[int, Field(ge=1, le=1000)],
}


@dataclass(frozen=True)
class Spec:
    """What a comparison is to run: its arms, seeds, extra test sets, time budget and search."""

    arms: dict[str, Options]  # Each has its `method`.
    seeds: list[int]
    tests: dict[str, Options]  # The options of `evaluate`, and perhaps `data`.
    budget: float | None  # Seconds of training for each run.
    search: int  # Trials for each arm.
    # The options for all arms, and in `own` those of each arm. `arms` is the two merged.
    shared: Options
    own: dict[str, Options]


def spec_of(
    flags: Options, config: Path | None, trusted: Container[object], earlier: Spec | None
) -> Spec:
    """Merge the flags and the config file into a checked spec.

    `flags` override the config's top level, and an arm's own options override both. When resuming,
    the result is laid over the `earlier` spec, whose arms, seeds and test sets stay. `trusted`
    holds the names of the form `package.module:name` that the user allows to be imported.
    """
    before = earlier or Spec({}, [], {}, None, 1, {}, {})
    flags = {k: v for k, v in expand_sensor_options(flags).items() if v is not None}
    stored = read_document(config, tables=("arms", "tests")) if config else {}
    named, tests = (_tables(stored.pop(key, {}), key, config) for key in ("arms", "tests"))
    values = {**before.shared, **stored, **flags}
    settings: Options = {
        name: validate_option(
            name, kind, list(value) if isinstance(value, tuple | range) else value
        )
        for name, kind in _COMPARISON_OPTIONS.items()
        if (value := values.pop(name, None)) is not None
    }
    for single, several in (("method", "methods"), ("seed", "seeds")):
        if single in values:
            raise InputError(f"A comparison takes {flag(several)}, not {flag(single)}.")
    listed = settings.get("methods", [])
    # --methods may pick among the config's arms; the config's own list adds to them.
    names = listed if "methods" in flags else [*listed, *(n for n in named if n not in listed)]
    _check_distinct(names, "arms")
    arms = before.own | {n: {"method": n, **named.get(n, before.own.get(n, {}))} for n in names}
    if not arms:
        raise InputError("There is nothing to compare. Give --methods, or a config with arms.")
    kept = {name: _test(name, test, None) for name, test in before.tests.items()}
    tests = kept | {name: _test(name, test, config) for name, test in tests.items()}
    _check_distinct(list(arms), "arms")
    _check_distinct([MAIN_TEST, *tests], "test sets")
    if len(set(seeds := settings.get("seeds", before.seeds or [0, 1, 2]))) < len(seeds):
        raise InputError(f"--seeds repeats a seed: {abbreviated_list(seeds, 20)}. Give each once.")
    for name, arm in arms.items():
        _check_code({**values, **arm}, "The comparison" if name in before.own else config, trusted)
    values = validate_options(values, options_for(*(arm["method"] for arm in arms.values())))
    merged = {name: _arm(name, arm, values) for name, arm in arms.items()}
    if unused := [name for name in values if not any(name in arm for arm in merged.values())]:
        raise InputError(f"{flag(unused[0])} applies to none of {abbreviated_list(arms)}. Drop it.")
    budget, search = settings.get("budget", before.budget), settings.get("search", before.search)
    if budget and any("epochs" in arm for arm in merged.values()):
        raise InputError("--budget sets each arm's epochs. Give it or --epochs, not both.")
    seeds = list(dict.fromkeys([*before.seeds, *seeds]))
    return Spec(merged, seeds, tests, budget, search, values, arms)


def _check_code(arm: Options, source: object, trusted: Container[object]) -> None:
    """Raise InputError if the arm's method or model would import code that is not in `trusted`.

    `source` says in the message where the name came from.
    """
    for name in (arm.get("method"), arm.get("model")):
        check_code_allowed(name, source, allowed=name in trusted)


def folder_name(name: str) -> str:
    """Turn the name of an arm or a test set into a safe folder name."""
    return re.sub(r"[^\w+=-]+", "-", name).strip("-")[:100]


def _check_distinct(names: Sequence[str], title: str) -> None:
    """Raise `InputError` if `names` would give empty or clashing folder names.

    `title` says in the message what they are the names of, such as "arms".
    """
    folders = [folder_name(name).casefold() for name in names]
    if clashes := [
        n
        for n, folder in zip(names, folders, strict=True)
        if not folder or folders.count(folder) > 1
    ]:
        raise InputError(
            f"The {title} {abbreviated_list(map(repr, clashes))} would get empty or identical "
            "folder names, since case and most punctuation are ignored. Give them distinct names "
            "with letters or digits."
        )


def _tables(value: Any, key: str, config: Path | None) -> dict[str, Options]:
    """Validate the config's tables `[key.NAME]`, and return their options by name."""
    if not isinstance(value, dict) or not all(isinstance(entry, dict) for entry in value.values()):
        raise InputError(f"In {config}, write each of the {key} as a table [{key}.NAME].")
    return {
        name: {option.replace("-", "_"): item for option, item in table.items()}
        for name, table in value.items()
    }


def _arm(name: str, own: Options, shared: Options) -> Options:
    """Validate an arm's `own` options, and merge them with the `shared` ones that it takes."""
    try:
        own = validate_options(own, options_for(own["method"]))
        if fixed := [option for option in own if option in (*_BENCHMARK, "seed")]:
            raise InputError(
                f"{fixed[0]} must be the same for every arm. Set it at the top level; "
                "to score under other noise, add a table [tests.NAME]."
            )
        taken = (*COMMON_OPTIONS, *method_defaults(own["method"]))
        options = {"data_seed": 0} | {k: v for k, v in shared.items() if k in taken} | own
        checked_task(options)
    except InputError as error:
        raise InputError(f"In the arm {name}: {error}") from None
    return options


def _test(name: str, given: Options, config: Path | None) -> Options:
    """Validate a test set's options, and resolve its data path against the `config` file."""
    try:
        options = validate_options(given, EVALUATE_OPTIONS | {"data": str})
    except InputError as error:
        raise InputError(f"In the test set {name}: {error}") from None
    # The name of a built-in data set, such as mnist, stays as it is.
    if "data" in options and config:
        beside = config.parent / Path(options["data"]).expanduser()
        options["data"] = str(beside.resolve()) if beside.exists() else options["data"]
    return options
