"""`scotopic study sharpdro`."""

from pathlib import Path

from scotopic.cli.compare import JOBS, SEARCH, check_finished
from scotopic.cli.parsing import option, optional, required, switch
from scotopic.options.checks import Options
from scotopic.reports.comparison import beside_the_paper
from scotopic.reports.standings import verdict
from scotopic.reports.terminal import print_rows
from scotopic.runs.folder import REPORT
from scotopic.studies.sharpdro import sharpdro_study

_SETS = ("cifar10", "cifar100", "imagenet30")

FIELDS = {
    "out": required(Path, "DIR", "The folder for the comparisons, the tables and the report."),
    "scale": optional(
        str,
        "NAME",
        "small (the default): 10,000 images, for hours on two cores. full: all images, one seed. "
        "fast: the same with the network fast, which is more accurate and sooner done. "
        "tenth: WRN-28-2 for 120 epochs on a tenth of the images, about an hour a run. "
        "paper: WRN-28-2 for 200 epochs, which needs a GPU.",
    ),
    "cifar10": optional(Path, "DATA", "CIFAR-10. With no set given, cifar10 is downloaded."),
    "cifar100": optional(Path, "DATA", "CIFAR-100, or cifar100 to download it."),
    "imagenet30": optional(Path, "DATA", "ImageNet-30's class folders, which are read at 64×64."),
    "corruptions": optional(
        tuple[str, ...],
        "NAME...",
        "Of snow and shot_noise (the default), gaussian_noise and jpeg_compression.",
    ),
    "methods": optional(tuple[str, ...], "M...", "Default: the eight of the paper's tables."),
    "seeds": optional(tuple[int, ...], "S...", "Default: 0 1 2, or 0 at the scales full and fast."),
    "epochs": option("epochs", "Default: the scale's."),
    "per_class": option("per_class", "The training images of each class. Default: the scale's."),
    "search": SEARCH,
    "jobs": JOBS,
    "device": option("device"),
    "resume": switch("Continue the study in DIR. Give the same options again."),
    "overwrite": switch("Replace the study in DIR."),
}


def run(values: Options) -> None:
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
