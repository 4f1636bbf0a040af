"""From the options that a user gave to all the options of a run."""

import logging
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from scotopic.api.restoration.recipe import ONLY_TO_RESTORE, check_restoring, with_defaults
from scotopic.api.suites import CORRUPTION_NAMES, check_noise, check_resizing, idle_under
from scotopic.errors import InputError
from scotopic.methods.table import (
    AUTO,
    METHOD_OPTIONS,
    METHODS,
    defaults_of,
    method_class,
    needs_the_datas_groups,
    options_of,
    takers_of,
)
from scotopic.models import backbones, factory_for
from scotopic.models.factories import check_allowed, names_code
from scotopic.models.restorer import UNET
from scotopic.options.checks import all_checked, flag
from scotopic.options.data import NONE
from scotopic.options.train import COMMON_OPTIONS, CROSS_ENTROPY, RESTORE, TrainOptions
from scotopic.runs.config import read_options
from scotopic.training.curves import check_tensorboard
from scotopic.training.device import choose_device

log = logging.getLogger(__name__)

TRAIN_OPTIONS = COMMON_OPTIONS | METHOD_OPTIONS

# The names that these options take. They are in tables that `options` may not import.
NAMES = {"method": ("auto", *METHODS), "corruption": CORRUPTION_NAMES}

# Where these differ from `TrainOptions`' own defaults, which are the paper's recipe.
_AUTO = {"epochs": 30, "schedule": "cosine", "shift": 0.0625}
_AUTO_RATE, _AUTO_TILT = 0.1, 0.15
_ADAMW = {"lr": 1e-3, "weight_decay": 0.01, "momentum": None}
_FINE_TUNING = {"epochs": 10, "batch_size": 32, "optimizer": "adamw"}
# AdamW's rate for the head alone, for networks with BatchNorm, and for the touchier others.
_FINE_TUNING_RATES = {"head": 3e-3, "batch_norm": 1e-3, "other": 5e-5}
_SGD_OVER_ADAMW = 20

_THEOREMS = {
    "convex": {"tail_index": 2.0, "momentum": 0.0, "average": True},
    "nonconvex": {"tail_index": 2.0, "momentum": 0.0},
}

_NEED_WEIGHTS = ("weights", "freeze")


def options_for(*methods: object) -> dict[str, Any]:
    """`TRAIN_OPTIONS`, and those of the user's classes among `methods`, which are imported."""
    known = dict(TRAIN_OPTIONS)
    for name in methods:
        if isinstance(name, str) and names_code(name):
            known |= options_of(method_class(name))
    return known


class Everything:
    """As the names of code that may be imported: --allow-code."""

    def __contains__(self, name: object) -> bool:
        return True


def options_in(config: Path, trusted: Container[object]) -> dict[str, Any]:
    """A config file's options, checked. A method of the user's must be among the `trusted`."""
    options = read_options(config)
    check_allowed(options.get("method"), config, allowed=options.get("method") in trusted)
    try:
        return all_checked(options, options_for(options.get("method")))
    except InputError as error:
        raise InputError(f"In {config}: {error}") from None


def own_options(method: str) -> dict[str, Any]:
    """A method's options and their defaults. `auto` has none, so that it may change."""
    return {} if method == AUTO else defaults_of(method_class(method))


def check(given: Mapping[str, Any]) -> None:
    """Refuse what is wrong whatever the data, so that nobody waits for it to be read."""
    check_noise(given)
    values = {"method": "auto", **given}
    own = own_options(values["method"])
    for option in values:
        if option not in COMMON_OPTIONS and option not in own:
            raise InputError(
                f"{flag(option)} does not apply to --method {values['method']}. "
                f"Drop it, or choose a method that takes it: {', '.join(takers_of(option))}."
            )
    if "momentum" in values and values.get("optimizer") == "adamw":
        raise InputError("--momentum does not apply to --optimizer adamw. Drop it, or use sgd.")
    _check_schedule(values)
    _check_loss(values)
    may_degrade = values["method"] == AUTO or values.get("task") == RESTORE
    may_degrade = may_degrade or needs_the_datas_groups(method_class(values["method"]))
    _check_tilt(values, degrading=values.get("degrade", may_degrade))
    choose_device(values.get("device", "auto"))
    if values.get("tensorboard"):
        check_tensorboard()
    if values.get("task") == RESTORE:
        check_restoring(values)
    elif idle := [name for name in ONLY_TO_RESTORE if name in values]:
        raise InputError(f"{flag(idle[0])} is for restoring images. Add --task restore.")
    elif values.get("model") == UNET:
        raise InputError("--model unet gives images, not labels. Add --task restore.")
    elif "model" in values:
        factory_for(values["model"])
        _check_weights(values)


