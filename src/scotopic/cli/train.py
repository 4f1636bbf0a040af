"""The `scotopic train` command, which trains and tests a model."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.api.early import check_training
from scotopic.cli.parsing import (
    ALLOW_CODE,
    DATA_HELP,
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
from scotopic.options.process import distributed_launch
from scotopic.planning.user_options import TRAIN_OPTIONS
from scotopic.runs.folder import REPORT
from scotopic.tasks.registry import task_of

FIELDS = {
    "data": positional(Path, "DATA", DATA_HELP),
    "out": required(Path, "RUN", "The run folder to write."),
    "config": optional(Path, "FILE", "A TOML file of options. Flags override it."),
    "resume": switch("Continue the run in RUN, with its own options."),
    "overwrite": switch("Replace the run in RUN."),
    "allow_code": ALLOW_CODE,
    **{name: option(name) for name in TRAIN_OPTIONS},
}
EVERYDAY = everyday_options(
    FIELDS,
    data=SHORT_DATA_HELP,
    out=None,
    budget="About how long the run should take on two cores. More time buys a larger network. "
    "Default: 300.",
    unlabelled="Night frames or videos without labels, from your camera. The model adapts to them.",
    group="Columns whose groups should all do well, such as camera or site.",
    split_by="A column, such as patient, whose images must stay together in one split.",
    report_by="Columns by which to break down the scores in the report.",
    task="classify or restore. Default: inferred from the data.",
    model="The network, such as dinov2, fast or timm:resnet18. Default: the best one in "
    "cross-validation.",
    method="The training method, such as erm, groupdro or sharpdro. Default: auto.",
    epochs="The number of epochs. Default: chosen from the size of the data.",
    image_size="Resize every image to this size, such as 224 or 320x240.",
    seed=None,
    device=None,
    config=None,
    resume=None,
    overwrite=None,
)


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic train`, and print the test scores and the path of the report.

    In a distributed run, only rank 0 prints them.
    """
    values = parse("train", FIELDS | own_methods_options(arguments), arguments, everyday=EVERYDAY)
    check_training(**{name: values[name] for name in values if name not in ("out", "overwrite")})
    from scotopic.api.train import train

    finished_run = train(**values)
    if (launch := distributed_launch()) is None or launch.rank == 0:
        task_of(finished_run).print_results(finished_run.results)
        print(f"Report: {finished_run.folder / REPORT}")
