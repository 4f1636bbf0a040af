"""The `scotopic inspect` command, which summarises a data set and lists its problems."""

import json
from collections.abc import Sequence
from pathlib import Path

from scotopic.api.inspect import inspect
from scotopic.cli.parsing import DATA_HELP, option, optional, parse, positional, switch
from scotopic.errors import abbreviated_list
from scotopic.options.data import DATA_OPTIONS
from scotopic.pipeline.inspect_results import DataProblem, Inspection
from scotopic.reports.terminal import print_counts
from scotopic.tasks.registry import outline_named

FIELDS = {
    "data": positional(Path, "DATA", DATA_HELP),
    "json": switch("Print everything as JSON."),
    **{name: option(name) for name in DATA_OPTIONS if name != "skip_unreadable"},
    "pairs": optional(
        Path,
        "DIR",
        "A folder with a second exposure of each image, under the same file name. The noise "
        "is then estimated from the pairs.",
    ),
    "figure": optional(
        Path,
        "FILE",
        "Plot the noise estimate (variance against brightness) in this .svg, .png or .pdf file.",
    ),
    "overwrite": switch("Replace the --figure file if it exists."),
    "encoding": optional(
        str,
        "NAME",
        "Whether pixel values are gamma-encoded (srgb) or proportional to the light (linear). "
        "Default: whichever fits the noise better.",
    ),
    "black_level": optional(
        float, None, "The pixel value in complete darkness, as a fraction of white."
    ),
}

_MAX_PROBLEMS_PER_KIND = 20


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic inspect`, and print the data's summary and problems, as text or as JSON."""
    values = parse("inspect", FIELDS, arguments)
    as_json = values.pop("json")
    inspection = inspect(**values)
    if as_json:
        print(json.dumps(inspection, indent=2))
        return
    outline_named(inspection["task"]).print_contents(inspection)
    if groups := inspection["groups"]:
        names = dict.fromkeys(name for counts in groups.values() for name in counts)
        print_counts("group", groups, list(names))
    for title, text in _facts(inspection).items():
        print(f"{title:<12}{text}")
    for note in inspection["notes"]:
        print(note)
    if values["figure"]:
        drawn = "noise" in inspection and inspection["noise"]["gain"]
        print(f"Figure: {values['figure'] if drawn else 'none, as there is no estimate'}")
    _print_problems(inspection["problems"])


def _facts(inspection: Inspection) -> dict[str, str]:
    """Return the lines that summarise an inspection, keyed by their titles."""
    facts: dict[str, str] = {}
    if "training" in inspection:
        for key in ("sizes", "channels", "depths"):
            facts[key] = abbreviated_list(
                f"{name} ({count:,})" for name, count in inspection[key].items()
            )
    if "brightness" in inspection:
        light, training = inspection["brightness"], inspection["training"]
        facts["white level"] = f"{inspection['white_level']:g}"
        facts["brightness"] = (
            f"median {light['median']:.1%} of white; nine in ten from {light['p5']:.1%} to "
            f"{light['p95']:.1%}; darkest {light['min']:.1%}"
        )
        facts["train uses"] = f"--image-size {training['image_size']}"
    if "noise" in inspection:
        facts["noise"] = inspection["noise"]["summary"]
    if inspection.get("columns"):
        facts["columns"] = "; ".join(
            f"{k}: {abbreviated_list(v)}" for k, v in inspection["columns"].items()
        )
    return facts


def _print_problems(problems: Sequence[DataProblem]) -> None:
    """Print the problems with their remedies, grouped by kind, and shorten long lists."""
    noun = "problems" if len(problems) > 1 else "problem"
    print(f"\n{len(problems):,} {noun}:" if problems else "\nNo problems.")
    for kind in dict.fromkeys(problem["kind"] for problem in problems):
        same_kind = [problem for problem in problems if problem["kind"] == kind]
        for problem in same_kind[:_MAX_PROBLEMS_PER_KIND]:
            print(f"- {problem['message']} {problem['remedy']}")
        if len(same_kind) > _MAX_PROBLEMS_PER_KIND:
            hidden = len(same_kind) - _MAX_PROBLEMS_PER_KIND
            print(f"- And {hidden:,} more such problems. --json lists them all.")