def resolve(given: Mapping[str, Any], *, dark: bool = False) -> TrainOptions:
    """Fill in the defaults, once the data has decided the model, the ladder and the groups.

    `dark` says that the training images come with severities of their own.
    """
    if given.get("task") == RESTORE:
        given = with_defaults(given)
    values = {"method": "auto", "model": "small", **given}
    if _is_fine_tuning(values):
        values = _FINE_TUNING | ({"optimizer": "sgd"} if "momentum" in values else {}) | values
        values.setdefault("lr", _fine_tuning_rate(values))
    check(values)
    if dark and values.get("mix") == "poisson":
        raise InputError(
            "--mix poisson gives each image a severity, and these have their own. "
            "Drop it, or give --severity-column none."
        )
    corrupted = values.get("corruption") != NONE
    if values["method"] == "auto":
        values = _as_auto(values)
    method = method_class(values["method"])
    if needs_the_datas_groups(method) and not dark and not _has_groups(values):
        if "degrade" in values or not corrupted:
            raise InputError(
                f"--method {values['method']} needs groups, and these options leave it none. Use "
                "--group, a corruption with --degrade or --mix poisson, or sharpdro-agnostic."
            )
        log.warning("%s needs groups and has none, so --degrade is on.", values["method"])
        values["degrade"] = True
    _check_tilt(values, degrading=values.get("degrade", False))
    if values.get("optimizer") == "adamw":
        values = _ADAMW | values
    values = _THEOREMS.get(values.get("schedule", ""), {}) | values
    if values["method"] == "critic":
        values.setdefault("loss", "mse")
    values["device"] = choose_device(values.get("device", "auto"))
    return TrainOptions.from_flat(defaults_of(method) | values)


def _as_auto(given: Mapping[str, Any]) -> dict[str, Any]:
    """The rate was measured on our own networks, so only those get it."""
    values = {**_AUTO, "degrade": given.get("corruption") != NONE, **given, "method": "erm"}
    ours = not _takes_weights(values["model"])
    if values["degrade"]:
        values.setdefault("tilt", _AUTO_TILT)
    if ours and values.get("optimizer") != "adamw":
        values.setdefault("lr", _AUTO_RATE)
    if values.get("group", (NONE,)) != (NONE,):
        values["method"] = "groupdro"
    return values


def overridden(config: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A config file's options under `flags`, less those that the flags leave nothing to act on."""
    check_resizing(config, flags)
    idle = idle_under(flags)
    if "method" in flags:
        taken = (*COMMON_OPTIONS, *own_options(flags["method"]))
        idle += [option for option in config if option not in taken]
    if flags.get("optimizer") == "adamw":
        idle.append("momentum")
    if "schedule" in flags and flags["schedule"] not in _THEOREMS:
        idle.append("tail_index")
    if "model" in flags and not _takes_weights(flags["model"]):
        idle += _NEED_WEIGHTS
    if dropped := [option for option in idle if option in config and option not in flags]:
        log.warning("Left out of the config, as the flags make them idle: %s.", ", ".join(dropped))
    return {name: value for name, value in config.items() if name not in idle} | dict(flags)


def _check_schedule(values: Mapping[str, Any]) -> None:
    if values.get("schedule") in _THEOREMS and "clip" not in values:
        raise InputError(f"--schedule {values['schedule']} is one of clipped SGD. Add --clip.")
    if values.get("schedule") not in _THEOREMS and "tail_index" in values:
        raise InputError("--tail-index needs --schedule convex or nonconvex. Drop it, or add one.")


def _check_tilt(values: Mapping[str, Any], *, degrading: bool) -> None:
    if values.get("tilt") and not degrading:
        raise InputError("--tilt says how to degrade. Add --degrade, or drop it.")


def _check_loss(values: Mapping[str, Any]) -> None:
    method, loss = values["method"], values.get("loss", CROSS_ENTROPY)
    if values.get("task") == RESTORE:
        return
    if method != AUTO and loss != CROSS_ENTROPY and (why := method_class(method).needs_logits):
        raise InputError(f"--loss {loss} does not suit --method {method}: {why}. Drop it.")


def _has_groups(values: Mapping[str, Any]) -> bool:
    own = values.get("group", (NONE,)) != (NONE,)
    return own or bool(values.get("degrade")) or values.get("mix") == "poisson"


def _takes_weights(model: str) -> bool:
    return backbones.is_backbone(model) or names_code(model)


def _check_weights(values: Mapping[str, Any]) -> None:
    for option in _NEED_WEIGHTS:
        if values.get(option) and not _takes_weights(values["model"]):
            raise InputError(
                f"{flag(option)} does not apply to --model {values['model']}, which starts from "
                "scratch. Drop it, or choose a pretrained model such as timm:resnet18."
            )
    if values.get("freeze") and values.get("weights") == NONE:
        raise InputError("--freeze would keep random weights. Drop it, or drop --weights none.")


def _is_fine_tuning(values: Mapping[str, Any]) -> bool:
    trained = backbones.is_backbone(values["model"]) or any(map(values.get, _NEED_WEIGHTS))
    return trained and values.get("weights") != NONE


def _fine_tuning_rate(values: Mapping[str, Any]) -> float:
    model = values["model"]
    if values.get("freeze"):
        rate = _FINE_TUNING_RATES["head"]
    elif backbones.is_backbone(model) and backbones.has_batch_norm(model):
        rate = _FINE_TUNING_RATES["batch_norm"]
    else:
        rate = _FINE_TUNING_RATES["other"]
    return rate if values["optimizer"] == "adamw" else round(rate * _SGD_OVER_ADAMW, 6)
