"""Check every arm on the data and time it, before any trains. `plan.json` keeps the outcome."""

import json
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from scotopic.api.preparation import Prepared, prepare
from scotopic.api.suites import check_noise
from scotopic.data.layouts import Data
from scotopic.data.reading import Reading
from scotopic.data.sources import Source
from scotopic.errors import InputError
from scotopic.methods.staged import Staged
from scotopic.methods.table import method_class
from scotopic.options.checks import flag
from scotopic.options.data import data_options
from scotopic.options.train import FREE_ON_RESUME
from scotopic.runs.files import FORMAT, read_json, write_json
from scotopic.studies.compare.spec import BENCHMARK, Options, Spec, check_code
from scotopic.training.rehearsal import Rehearsal, rehearse

PLAN = "plan.json"

_SECONDS_TO_ESTIMATE, _SECONDS_TO_BUDGET = 0.3, 3.0


@dataclass(frozen=True)
class Arm:
    given: Options
    resolved: Options
    epoch_seconds: float | None  # None if its steps fail, as its runs then will.
    validation_seconds: float

    @property
    def staged(self) -> bool:
        return issubclass(method_class(self.resolved["method"]), Staged)

    def epochs(self, trial: Mapping[str, Any], budget: float | None) -> int:
        """The budget pays for a first stage too."""
        if budget is None or self.epoch_seconds is None:
            return int(self.resolved["epochs"])
        return max(1, round(budget / self.epoch_seconds) - self._first_epochs(trial))

    def seconds(self, trial: Mapping[str, Any], budget: float | None) -> float:
        epochs, each = self.epochs(trial, budget), self.epoch_seconds or 0
        return epochs * (each + self.validation_seconds) + self._first_epochs(trial) * each

    def _first_epochs(self, trial: Mapping[str, Any]) -> int:
        return int({**self.resolved, **trial}["first_epochs"]) if self.staged else 0


@dataclass(frozen=True)
class Plan:
    """It has every arm and test set that the folder has held, and `spec` those wanted last."""

    spec: Spec
    arms: dict[str, Arm]
    tests: dict[str, Options]
    search_seed: int
    fingerprints: dict[str, str]
    data: dict[str, Any]
    notes: list[str]


def write_plan(folder: Path, plan: Plan) -> None:
    write_json(folder / PLAN, {"format": FORMAT, **asdict(plan)})


def read_plan(folder: Path) -> Plan:
    try:
        return TypeAdapter(Plan).validate_python(read_json(folder / PLAN))
    except (OSError, AttributeError, json.JSONDecodeError, ValidationError):
        raise InputError(
            f"{folder} holds no whole {PLAN}, so it is no comparison to resume. "
            "Choose another --out."
        ) from None


def stored_spec(plan: Plan, seeds: list[int] | None, trusted: Container[object]) -> Spec:
    for arm in plan.spec.arms.values():
        check_code(arm, PLAN, trusted)
    return replace(plan.spec, seeds=seeds or plan.spec.seeds)


def planned(data: Data, spec: Spec, earlier: Plan | None) -> Plan:
    if earlier:
        _check_continues(spec, earlier)
    for name, test in spec.tests.items():
        _check_test(name, test)
    arms = dict(earlier.arms) if earlier else {}
    rehearsals: dict[str, Rehearsal] = {}
    scored, notes = {}, []
    for name, given in spec.arms.items():
        try:
            prepared = prepare(data, given, progress=True)
            if earlier and prepared.fingerprints != earlier.fingerprints:
                raise InputError(
                    "The data differs from the comparison's. Give that, or start anew."
                )
            if name not in arms and (rehearsal := _rehearsal(prepared)):
                rehearsals[name] = rehearsal
        except InputError as error:
            raise InputError(f"In the arm {name}: {error}") from None
        arms.setdefault(name, Arm(given, prepared.options.flat(), None, 0))
        exam = prepared.val
        scored[name] = len(exam.split) * (
            len(exam.suite.groups) if exam.suite and not exam.by else 1
        )
        notes += prepared.notes
    rehearse(list(rehearsals.values()), _SECONDS_TO_BUDGET if spec.budget else _SECONDS_TO_ESTIMATE)
    for name, one in rehearsals.items():
        validation = one.scoring_seconds() * scored[name]
        arms[name] = replace(
            arms[name], epoch_seconds=one.epoch_seconds(), validation_seconds=validation
        )
    return Plan(
        spec,
        arms,
        (earlier.tests if earlier else {}) | spec.tests,
        earlier.search_seed if earlier else spec.seeds[0],
        prepared.fingerprints,
        prepared.description,
        list(dict.fromkeys(notes)),
    )


def _rehearsal(prepared: Prepared) -> Rehearsal | None:
    try:
        return Rehearsal(prepared.options, prepared.train, prepared.classes)
    except InputError:
        raise
    except Exception:  # A user's method may raise anything. Its runs will report it.
        return None


def _check_test(name: str, test: Options) -> None:
    try:
        if "corruption" in test:
            check_noise(test)
        if "data" in test:
            Source.of(test["data"], Reading(data_options(test)))
    except InputError as error:
        raise InputError(f"In the test set {name}: {error}") from None


def _check_continues(spec: Spec, earlier: Plan) -> None:
    """More arms, seeds and test sets may join. Nothing that has run may change its meaning."""
    first, other = (next(iter(one.arms.values())) for one in (earlier.spec, spec))
    pairs: list[tuple[Any, ...]] = [
        ("", *({"budget": one.budget, "search": one.search} for one in (earlier.spec, spec))),
        ("", *({k: v for k, v in arm.items() if k in BENCHMARK} for arm in (first, other))),
        *(
            (f" in {n}", earlier.arms[n].given, spec.arms[n])
            for n in spec.arms
            if n in earlier.arms
        ),
        *((f" in {n}", earlier.tests[n], spec.tests[n]) for n in spec.tests if n in earlier.tests),
    ]
    for where, before, after in pairs:
        for name in sorted({*before, *after} - FREE_ON_RESUME):
            was, now = (json.dumps(one.get(name)) for one in (before, after))
            if was != now:
                was, now = (one.replace("null", "not set") for one in (was, now))
                raise InputError(
                    f"Cannot resume with other options: {flag(name)}{where} was {was}, and is now "
                    f"{now}. Give --resume alone to keep them, or start anew in another folder."
                )
