"""Render the HTML reports. Each is one self-contained file, and only the review runs a script."""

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
    """Write `report.html` for the run or the evaluation in `folder`.

    `content` holds any further variables that the task's `template` needs.
    """
    run = Run(folder)
    results, samples = run.results, picture_at(folder / SAMPLES)
    history = run.history if "selected_epoch" in results else []
    write_page(folder, template, results=results, history=history, samples=samples, **content)


def picture_at(path: Path) -> str:
    """Read an image file, and return its bytes in base64 for embedding in a page."""
    return base64.b64encode(path.read_bytes()).decode()


def write_page(folder: Path, template: str, **content: Any) -> None:
    """Render `template` with the variables `content`, and write it as `report.html` in `folder`."""
    write_atomically(folder / REPORT, render(template, **content))


def render(template: str, **content: Any) -> str:
    """Render the Jinja `template` with the variables `content`, and return the HTML."""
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
