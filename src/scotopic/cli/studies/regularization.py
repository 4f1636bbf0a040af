"""The commands `scotopic study widths`, `networks` and `generalization`."""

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
from scotopic.studies.regularization.networks import DEEP_NETWORKS
from scotopic.studies.regularization.run import CRITIC, TARGET_RISKS, regularization_study

SHARED_FIELDS = {
    "out": required(Path, "DIR", "The folder for the trials, the results and the report."),
    "scale": optional(
        str,
        "NAME",
        "The size of the study. small (the default) trains on 1,000 images for up to 60 epochs, "
        "and takes minutes on two cores. paper trains on all images for up to 1,000 epochs, and "
        "needs a GPU.",
    ),
    "mnist": optional(Path, "DATA", "The path of MNIST. If no dataset is given, it is downloaded."),
    "seeds": optional(tuple[int, ...], "S...", "The random seeds. Default: 0 1 2."),
    "epochs": option("epochs", "The maximum number of epochs. Default: set by --scale."),
    "per_class": option(
        "per_class", "The number of training images per class. Default: set by --scale."
    ),
    **{
        name: optional(
            str if choices_of(kind) else bare_type(kind),
            None,
            f"An option of the critic; see scotopic train --help-all. Default: {CRITIC[name]}.",
        )
        for name, kind in options_of(Critic).items()
    },
    "device": option("device"),
    "resume": switch("Continue the study in DIR. Give the same options again."),
    "overwrite": switch("Replace the study in DIR."),
}
TWO_LAYER_FIELDS = SHARED_FIELDS | {
    "cifar10": optional(Path, "DATA", "The path of CIFAR-10, or cifar10 to download it."),
    "widths": optional(
        tuple[int, ...],
        "H...",
        "The numbers of hidden units of the two-layer networks. Default: 8 32 128 512, or the "
        "powers of two from 8 to 32,768 with --scale paper.",
    ),
}


def run_study(name: Literal["widths", "networks", "generalization"], values: Options) -> None:
    """Run the study called `name` with the parsed flags `values`, and print its results."""
    sets = {key: values[key] for key in TARGET_RISKS if key in values} or {"mnist": "mnist"}
    options = {key: value for key, value in values.items() if key not in TARGET_RISKS}
    results = regularization_study(name, sets, **options)
    print_rows(table(results))
    print(f"{verdict(results)}\nReport: {values['out'] / REPORT}")


_NETWORKS = optional(
    tuple[str, ...],
    "NAME...",
    f"The networks to train. Default: all of {', '.join(DEEP_NETWORKS)}.",
)
COMMANDS = {
    "widths": (TWO_LAYER_FIELDS, partial(run_study, "widths")),
    "networks": (SHARED_FIELDS | {"networks": _NETWORKS}, partial(run_study, "networks")),
    "generalization": (TWO_LAYER_FIELDS, partial(run_study, "generalization")),
}
