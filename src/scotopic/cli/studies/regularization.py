"""What the studies `widths`, `networks` and `generalization` share."""

from functools import partial
from pathlib import Path
from typing import Literal

from scotopic.cli.parsing import option, optional, required, switch
from scotopic.methods.critic import Critic
from scotopic.methods.registry import options_of
from scotopic.options.checks import Options, bare_type, choices_of
from scotopic.reports.regularization import table, verdict
from scotopic.reports.terminal import print_rows
from scotopic.runs.folder import REPORT
from scotopic.studies.regularization.networks import DEEP
from scotopic.studies.regularization.run import CRITIC, ENOUGH, regularization_study

SHARED = {
    "out": required(Path, "DIR", "The folder for the trials, the results and the report."),
    "scale": optional(
        str,
        "NAME",
        "small (the default): 1,000 images and 60 epochs, for minutes on two cores. "
        "paper: all images and 1,000 epochs, which needs a GPU.",
    ),
    "mnist": optional(Path, "DATA", "MNIST. With no set given, mnist is downloaded."),
    "seeds": optional(tuple[int, ...], "S...", "Default: 0 1 2."),
    "epochs": option("epochs", "The most epochs. Default: the scale's."),
    "per_class": option("per_class", "The training images of each class. Default: the scale's."),
    **{
        name: optional(
            str if choices_of(kind) else bare_type(kind),
            None,
            f"As in train. Default: {CRITIC[name]}.",
        )
        for name, kind in options_of(Critic).items()
    },
    "device": option("device"),
    "resume": switch("Continue the study in DIR. Give the same options again."),
    "overwrite": switch("Replace the study in DIR."),
}
TWO_LAYERS = SHARED | {
    "cifar10": optional(Path, "DATA", "CIFAR-10, or cifar10 to download it."),
    "widths": optional(tuple[int, ...], "H...", "Default: 8 32 128 512, or the paper's thirteen."),
}


def run_study(name: Literal["widths", "networks", "generalization"], values: Options) -> None:
    sets = {key: values[key] for key in ENOUGH if key in values} or {"mnist": "mnist"}
    options = {key: value for key, value in values.items() if key not in ENOUGH}
    results = regularization_study(name, sets, **options)
    print_rows(table(results))
    print(f"{verdict(results)}\nReport: {values['out'] / REPORT}")


_NETWORKS = optional(tuple[str, ...], "NAME...", f"Default: all of {', '.join(DEEP)}.")
COMMANDS = {
    "widths": (TWO_LAYERS, partial(run_study, "widths")),
    "networks": (SHARED | {"networks": _NETWORKS}, partial(run_study, "networks")),
    "generalization": (TWO_LAYERS, partial(run_study, "generalization")),
}
