"""The `scotopic study` commands that check the papers' theorems numerically."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any, get_args, get_origin

from rich.console import Console

from scotopic.cli.parsing import Field, optional, required, switch
from scotopic.errors import TrainingError
from scotopic.options.checks import Options, bare_type
from scotopic.reports.terminal import print_rows
from scotopic.reports.theory import check_rows, failed_claims, table_rows, verdict
from scotopic.runs.folder import REPORT
from scotopic.studies.theory.convergence import convergence
from scotopic.studies.theory.gradient_bounds import gradient_bounds
from scotopic.studies.theory.gradient_flow import gradient_flow
from scotopic.studies.theory.heavy_tails import heavy_tails
from scotopic.studies.theory.iterations import iterations
from scotopic.studies.theory.run import Study, run_study


def _fields_of(study: Study) -> dict[str, Field]:
    """Return a study's flags: --out, --overwrite, and one for each parameter of its function."""
    parameters = inspect.signature(study).parameters
    return {
        "out": required(Path, "DIR", "The folder for results.json and report.html."),
        **{name: _flag(parameter) for name, parameter in parameters.items()},
        "overwrite": switch("Replace the study in DIR."),
    }


def _flag(parameter: inspect.Parameter) -> Field:
    """Build an optional flag from a study's parameter, whose annotation holds its help text."""
    kind: Any = bare_type(parameter.annotation)
    defaults, metavar = [parameter.default], "N"
    if get_origin(kind) is tuple:
        kind = tuple[bare_type(get_args(kind)[0]), ...]  # type: ignore[misc]
        defaults, metavar = parameter.default, "N..."
    description = parameter.annotation.__metadata__[-1].description
    return optional(
        kind, metavar, f"{description} Default: {' '.join(f'{value:g}' for value in defaults)}."
    )


def _run(study: Study, values: Options) -> None:
    """Run `study` and print its results. Raise a `TrainingError` if any of its claims fails."""
    with Console(stderr=True).status("Running the study"):
        results = run_study(study, **values)
    for section in results["sections"]:
        header, *rows = check_rows(section)
        print_rows([[section["title"], *header[1:]], *rows])
        for table in section["tables"]:
            print(table["caption"])
            print_rows(table_rows(table))
    print(verdict(results))
    print(f"Report: {values['out'] / REPORT}")
    if failed := failed_claims(results):
        raise TrainingError(f"Some of the study's claims failed their checks. {'. '.join(failed)}.")


COMMANDS = {
    study.__name__.replace("_", "-"): (_fields_of(study), partial(_run, study))
    for study in (convergence, gradient_bounds, iterations, gradient_flow, heavy_tails)
}
