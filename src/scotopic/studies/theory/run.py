"""Run a theorem's study into a folder.

A study is a function. Its annotated parameters are its options, and its docstring is its title.
"""

import inspect
import json
import math
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from scotopic.errors import InputError
from scotopic.options.checks import all_checked
from scotopic.reports.theory import write_theory_report
from scotopic.reports.theory_results import TheoryResults
from scotopic.runs.files import FORMAT, write_json
from scotopic.runs.folder import REPORT, RESULTS
from scotopic.runs.output import Output
from scotopic.studies.theory.findings import Section

Study = Callable[..., list[Section]]

Seed = Annotated[int, Field(ge=0, description="Fixes the problems and the noise.")]
Problems = Annotated[int, Field(ge=32, le=10_000, description="Random problems in each case.")]
Repeats = Annotated[int, Field(ge=8, le=10_000, description="Independent runs of each case.")]


def run_study(study: Study, out: Path, *, overwrite: bool = False, **given: Any) -> TheoryResults:
    """Run `study` with the `given` options, and write its results and its report to `out`.

    An earlier study in `out` stays whole until the new one has finished.
    """
    parameters = inspect.signature(study).parameters
    options = {name: parameter.default for name, parameter in parameters.items()}
    annotations = {name: parameter.annotation for name, parameter in parameters.items()}
    options |= all_checked(given, annotations)
    with Output(out, overwrite=overwrite) as output:
        _check_replaceable(output.path / RESULTS)
        if not os.access(next(filter(Path.exists, (output.path, *output.path.parents))), os.W_OK):
            output.create()  # It says why it cannot, now and not after the wait.
        results: TheoryResults = _plain(
            {
                "format": FORMAT,
                "study": study.__name__.replace("_", "-"),
                "title": (study.__doc__ or "").rstrip("."),
                "options": options,
                "sections": [asdict(section) for section in study(**options)],
            }
        )
        output.create(replacing=(RESULTS, REPORT))
        write_json(output.path / RESULTS, results)
        write_theory_report(output.path)
    return results


def _check_replaceable(path: Path) -> None:
    try:
        ours = not path.exists() or {"study", "sections"} <= set(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        ours = False
    if not ours:
        raise InputError(
            f"{path} is not from the study of a theorem, so it is kept. Choose another --out."
        )


def _plain(value: Any) -> Any:
    """As JSON holds it: an infinite end is null."""
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    return None if isinstance(value, float) and math.isinf(value) else value
