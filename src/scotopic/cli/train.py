"""`scotopic train`."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.api.early import check_training
from scotopic.cli.parsing import (
    ALLOW_CODE,
    DATA_HELP,
    option,
    optional,
    own_methods_options,
    parse,
    positional,
    required,
    switch,
)
from scotopic.options.process import launched
from scotopic.planning.given import TRAIN_OPTIONS
from scotopic.runs.folder import REPORT
from scotopic.tasks.registry import task_of

FIELDS = {
    "data": positional(Path, "DATA", DATA_HELP),
    "out": required(Path, "RUN", "The run folder to write."),
    "config": optional(Path, "FILE", "TOML options, such as a run's config.toml. Flags override."),
    "resume": switch("Continue the run in RUN, with its own options."),
    "overwrite": switch("Replace the run in RUN."),
    "allow_code": ALLOW_CODE,
    **{name: option(name) for name in TRAIN_OPTIONS},
}


def run(arguments: Sequence[str]) -> None:
    values = parse("train", FIELDS | own_methods_options(arguments), arguments)
    check_training(**{name: values[name] for name in values if name not in ("out", "overwrite")})
    from scotopic.api.train import train

    finished = train(**values)
    if (launch := launched()) is None or launch.rank == 0:
        task_of(finished).print_results(finished.results)
        print(f"Report: {finished.folder / REPORT}")
