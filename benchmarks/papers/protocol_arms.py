"""The arms, searches and experiments that `protocol.py` runs."""

import tomllib
from dataclasses import dataclass
from typing import Any

from scotopic.methods.registry import METHODS
from scotopic.studies import sharpdro

Options = dict[str, Any]

SMALL = {"model": "small", "epochs": 15, "schedule": "cosine", "mix": "poisson", "data_seed": 0}
SHOT = SMALL | {"corruption": "shot_noise", "ladder": "imagenet"}

PUBLISHED = {name: {"method": name} for name in METHODS if name != "critic"}
DEGRADING = {f"{name}+degrade": arm | {"degrade": True} for name, arm in PUBLISHED.items()}
# As many epochs as fit in SharpDRO's fifteen.
AUTO = {"method": "auto", "epochs": 26}
STRONG = {"method": "erm", "degrade": True, "shift": 0.0625, "lr": 0.1, "epochs": 26}
PROBE = {"method": "groupdro", "adversary": "probe"}
CHEAPER = {
    "part": {"method": "sharpdro", "ascent_share": 0.2},
    "sometimes": {"method": "second_pass:Sometimes", "rho": 0.2},
    "late": {"method": "second_pass:Late"},
    "trajectory": {"method": "second_pass:Trajectory", "rho": 0.3},
    "never": {"method": "second_pass:Never"},
}
_PRESETS = tomllib.loads(sharpdro.FAST_SCALE_CONFIG.read_text("utf-8"))["arms"]
ON_FAST: dict[str, Options] = {
    f"fast:{name}": {"method": name, **_PRESETS.get(name, {})} for name in sharpdro.METHODS
}
ARMS: dict[str, Options] = {
    **ON_FAST,
    **PUBLISHED,
    **DEGRADING,
    **CHEAPER,
    **{f"{name}-float32": {"method": name, "precision": "float32"} for name in ("erm", "sharpdro")},
    "erm-twice-the-rate": {"method": "erm", "lr": 0.06},
    "auto": AUTO,
    "auto-15": {"method": "auto"},
    "auto-15-undegraded": {"method": "auto", "degrade": False},
    "strong-baseline": STRONG,
    "strong-baseline-faster": STRONG | {"lr": 0.2},
    "auto-with-more-tilt": AUTO | {"tilt": 0.35},
    "auto-with-sam": STRONG | {"method": "sam", "ascent_share": 0.2, "tilt": 0.15, "epochs": 22},
    "groupdro-probe": PROBE,
    "groupdro-probe+degrade": PROBE | {"degrade": True},
}

# For the methods that learn badly at their published values, which are the first trial.
SEARCHES: dict[str, list[Options]] = {
    "irm": [{}, {"penalty": 1.0}, {"penalty": 0.1}, {"penalty": 0.01}, {"warm_up": 0.8}],
    "rex": [{}, {"penalty": 1.0}, {"penalty": 0.1}, {"penalty": 0.01}, {"warm_up": 0.8}],
    "mm-rex": [{}, {"reach": 0.2}, {"reach": 0.5}, {"warm_up": 0.8}],
    "jtt": [{}, {"upweight": 2.0}, {"upweight": 5.0}, {"upweight": 2.0, "first_epochs": 5}],
    **{f"fast:{name}": [{}, {"lr": 0.014}, {"lr": 0.054}] for name in ("erm", "sharpdro")},
    "fast:eiil": [{}, {"eta": 0.001}, {"eta": 0.01}],
}


@dataclass(frozen=True)
class Experiment:
    setting: str  # Experiments with the same setting share their runs.
    options: Options
    arms: tuple[str, ...]
    seeds: tuple[int, ...] = (0, 1, 2)
    unseen: tuple[str, ...] = ()  # Corruptions that it is only tested on.
    searched_on: str = "shot"

    @property
    def searches(self) -> bool:
        return self.setting == self.searched_on


def _named(start: str) -> tuple[str, ...]:
    return tuple(arm for arm in ARMS if arm.startswith(start) and "-15" not in arm)


def _study_options(data: str, corruption: str, scale: str) -> Options:
    """Return the options that `study sharpdro` gives to each of its runs."""
    options = sharpdro.protocol(data, corruption, scale)
    study_only = ("methods", "seeds", "config")
    kept = {name: value for name, value in options.items() if value and name not in study_only}
    return kept | {"data_seed": 0}


def _on_fast(setting: str, corruption: str, data: str = "cifar10") -> Experiment:
    options = _study_options(data, corruption, "fast")
    return Experiment(setting, options, tuple(ON_FAST), searched_on="fast_shot_noise")


_EVERY = (*PUBLISHED, "erm+degrade", "auto")
_SHARP = tuple(f"{name}{way}" for way in ("", "+degrade") for name in ("erm", "sam", "sharpdro"))
_ROWS = ("erm", "groupdro", "sharpdro", "sharpdro-agnostic", "auto-15")
_SNOW = SMALL | {"corruption": "snow", "ladder": "cifar"}
_FULL = SHOT | {"ladder": "cifar"}
_UNSEEN = ("gaussian_noise", "defocus_blur", "contrast")
EXPERIMENTS = {
    "shot": Experiment("shot", SHOT, _EVERY),
    "snow": Experiment("snow", _SNOW, (*_EVERY, "strong-baseline")),
    "recipe": Experiment(
        "shot", SHOT, ("erm", "erm+degrade", "sharpdro", *_named("strong"), *_named("auto"))
    ),
    "adversary": Experiment("shot", SHOT, _named("groupdro")),
    "second-pass": Experiment("shot", SHOT, ("erm", "sharpdro", *CHEAPER)),
    "precision": Experiment("shot", SHOT, ("erm", "erm-float32", "sharpdro", "sharpdro-float32")),
    "short": Experiment("shot", SHOT, _SHARP),
    "long": Experiment("long", SHOT | {"epochs": 100}, _SHARP, (0,)),
    "cifar10": Experiment("cifar10", _FULL, _ROWS, (0,)),
    "cifar100": Experiment("cifar100", _FULL, _ROWS, (0,)),
    **{f"fast_{kind}": _on_fast(f"fast_{kind}", kind) for kind in ("shot_noise", "snow")},
    "fast_cifar100": _on_fast("fast_cifar100", "shot_noise", "cifar100"),
    "fast_tiny_imagenet": _on_fast("fast_tiny_imagenet", "shot_noise", "tiny_imagenet"),
    "tenth": Experiment(
        "tenth",
        _study_options("cifar10", "shot_noise", "tenth"),
        ("erm", "erm-twice-the-rate", "sam", "groupdro", "sharpdro", "sharpdro-agnostic"),
        seeds=(0, 1),
    ),
    "fashion": Experiment(
        "fashion",
        SHOT | {"per_class": 1000},
        ("erm", "auto-15-undegraded", "auto-15"),
        unseen=_UNSEEN,
    ),
}
