"""The `scotopic compare` command, which trains several methods and ranks them."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import (
    ALLOW_CODE,
    DATA_HELP,
    NAMES,
    SHORT_DATA_HELP,
    everyday_options,
    option,
    optional,
    own_methods_options,
    parse,
    positional,
    required,
    switch,
)
from scotopic.errors import TrainingError, abbreviated_list
from scotopic.planning.user_options import TRAIN_OPTIONS
from scotopic.reports.comparison_results import ComparisonResults
from scotopic.reports.metrics import metric_of
from scotopic.reports.standings import MOST_COLUMNS, score_rows, unfinished, verdict
from scotopic.reports.terminal import print_rows
from scotopic.runs.folder import REPORT

SEEDS = optional(tuple[int, ...], "S...", "The random seeds. Default: 0 1 2.")
JOBS = optional(
    int, "N", "How many runs to train in parallel. They share the CPU threads. Default: 1."
)
SEARCH = optional(
    int, "N", "Hyperparameter trials per method, judged on validation images. Default: none."
)

FIELDS = {
    "data": positional(Path, "DATA", DATA_HELP),
    "out": required(Path, "DIR", "The folder for the runs, the tables and the report."),
    "methods": optional(
        tuple[str, ...],
        "M...",
        "The methods to compare: [arms.NAME] tables of --config, package.module:Class, or any "
        f"of: {', '.join(NAMES['method'])}.",
    ),
    "seeds": SEEDS,
    "config": optional(
        Path,
        "FILE",
        "A TOML file of options. [arms.NAME] tables define variants to compare, and "
        "[tests.NAME] tables add test sets.",
    ),
    "budget": optional(float, "SECONDS", "Train every run for this long, instead of for --epochs."),
    "search": SEARCH,
    "jobs": JOBS,
    "resume": switch("Continue the comparison in DIR. You may add methods and seeds."),
    "overwrite": switch("Replace the comparison in DIR."),
    "allow_code": ALLOW_CODE,
    **{name: option(name) for name in TRAIN_OPTIONS if name not in ("method", "seed", "budget")},
    "data_seed": option(
        "data_seed",
        "The random seed for the splits, --mix and the noise in held-out images, which all "
        "runs share. Default: 0.",
    ),
}
EVERYDAY = everyday_options(
    FIELDS,
    data=SHORT_DATA_HELP,
    out=None,
    methods=None,
    seeds=None,
    budget=None,
    search=None,
    epochs="The number of epochs of each run.",
    model="The network that all runs share, such as dinov2, fast or wrn-28-2.",
    corruption="The simulated corruptions, such as night or shot_noise, or none.",
    group="Columns whose groups should all do well, such as camera or site.",
    jobs=None,
    device=None,
    config=None,
    resume=None,
    overwrite=None,
)


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic compare`, and print a table of scores and a verdict for each test set.

    Raises `TrainingError` afterwards if any of the compared variants has no result.
    """
    values = parse("compare", FIELDS | own_methods_options(arguments), arguments, everyday=EVERYDAY)
    from scotopic.studies.compare.run import compare

    results = compare(**{name: value for name, value in values.items() if value is not None})
    metric = metric_of(results)
    for test in results["tests"]:
        header, *rows = score_rows(results, test, MOST_COLUMNS)
        print_rows([[f"{test} {metric.name}, {metric.unit}", *header[1:]], *rows])
        print(verdict(results, test))
    print(f"Report: {values['out'] / REPORT}")
    check_finished([results])


def check_finished(comparisons: Sequence[ComparisonResults]) -> None:
    """Raise a `TrainingError` if any compared variant is missing from a table of results."""
    failures = {
        f"{name} {unfinished(arm)}": None
        for results in comparisons
        for name, arm in results["arms"].items()
        if any(name not in table["rows"] for table in results["tests"].values())
    }
    if failures:
        raise TrainingError(
            f"{abbreviated_list(failures)}. The report gives the causes; --resume tries again."
        )
