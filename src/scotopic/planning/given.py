"""The options that a user gives to `train`, as flags and in a config file, and their conflicts."""

import logging
import os
from collections.abc import Container
from pathlib import Path
from typing import Any

from scotopic.errors import InputError
from scotopic.methods.registry import (
    AUTO,
    method_class,
    options_of,
    own_options,
    takers_of,
)
from scotopic.options.checks import Options, OptionTypes, all_checked, flag
from scotopic.options.methods import METHOD_OPTIONS
from scotopic.options.models import check_allowed, is_dinov2, names_code, takes_weights
from scotopic.options.noise import with_sensor_spelt_out
from scotopic.options.noise_conflicts import check_noise, check_resizing, superseded_by
from scotopic.options.train import ADAPTIVE, CLIPPED_SCHEDULES, COMMON_OPTIONS, CROSS_ENTROPY
from scotopic.runs.config import read_options
from scotopic.training.curves import check_tensorboard

log = logging.getLogger(__name__)

TRAIN_OPTIONS = COMMON_OPTIONS | METHOD_OPTIONS


NEED_WEIGHTS = ("weights", "freeze")


def options_for(*methods: object) -> OptionTypes:
    """Return `TRAIN_OPTIONS` and those of the user's classes among `methods`, importing these."""
    known = dict(TRAIN_OPTIONS)
    for name in methods:
        if isinstance(name, str) and names_code(name):
            known |= options_of(method_class(name))
    return known


class Everything:
    """As the names of code that may be imported: --allow-code."""

    def __contains__(self, name: object) -> bool:
        return True


def options_in(config: Path, trusted: Container[object]) -> Options:
    """Read and check a config file. A method of the user's must be among the `trusted`."""
    options = read_options(config)
    check_allowed(options.get("method"), config, allowed=options.get("method") in trusted)
    try:
        return all_checked(options, options_for(options.get("method")))
    except InputError as error:
        raise InputError(f"In {config}: {error}") from None


def given_options(
    config: str | os.PathLike[str] | None, options: Options, *, allow_code: bool
) -> tuple[Options, Container[object]]:
    """Check `options` and lay them over the config file's. Also return the importable methods."""
    trusted = Everything() if allow_code else [options.get("method")]
    stored = {} if config is None else options_in(Path(config).expanduser(), trusted)
    known = options_for(options.get("method") or stored.get("method"))
    return overridden(stored, all_checked(with_sensor_spelt_out(options), known)), trusted


def overridden(config: Options, flags: Options) -> dict[str, Any]:
    """Lay `flags` over a config file's options, and drop those that no longer apply."""
    check_resizing(config, flags)
    idle = superseded_by(flags)
    if flags.get("method") == AUTO and config.get("method", AUTO) != AUTO:
        log.warning("The config is of another method, and its options override auto's recipe.")
    if "method" in flags:
        taken = (*COMMON_OPTIONS, *own_options(flags["method"]))
        idle += [option for option in config if option not in taken]
    if flags.get("optimizer") in ADAPTIVE:
        idle.append("momentum")
    if flags.get("loss", CROSS_ENTROPY) != CROSS_ENTROPY:
        idle.append("label_smoothing")
    if "schedule" in flags and flags["schedule"] not in CLIPPED_SCHEDULES:
        idle.append("tail_index")
    model = flags.get("model")
    if model and model != config.get("model") and not takes_weights(model):
        idle += NEED_WEIGHTS
    if "model" in config and flags.get("model", config["model"]) != config["model"]:
        log.warning("The config is of another model, and its rate, epochs and augmentation stay.")
        idle += ["network_size", "width"]
        if config.get("exposure") != "none":
            idle.append("exposure")
    if config.get("probe") and _rules_out_probe(config, flags):
        idle += ["probe", "epochs"] if config.get("epochs") == 1 else ["probe"]
    if dropped := [option for option in idle if option in config and option not in flags]:
        log.info("These options of the config no longer apply: %s.", ", ".join(dropped))
    return {name: value for name, value in config.items() if name not in idle} | dict(flags)


def _rules_out_probe(config: Options, flags: Options) -> bool:
    """Tell whether `flags` ask for other training than the linear probe of `config`."""
    changed = {name for name, value in flags.items() if value != config.get(name)}
    method = flags.get("method", AUTO)
    can_follow = method != "critic" and "first_epochs" not in own_options(method)
    if method == AUTO or (can_follow and config.get("epochs") != 1):
        changed.discard("method")
    if is_dinov2(flags.get("model", "")):
        changed.discard("model")
    return bool(changed & {"method", "model", "weights", "teacher", "loss", "probe"})


def check(given: Options) -> None:
    """Refuse options that conflict whatever the task and the data, before the data is read."""
    check_noise(given)
    values = {"method": "auto", **given}
    own = own_options(values["method"])
    for option in values:
        if option not in COMMON_OPTIONS and option not in own:
            raise InputError(
                f"{flag(option)} does not apply to --method {values['method']}. "
                f"Drop it, or choose a method that takes it: {', '.join(takers_of(option))}."
            )
    if "momentum" in values and values.get("optimizer") in ADAPTIVE:
        raise InputError(
            f"--momentum does not apply to --optimizer {values['optimizer']}. Drop it, or use sgd."
        )
    _check_schedule(values)
    if values.get("tensorboard"):
        check_tensorboard()


def _check_schedule(values: Options) -> None:
    if values.get("schedule") in CLIPPED_SCHEDULES and "clip" not in values:
        raise InputError(f"--schedule {values['schedule']} is one of clipped SGD. Add --clip.")
    if values.get("schedule") not in CLIPPED_SCHEDULES and "tail_index" in values:
        raise InputError("--tail-index needs --schedule convex or nonconvex. Drop it, or add one.")
