"""The `scotopic review` command, which finds doubtful labels and frames worth labelling."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import (
    ALLOW_CODE,
    flag_from_annotation,
    option,
    parse,
    positional,
    required,
    switch,
)
from scotopic.options.predict_and_review import REVIEW_OPTIONS
from scotopic.runs.folder import REPORT, REVIEW
from scotopic.status import Heartbeat, phase

FIELDS = {
    "run": positional(Path, "RUN", "A classifier's run folder, or its model.safetensors."),
    "data": positional(Path, "DATA", "Labelled images, such as those that it trained on."),
    "out": required(Path, "DIR", f"The folder for {REPORT} and {REVIEW}."),
    **{name: flag_from_annotation(name, kind) for name, kind in REVIEW_OPTIONS.items()},
    "unlabelled": option(
        "unlabelled", "Unlabelled images or videos, from which to suggest the frames to label next."
    ),
    "report_by": option("report_by", "Also count the mistakes by these columns."),
    "overwrite": switch("Replace the review in DIR. Labels that you typed there are kept."),
    "allow_code": ALLOW_CODE,
    "device": option("device"),
}


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic review`, and print its summary and the paths of its report and table."""
    values = parse("review", FIELDS, arguments, first=("unlabelled", "count", "report_by"))
    from scotopic.api.review import review

    with Heartbeat(shown=True), phase("Reviewing the images"):
        results = review(**values)
    print(results["summary"])
    print(f"Report: {values['out'] / REPORT}\nTable: {values['out'] / REVIEW}")
