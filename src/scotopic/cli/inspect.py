"""`scotopic inspect`."""

import json
from collections.abc import Sequence
from pathlib import Path

from scotopic.api.inspect import inspect
from scotopic.cli.parsing import DATA_HELP, option, optional, parse, positional, switch
from scotopic.errors import some
from scotopic.options.data import DATA_OPTIONS
from scotopic.pipeline.inspect_results import DataProblem, Inspection
from scotopic.reports.terminal import print_counts
from scotopic.tasks.registry import outline_named

FIELDS = {
    "data": positional(Path, "DATA", DATA_HELP),
    "json": switch("Print everything as JSON."),
    **{name: option(name) for name in DATA_OPTIONS if name != "skip_unreadable"},
    "pairs": optional(Path, "DIR", "Second exposures under the same names, for the noise's fit."),
    "figure": optional(Path, "FILE", "Draw the noise's fitted line: an .svg, .png or .pdf file."),
    "overwrite": switch("Replace the figure."),
    "encoding": optional(str, "NAME", "srgb or linear. Default: whichever fits the noise better."),
    "black_level": optional(float, None, "The value of no light, as a share of white."),
}

_MOST_OF_A_KIND = 20


def run(arguments: Sequence[str]) -> None:
    values = parse("inspect", FIELDS, arguments)
    as_json = values.pop("json")
    found = inspect(**values)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    outline_named(found["task"]).print_contents(found)
    if groups := found["groups"]:
        names = dict.fromkeys(name for counts in groups.values() for name in counts)
        print_counts("group", groups, list(names))
    for title, text in _facts(found).items():
        print(f"{title:<12}{text}")
    for note in found["notes"]:
        print(note)
    if values["figure"]:
        drawn = "noise" in found and found["noise"]["gain"]
        print(f"Figure: {values['figure'] if drawn else 'none, as there is no estimate'}")
    _print_problems(found["problems"])


def _facts(found: Inspection) -> dict[str, str]:
    facts: dict[str, str] = {}
    if "training" in found:
        for key in ("sizes", "channels", "depths"):
            facts[key] = some(f"{name} ({count:,})" for name, count in found[key].items())
    if "brightness" in found:
        light, training = found["brightness"], found["training"]
        facts["white level"] = f"{found['white_level']:g}"
        facts["brightness"] = (
            f"median {light['median']:.1%} of white; nine in ten from {light['p5']:.1%} to "
            f"{light['p95']:.1%}; darkest {light['min']:.1%}"
        )
        facts["train uses"] = f"--image-size {training['image_size']}"
    if "noise" in found:
        facts["noise"] = found["noise"]["summary"]
    if found.get("columns"):
        facts["columns"] = "; ".join(f"{k}: {some(v)}" for k, v in found["columns"].items())
    return facts


def _print_problems(problems: Sequence[DataProblem]) -> None:
    print(
        f"\n{len(problems):,} problem{'s' * (len(problems) > 1)}:" if problems else "\nNo problems."
    )
    for kind in dict.fromkeys(problem["kind"] for problem in problems):
        alike = [problem for problem in problems if problem["kind"] == kind]
        for problem in alike[:_MOST_OF_A_KIND]:
            print(f"- {problem['message']} {problem['remedy']}")
        if len(alike) > _MOST_OF_A_KIND:
            print(f"- And {len(alike) - _MOST_OF_A_KIND:,} more such: --json lists them all.")
