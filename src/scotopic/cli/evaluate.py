"""The `scotopic evaluate` command, which scores a model and writes a report."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import (
    ALLOW_CODE,
    everyday_options,
    flag_from_annotation,
    option,
    parse,
    positional,
    required,
    switch,
)
from scotopic.options.evaluate import EVALUATE_OPTIONS, FOREIGN_OPTIONS, THRESHOLD_OPTIONS
from scotopic.runs.folder import REPORT
from scotopic.status import Heartbeat, phase
from scotopic.tasks.registry import task_of

FIELDS = {
    "model": positional(
        str,
        "MODEL",
        "A run folder or its model.safetensors, an .onnx file, timm:NAME, or "
        "package.module:factory.",
    ),
    "data": positional(Path, "DATA", "Labelled images. If they have a test split, it is scored."),
    "out": required(Path, "DIR", "The folder for results.json, predictions.csv and report.html."),
    "overwrite": switch("Replace the results in DIR."),
    "allow_code": ALLOW_CODE,
    **{name: option(name) for name in EVALUATE_OPTIONS},
    "corruption": option(
        "corruption", "The simulated corruptions to test under, or none. Default: the run's."
    ),
    "ladder": option(
        "ladder", "Which published table of corruption strengths to use. Default: the run's."
    ),
    "seed": option("seed", "The random seed for the simulated noise. Default: the run's."),
    "white_level": option(
        "white_level",
        "The pixel value that represents full white in these files. Default: the run's.",
    ),
    "group": option("group", "The columns that divide the images into groups. Default: the run's."),
    "split_by": option(
        "split_by",
        "A column, such as burst, that marks related images. The confidence intervals allow "
        "for them.",
    ),
    **{
        name: flag_from_annotation(name, kind)
        for name, kind in (THRESHOLD_OPTIONS | FOREIGN_OPTIONS).items()
    },
}
EVERYDAY = everyday_options(
    FIELDS,
    model=None,
    data=None,
    out=None,
    report_by=None,
    group=None,
    split_by=None,
    corruption="The simulated corruptions to test under, or none. Default: the run's.",
    target_class=None,
    miss_rate=None,
    classes="For a model not trained with scotopic: its classes, in the order of its outputs.",
    weights=None,
    image_size=None,
    device=None,
    overwrite=None,
)


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic evaluate`, and print the scores and the path of the report."""
    values = parse("evaluate", FIELDS, arguments, everyday=EVERYDAY)
    from scotopic.api.evaluate import evaluate

    with Heartbeat(shown=True), phase("Evaluating the model"):
        results = evaluate(**values)
    task_of(values["model"]).print_results(results)
    print(f"Report: {values['out'] / REPORT}")
