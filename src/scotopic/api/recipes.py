"""From the options that a user gave to all the options of a run."""

import logging
from collections.abc import Mapping
from typing import Any

from scotopic.corruptions import CORRUPTIONS
from scotopic.errors import InputError, suggest
from scotopic.methods.table import METHOD_OPTIONS, METHODS, defaults_of, takers_of
from scotopic.models import factory_for
from scotopic.options.checks import flag
from scotopic.options.train import COMMON_OPTIONS, TrainOptions
from scotopic.training.device import choose_device

log = logging.getLogger(__name__)

TRAIN_OPTIONS = COMMON_OPTIONS | METHOD_OPTIONS

# The names that these options take. They are in tables that `options` may not import.
NAMES = {"method": ("auto", *METHODS), "corruption": (*CORRUPTIONS, "none")}

# Where these differ from `TrainOptions`' own defaults, which are the paper's recipe.
_AUTO = {"epochs": 30, "schedule": "cosine"}
_ADAMW = {"lr": 1e-3, "weight_decay": 0.01, "momentum": None}

_NEED_CORRUPTION = ("ladder", "mix", "degrade")


def resolve(given: Mapping[str, Any]) -> TrainOptions:
    """Fill in the defaults of checked options, all but the ladder, which depends on the images."""
    check_names(given)
    values = {"method": "auto", **given}
    _check_applicable(values)
    corrupted = values.get("corruption") != "none"
    if values["method"] == "auto":
        values = {**_AUTO, "degrade": corrupted, **values}
        values["method"] = "sharpdro" if _has_groups(values) else "sharpdro-agnostic"
    method = METHODS[values["method"]]
    if method.needs_groups and not _has_groups(values):
        if "degrade" in values or not corrupted:
            raise InputError(
                f"--method {values['method']} needs groups, and these options leave it none. Use "
                "a corruption with --degrade or --mix poisson, or --method sharpdro-agnostic."
            )
        log.warning("%s needs groups and has none, so --degrade is on.", values["method"])
        values["degrade"] = True
    if values.get("optimizer") == "adamw":
        values = _ADAMW | values
    values["device"] = choose_device(values.get("device", "auto"))
    options = TrainOptions.from_flat(defaults_of(method) | values)
    factory_for(options.model)
    return options


def overridden(config: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A config file's options under `flags`, less those that the flags leave nothing to act on."""
    idle = []
    if "method" in flags:
        idle += [option for option in METHOD_OPTIONS if flags["method"] not in takers_of(option)]
    if flags.get("optimizer") == "adamw":
        idle.append("momentum")
    if flags.get("corruption") == "none":
        idle += _NEED_CORRUPTION
    if dropped := [option for option in idle if option in config and option not in flags]:
        log.warning("Left out of the config, as the flags make them idle: %s.", ", ".join(dropped))
    return {name: value for name, value in config.items() if name not in idle} | dict(flags)


def check_names(given: Mapping[str, Any]) -> None:
    for option, names in NAMES.items():
        if option in given and given[option] not in names:
            value = given[option]
            raise InputError(f"{flag(option)} cannot be {value!r}. {suggest(value, names)}")
    if given.get("corruption") == "none":
        for option in _NEED_CORRUPTION:
            if given.get(option) not in (None, False, "none"):
                raise InputError(f"{flag(option)} needs a corruption. Drop it, or name one.")


def _has_groups(values: Mapping[str, Any]) -> bool:
    return bool(values.get("degrade")) or values.get("mix") == "poisson"


def _check_applicable(values: Mapping[str, Any]) -> None:
    for option in METHOD_OPTIONS:
        if option in values and values["method"] not in takers_of(option):
            raise InputError(
                f"{flag(option)} does not apply to --method {values['method']}. "
                f"Drop it, or choose a method that takes it: {', '.join(takers_of(option))}."
            )
    if "momentum" in values and values.get("optimizer") == "adamw":
        raise InputError("--momentum does not apply to --optimizer adamw. Drop it, or use sgd.")
