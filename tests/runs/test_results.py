"""The types of the results describe the files that are really written."""

from collections.abc import Sequence
from types import UnionType
from typing import Literal, TypeVar, Union, get_args, get_origin, get_type_hints, is_typeddict

import scotopic
from scotopic.options.checks import Options
from scotopic.runs.results import Epoch, Estimate, Results


def mismatches(value, kind, where=""):
    """List the places at which the JSON `value` does not fit the type `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind == Options or isinstance(kind, TypeVar):
        return []
    if origin in (Union, UnionType):
        return min((mismatches(value, choice, where) for choice in arguments), key=len)
    if is_typeddict(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        problems = [f"{where}.{key} is missing" for key in kind.__required_keys__ - value.keys()]
        problems += [f"{where}.{key} is not declared" for key in value.keys() - hints.keys()]
        parts = [(key, value[key], hints[key]) for key in value.keys() & hints.keys()]
    elif origin is dict and isinstance(value, dict):
        problems, parts = [], [(key, part, arguments[1]) for key, part in value.items()]
    elif origin in (list, Sequence):
        if not isinstance(value, list):
            return [f"{where} is not a list"]
        problems, parts = [], [(index, part, arguments[0]) for index, part in enumerate(value)]
    else:
        types = (int, float) if kind is float else (kind,)
        fits = value in arguments if origin is Literal else type(value) in types
        return [] if fits else [f"{where} is {value!r}"]
    for key, part, part_kind in parts:
        problems += mismatches(part, part_kind, f"{where}.{key}")
    return problems


def test_a_mismatch_is_found():
    assert mismatches({"value": "1", "low": 0.5, "top": 1}, Estimate) == [
        ".high is missing",
        ".top is not declared",
        ".value is '1'",
    ]


def test_a_classifiers_results_and_history_fit_their_types(calibrated, tmp_path):
    photos = calibrated.folder.with_name("photos")
    evaluation = scotopic.evaluate(calibrated, photos, tmp_path, report_by="label")
    assert mismatches([calibrated.results, evaluation], list[Results]) == []
    assert mismatches(calibrated.history, list[Epoch]) == []


def test_a_restorers_results_and_history_fit_their_types(restorer):
    assert mismatches(restorer.results, Results) == []
    assert mismatches(restorer.history, list[Epoch]) == []
