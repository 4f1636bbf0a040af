"""Reproduce Tables 1 and 2 of the SharpDRO paper's supplement.

The study compares the methods once for each dataset and corruption. `sharpdro_paper.csv` holds the
supplement's mean accuracies, in percent, at each severity.
"""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts import Data, check_output_outside_data, list_data
from scotopic.data.splits.holdout import HELD_OUT_SHARE
from scotopic.errors import InputError
from scotopic.options.checks import Options, flag, validate_option
from scotopic.planning.user_options import Everything
from scotopic.reports.comparison import TABLES, write_study_files
from scotopic.reports.comparison_results import ComparisonStudy, StudyPart
from scotopic.runs.files import FORMAT
from scotopic.runs.folder import REPORT, RESULTS
from scotopic.runs.output import Output
from scotopic.studies.compare.plan import PLAN, read_plan
from scotopic.studies.compare.run import compare, files_of
from scotopic.studies.compare.spec import spec_of

Scale = Literal["small", "full", "fast", "tenth", "paper"]
Corruption = Literal["snow", "shot_noise", "gaussian_noise", "jpeg_compression"]

# The first five methods (Table 1) are told each image's severity. The others (Table 2) are not.
METHODS = ("erm", "irm", "rex", "groupdro", "sharpdro", "jtt", "eiil", "sharpdro-agnostic")

FAST_SCALE_CONFIG = Path(__file__).with_name("sharpdro_fast.toml")

_CLASSES = {"cifar10": 10, "cifar100": 100, "imagenet30": 30, "tiny_imagenet": 30}
# Tiny ImageNet stands in for ImageNet-30, which is hard to obtain. It has the same protocol.
_IN_THE_PAPER = {"tiny_imagenet": "imagenet30"}
_PER_CLASS = {
    "small": {"cifar10": 990, "cifar100": 99, "imagenet30": 330},
    "full": {},
    "fast": {},
    "tenth": {"cifar10": 400, "cifar100": 40, "imagenet30": 100},
    "paper": {"cifar10": 4000, "cifar100": 400, "imagenet30": 1000},
}
_SHORT_RECIPE = {"model": "small", "epochs": 15, "schedule": "cosine"}
_RECIPES: dict[str, Options] = {
    "small": _SHORT_RECIPE,
    "full": _SHORT_RECIPE,
    "fast": {"model": "fast", "width": 24, "epochs": 4, "config": FAST_SCALE_CONFIG},
    # Scoring all validation images after each epoch would take longer than the training.
    "tenth": {"model": "wrn-28-2", "epochs": 120, "select": "last"},
    "paper": {"model": "wrn-28-2", "epochs": 200},
}
_SEEDS = {"small": (0, 1, 2), "full": (0,), "fast": (0,), "tenth": (0, 1), "paper": (0, 1, 2)}


