"""`report.html`: one file that needs no network. Only the review's page runs a script."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from matplotlib import style

from scotopic.reports import figures, headline, metrics, standings, words
from scotopic.runs.files import write_atomically
from scotopic.runs.folder import REPORT, SAMPLES, Run


def write_report(folder: Path, template: str, **content: Any) -> None:
    """The report of a run or of an evaluation. `content` is what the task's page needs besides."""
    run = Run(folder)
    results, samples = run.results, picture_at(folder / SAMPLES)
    history = run.history if "selected_epoch" in results else []
    write_page(folder, template, results=results, history=history, samples=samples, **content)


def picture_at(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def write_page(folder: Path, template: str, **content: Any) -> None:
    write_atomically(folder / REPORT, render(template, **content))


def render(template: str, **content: Any) -> str:
    with style.context("default"):  # The caller's settings may ask for LaTeX, or for other fonts.
        return _environment().get_template(template).render(content)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=ChoiceLoader(
            [PackageLoader("scotopic.reports"), PackageLoader("scotopic", "tasks")]
        ),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        words=words, figures=figures, metrics=metrics, headline=headline, standings=standings
    )
    return environment
