"""Run the study of a theorem, and write its results and report to a folder.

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
from scotopic.options.checks import validate_options
from scotopic.reports.theory import write_theory_report
from scotopic.reports.theory_results import TheoryResults
from scotopic.runs.files import FORMAT, write_json
from scotopic.runs.folder import REPORT, RESULTS
from scotopic.runs.output import Output
from scotopic.studies.theory.findings import Section

Study = Callable[..., list[Section]]

Seed = Annotated[int, Field(ge=0, description="The random seed for the problems and the noise.")]
Problems = Annotated[
    int, Field(ge=32, le=10_000, description="The number of random problems in each case.")
]
Repeats = Annotated[
    int, Field(ge=8, le=10_000, description="The number of independent runs of each case.")
]


def run_study(study: Study, out: Path, *, overwrite: bool = False, **given: Any) -> TheoryResults:
    """Run `study` with the `given` options, and write its results and its report to `out`.

    An earlier study in `out` stays whole until the new one has finished.
    """
    parameters = inspect.signature(study).parameters
    options = {name: parameter.default for name, parameter in parameters.items()}
    annotations = {name: parameter.annotation for name, parameter in parameters.items()}
    options |= validate_options(given, annotations)
    with Output(out, overwrite=overwrite) as output:
        _check_replaceable(output.path / RESULTS)
        if not os.access(next(filter(Path.exists, (output.path, *output.path.parents))), os.W_OK):
            # This raises the permission error now, instead of after the long study.
            output.create()
        results: TheoryResults = _to_json_value(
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
    """Raise InputError if `path` exists and is not the results file of a theorem's study."""
    try:
        ours = not path.exists() or {"study", "sections"} <= set(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        ours = False
    if not ours:
        raise InputError(
            f"{path} is not from the study of a theorem, so it is kept. Choose another --out."
        )


def _to_json_value(value: Any) -> Any:
    """Convert `value` for JSON, recursively: tuples become lists, and infinities become None."""
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return None if isinstance(value, float) and math.isinf(value) else value