def sharpdro_study(
    sets: Mapping[str, Data],
    out: Path,
    *,
    scale: str = "small",
    corruptions: Sequence[str] = ("snow", "shot_noise"),
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> ComparisonStudy:
    """Compare the methods on each dataset and corruption, and report them beside the paper's.

    `sets` maps any of "cifar10", "cifar100", "imagenet30" and "tiny_imagenet" to its data. The last
    is any 30 classes of Tiny ImageNet. `scale` selects the network and the numbers of images,
    epochs and seeds. `options` are passed to `compare`, and override the scale's. Return the
    results, which are also written to `out`.
    """
    scale = validate_option("scale", Scale, scale)
    corruptions = [
        validate_option("corruptions", Corruption, name) for name in dict.fromkeys(corruptions)
    ]
    for name, data in sets.items():
        check_output_outside_data(data, out)
        per_class = None if "per_class" in options else _scale_per_class(name, scale)
        _check_data(name, data, scale, per_class)
    comparisons = {
        (name, corruption): {**protocol(name, corruption, scale), **options}
        for name in sets
        for corruption in corruptions
    }
    for compare_options in comparisons.values():
        _check_options(compare_options)
    parts: list[StudyPart] = []
    with Output(out, overwrite=overwrite, resume=resume) as output:
        folders = [f"{name}-{kind}" for name in _CLASSES for kind in get_args(Corruption)]
        old_files = [f"{part}/{file}" for part in folders for file in files_of(output.path / part)]
        for (name, corruption), compare_options in comparisons.items() if resume else ():
            _check_scale(output.path / f"{name}-{corruption}", compare_options)
        output.create(replacing=(RESULTS, REPORT, *TABLES, *old_files) if overwrite else ())
        for (name, corruption), compare_options in comparisons.items():
            folder = f"{name}-{corruption}"
            results = compare(sets[name], output.path / folder, resume=True, **compare_options)
            paper = published_accuracies(name, corruption)
            parts.append({"folder": folder, "comparison": results, "paper": paper})
            if name in _IN_THE_PAPER:
                parts[-1]["paper_data"] = _IN_THE_PAPER[name]
        study: ComparisonStudy = {
            "format": FORMAT,
            "study": "sharpdro",
            "scale": scale,
            "parts": parts,
        }
        write_study_files(output.path, study)
    return study


def protocol(name: str, corruption: str, scale: str) -> Options:
    """Return the options of `compare` for the dataset `name` and a corruption, at a `scale`."""
    options = {"methods": METHODS, "seeds": _SEEDS[scale], **_RECIPES[scale]}
    options |= {"mix": "poisson", "corruption": corruption}
    options["per_class"] = _scale_per_class(name, scale)
    options["image_size"] = 32 if name.startswith("cifar") else 64
    if scale == "small" and corruption != "snow":
        # With the milder severities that are the default for small images, short runs differ by
        # less than their sampling error.
        options["ladder"] = "imagenet"
    return options


def _scale_per_class(name: str, scale: str) -> int | None:
    """Return the number of training images per class at a scale, or None for all of them."""
    return _PER_CLASS[scale].get(_IN_THE_PAPER.get(name, name))


def published_accuracies(name: str, corruption: str) -> dict[str, list[float]]:
    """Return the paper's accuracies at each severity, by method, for a dataset and corruption.

    The result is empty for Gaussian noise and JPEG compression, which the supplement omits.
    """
    name = _IN_THE_PAPER.get(name, name)
    with Path(__file__).with_name("sharpdro_paper.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.reader(file) if row[:2] == [name, corruption]]
    return {row[2]: [float(cell) for cell in row[3:]] for row in rows}


def _check_options(compare_options: Options) -> None:
    """Validate one comparison's options before any training starts.

    Also raise an `InputError` for an option that the scale `fast` sets separately for a method.
    """
    flags = {
        name: value for name, value in compare_options.items() if name not in ("jobs", "config")
    }
    config = compare_options.get("config") and Path(compare_options["config"]).expanduser()
    spec = spec_of(flags, config, Everything(), None)
    for arm, arm_options in spec.own.items() if config == FAST_SCALE_CONFIG else ():
        if conflicting := sorted(arm_options.keys() & flags.keys()):
            raise InputError(
                f"The scale fast sets its own {conflicting[0]} for {arm}, which would override "
                "yours. Put your value in a config file, or pass config=None to start from the "
                "published values."
            )


def _check_scale(folder: Path, compare_options: Options) -> None:
    """Raise an `InputError` if the comparison in `folder` was begun at a different scale.

    A resumed comparison keeps its stored value for any option that is left out, so a small study
    could otherwise be reported as a full one.
    """
    earlier = read_plan(folder).spec.shared if (folder / PLAN).exists() else {}
    for name in ("per_class", "ladder", "width"):
        if name in earlier and compare_options.get(name) is None:
            raise InputError(
                f"{folder} was begun with {flag(name)} {earlier[name]}. Resume with the --scale "
                "and options that it had, or choose another --out."
            )


def _check_data(name: str, data: Data, scale: str, per_class: int | None) -> None:
    """Raise an `InputError` unless `data` has the classes of `name`, and `per_class` to train on.

    This keeps results on other data from being shown beside the paper's figures.
    """
    expected = _CLASSES[name]
    splits = list_data(data, LoadContext(progress=True))[1]
    train = splits.get("train") or next(iter(splits.values()))
    class_count = len(train.classes)
    if class_count != expected:
        raise InputError(
            f"{flag(name)} has {class_count} classes, not {expected}. For other data, use "
            "scotopic compare."
        )
    held_out = HELD_OUT_SHARE * len({"val", "test"} - splits.keys())
    needed = round((per_class or 0) / (1 - held_out))
    counts = np.bincount(train.labels, minlength=class_count)
    if counts.min() < needed:
        raise InputError(
            f"--scale {scale} needs {needed:,} images of each class in the training data, to train "
            f"on {per_class:,} and hold out the rest. {flag(name)} has only {counts.min():,} of "
            f"{train.classes[counts.argmin()]}. Choose a smaller scale, or give --per-class."
        )
