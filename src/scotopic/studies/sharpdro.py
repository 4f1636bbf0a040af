"""Tables 1 and 2 of SharpDRO's supplement: a comparison for each data set and corruption.

`sharpdro_paper.csv` holds the supplement's mean accuracies, in %, by severity.
"""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts import Data, check_apart, list_data
from scotopic.errors import InputError
from scotopic.options.checks import Options, checked, flag
from scotopic.planning.given import Everything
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

# Those of Table 1 see the severities, and those of Table 2 do not.
METHODS = ("erm", "irm", "rex", "groupdro", "sharpdro", "jtt", "eiil", "sharpdro-agnostic")

FOR_FEW_EPOCHS = Path(__file__).with_name("sharpdro_fast.toml")

_CLASSES = {"cifar10": 10, "cifar100": 100, "imagenet30": 30}
_PER_CLASS = {
    "small": {"cifar10": 990, "cifar100": 99, "imagenet30": 330},
    "full": {},
    "fast": {},
    "tenth": {"cifar10": 400, "cifar100": 40, "imagenet30": 100},
    "paper": {"cifar10": 4000, "cifar100": 400, "imagenet30": 1000},
}
_BRIEF = {"model": "small", "epochs": 15, "schedule": "cosine"}
_RECIPES: dict[str, Options] = {
    "small": _BRIEF,
    "full": _BRIEF,
    "fast": {"model": "fast", "width": 24, "epochs": 4, "config": FOR_FEW_EPOCHS},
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
    """Run a comparison for each data set and corruption, and report it beside the paper's figures.

    `sets` gives some of cifar10, cifar100 and imagenet30. `options` are those of `compare`.
    """
    scale = checked("scale", Scale, scale)
    corruptions = [checked("corruptions", Corruption, name) for name in dict.fromkeys(corruptions)]
    for name, data in sets.items():
        check_apart(data, out)
        _check_is(name, data)
    wanted = {(n, c): {**protocol(n, c, scale), **options} for n in sets for c in corruptions}
    for given in wanted.values():
        _check_options(given)
    parts: list[StudyPart] = []
    with Output(out, overwrite=overwrite, resume=resume) as output:
        folders = [f"{name}-{kind}" for name in _CLASSES for kind in get_args(Corruption)]
        old = [f"{part}/{file}" for part in folders for file in files_of(output.path / part)]
        for (name, corruption), given in wanted.items() if resume else ():
            _check_scale(output.path / f"{name}-{corruption}", given)
        output.create(replacing=(RESULTS, REPORT, *TABLES, *old) if overwrite else ())
        for (name, corruption), given in wanted.items():
            folder = f"{name}-{corruption}"
            results = compare(sets[name], output.path / folder, resume=True, **given)
            paper = published(name, corruption)
            parts.append({"folder": folder, "comparison": results, "paper": paper})
        study: ComparisonStudy = {
            "format": FORMAT,
            "study": "sharpdro",
            "scale": scale,
            "parts": parts,
        }
        write_study_files(output.path, study)
    return study


def protocol(name: str, corruption: str, scale: str) -> Options:
    """Return the options of `compare` for one data set and corruption, at a scale."""
    options = {"methods": METHODS, "seeds": _SEEDS[scale], **_RECIPES[scale]}
    options |= {"mix": "poisson", "corruption": corruption}
    options["per_class"] = _PER_CLASS[scale].get(name)
    options["image_size"] = 64 if name == "imagenet30" else 32
    if scale == "small" and corruption != "snow":
        # On the images' own ladder, short runs differ by less than their sampling error.
        options["ladder"] = "imagenet"
    return options


def published(name: str, corruption: str) -> dict[str, list[float]]:
    """By method. The supplement has none for Gaussian noise and JPEG."""
    with Path(__file__).with_name("sharpdro_paper.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.reader(file) if row[:2] == [name, corruption]]
    return {row[2]: [float(cell) for cell in row[3:]] for row in rows}


def _check_options(given: Options) -> None:
    flags = {name: value for name, value in given.items() if name not in ("jobs", "config")}
    config = given.get("config") and Path(given["config"]).expanduser()
    spec = spec_of(flags, config, Everything(), None)
    for arm, own in spec.own.items() if config == FOR_FEW_EPOCHS else ():
        if taken := sorted(own.keys() & flags.keys()):
            raise InputError(
                f"The scale fast has its own {taken[0]} for {arm}. Give yours in a config, or "
                "give config=None for the published values."
            )


def _check_scale(folder: Path, given: Options) -> None:
    """A resumed comparison keeps what is left out, so a small study could pass for a full one."""
    earlier = read_plan(folder).spec.shared if (folder / PLAN).exists() else {}
    for name in ("per_class", "ladder", "width"):
        if name in earlier and given.get(name) is None:
            raise InputError(
                f"{folder} was begun with {flag(name)} {earlier[name]}. Resume with the --scale "
                "and options that it had, or choose another --out."
            )


def _check_is(name: str, data: Data) -> None:
    """Other data must not stand beside the paper's figures."""
    wanted = _CLASSES[name]
    found = len(next(iter(list_data(data, LoadContext(progress=True))[1].values())).classes)
    if found != wanted:
        raise InputError(
            f"--{name} has {found} classes, not {wanted}. For other data, use scotopic compare."
        )
