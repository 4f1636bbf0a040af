"""The command `scotopic study sharpdro`, which reproduces the SharpDRO paper's tables."""

from pathlib import Path

from scotopic.cli.compare import JOBS, SEARCH, check_finished
from scotopic.cli.parsing import option, optional, required, switch
from scotopic.options.checks import Options
from scotopic.reports.comparison import beside_the_paper
from scotopic.reports.standings import verdict
from scotopic.reports.terminal import print_rows
from scotopic.runs.folder import REPORT
from scotopic.studies.sharpdro import sharpdro_study

_SETS = ("cifar10", "cifar100", "imagenet30", "tiny_imagenet")

FIELDS = {
    "out": required(Path, "DIR", "The folder for the comparisons, the tables and the report."),
    "scale": optional(
        str,
        "NAME",
        "The size of the study. small (the default) trains on 10,000 images, and takes hours on "
        "two cores. full trains on all images, with one seed. fast is like full with --model fast, "
        "which is more accurate and quicker. tenth trains WRN-28-2 for 120 epochs on a tenth of "
        "the images, and takes about an hour a run. paper trains WRN-28-2 for 200 epochs, and "
        "needs a GPU.",
    ),
    "cifar10": optional(
        Path, "DATA", "The path of CIFAR-10. If no dataset is given, it is downloaded."
    ),
    "cifar100": optional(Path, "DATA", "The path of CIFAR-100, or cifar100 to download it."),
    "imagenet30": optional(
        Path, "DATA", "The path of ImageNet-30's class folders. Its images are read at 64×64."
    ),
    "tiny_imagenet": optional(
        Path, "DATA", "The path of 30 class folders of Tiny ImageNet, in place of ImageNet-30."
    ),
    "corruptions": optional(
        tuple[str, ...],
        "NAME...",
        "The corruptions to study: any of snow, shot_noise, gaussian_noise and jpeg_compression. "
        "Default: snow shot_noise.",
    ),
    "methods": optional(
        tuple[str, ...], "M...", "The methods to compare. Default: the eight in the paper's tables."
    ),
    "seeds": optional(
        tuple[int, ...],
        "S...",
        "The random seeds. Default: 0 1 2; 0 1 with --scale tenth; 0 with --scale full or fast.",
    ),
    "epochs": option("epochs", "The number of epochs. Default: set by --scale."),
    "per_class": option(
        "per_class", "The number of training images per class. Default: set by --scale."
    ),
    "search": SEARCH,
    "jobs": JOBS,
    "device": option("device"),
    "resume": switch("Continue the study in DIR. Give the same options again."),
    "overwrite": switch("Replace the study in DIR."),
}


def run(values: Options) -> None:
    """Run the study with the parsed flags `values`, and print each table beside the paper's."""
    sets = {name: values[name] for name in _SETS if name in values} or {"cifar10": "cifar10"}
    options = {name: value for name, value in values.items() if name not in _SETS}
    parts = sharpdro_study(sets, **options)["parts"]
    for part in parts:
        header, *rows = beside_the_paper(part)
        print_rows([[part["folder"], *header[1:]], *rows])
        print(verdict(part["comparison"], "test"))
    print(f"Report: {values['out'] / REPORT}")
    check_finished([part["comparison"] for part in parts])


COMMANDS = {"sharpdro": (FIELDS, run)}
