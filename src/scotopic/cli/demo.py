"""The `scotopic demo` command, which compares plain and robust training on bundled images."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import optional, parse, switch
from scotopic.reports.words import verdict
from scotopic.runs.folder import REPORT

FIELDS = {
    "out": optional(Path, "DIR", "The output folder. Default: a new folder named scotopic-demo."),
    "overwrite": switch("Replace the demo in DIR."),
}


def run(arguments: Sequence[str]) -> None:
    values = parse("demo", FIELDS, arguments)
    from scotopic.reports.score_tables import print_scores
    from scotopic.studies.demo import demo

    folder, comparison = demo(**values)
    print_scores(list(comparison["arms"].values()), verdict(comparison))
    print(f"Report: {folder / REPORT}")
