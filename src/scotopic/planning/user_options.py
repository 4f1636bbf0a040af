"""Merge the options of `train` from flags and a config file, and check them for conflicts."""

import logging
import os
from collections.abc import Container
from pathlib import Path
from typing import Any

from scotopic.errors import InputError
from scotopic.methods.registry import (
    AUTO,
    method_class,
    method_defaults,
    methods_taking,
    options_of,
)
from scotopic.options.checks import Options, OptionTypes, flag, validate_options
from scotopic.options.methods import METHOD_OPTIONS
from scotopic.options.models import check_code_allowed, is_dinov2, is_import_path, takes_weights
from scotopic.options.noise import expand_sensor_options
from scotopic.options.noise_conflicts import check_noise, check_resizing, superseded_by
from scotopic.options.train import ADAPTIVE, CLIPPED_SCHEDULES, COMMON_OPTIONS, CROSS_ENTROPY
from scotopic.runs.config import read_options
from scotopic.training.curves import check_tensorboard

log = logging.getLogger(__name__)

TRAIN_OPTIONS = COMMON_OPTIONS | METHOD_OPTIONS

# The options that apply only to a model with pretrained weights.
NEED_WEIGHTS = ("weights", "freeze")


def options_for(*methods: object) -> OptionTypes:
    """Return `TRAIN_OPTIONS`, together with the options of any user-defined `methods`.

    A user-defined method is named as `package.module:Class`, and is imported here.
    """
    known = dict(TRAIN_OPTIONS)
    for name in methods:
        if isinstance(name, str) and is_import_path(name):
            known |= options_of(method_class(name))
    return known


class Everything:
    """A container that contains every name. With `--allow-code`, it is the set of trusted code."""

    def __contains__(self, name: object) -> bool:
        return True


def options_in(config: Path, trusted: Container[object]) -> Options:
    """Read a config file, and return its validated options.

    If it names a user-defined method, that name must be in `trusted`.
    """
    options = read_options(config)
    check_code_allowed(options.get("method"), config, allowed=options.get("method") in trusted)
    try:
        return validate_options(options, options_for(options.get("method")))
    except InputError as error:
        raise InputError(f"In {config}: {error}") from None


def given_options(
    config: str | os.PathLike[str] | None, options: Options, *, allow_code: bool
) -> tuple[Options, Container[object]]:
    """Validate `options`, and merge them over those of the `config` file, if there is one.

    Return the merged options, and the names of the user-defined methods that may be imported.
    """
    trusted = Everything() if allow_code else [options.get("method")]
    stored = {} if config is None else options_in(Path(config).expanduser(), trusted)
    known = options_for(options.get("method") or stored.get("method"))
    return overridden(stored, validate_options(expand_sensor_options(options), known)), trusted


def overridden(config: Options, flags: Options) -> dict[str, Any]:
    """Return the `config` file's options overridden by `flags`, without those that stop applying.

    For example, `--optimizer adamw` drops the config's `momentum`.
    """
    check_resizing(config, flags)
    obsolete = superseded_by(flags)
    if flags.get("method") == AUTO and config.get("method", AUTO) != AUTO:
        log.warning(
            "The config is of another method, and its options override the defaults of "
            "--method auto. To let auto choose, remove options such as lr and epochs from the file."
        )
    if "method" in flags:
        accepted = (*COMMON_OPTIONS, *method_defaults(flags["method"]))
        obsolete += [option for option in config if option not in accepted]
    if flags.get("optimizer") in ADAPTIVE:
        obsolete.append("momentum")
    if flags.get("loss", CROSS_ENTROPY) != CROSS_ENTROPY:
        obsolete.append("label_smoothing")
    if "schedule" in flags and flags["schedule"] not in CLIPPED_SCHEDULES:
        obsolete.append("tail_index")
    model = flags.get("model")
    if model and model != config.get("model") and not takes_weights(model):
        obsolete += NEED_WEIGHTS
    if "model" in config and flags.get("model", config["model"]) != config["model"]:
        log.warning(
            "The config is of another model, and its learning rate, epochs and augmentation "
            "are kept. Remove them from the file to get this model's defaults."
        )
        obsolete += ["network_size", "width", "attention"]
        if config.get("exposure") != "none":
            obsolete.append("exposure")
    if config.get("probe") and _rules_out_probe(config, flags):
        obsolete += ["probe", "epochs"] if config.get("epochs") == 1 else ["probe"]
    if dropped := [option for option in obsolete if option in config and option not in flags]:
        log.info("These options of the config no longer apply: %s.", ", ".join(dropped))
    return {name: value for name, value in config.items() if name not in obsolete} | dict(flags)


def _rules_out_probe(config: Options, flags: Options) -> bool:
    """Return whether `flags` change the training so that the config's probe cannot apply."""
    changed = {name for name, value in flags.items() if value != config.get(name)}
    method = flags.get("method", AUTO)
    can_follow = method != "critic" and "first_epochs" not in method_defaults(method)
    if method == AUTO or (can_follow and config.get("epochs") != 1):
        changed.discard("method")
    if is_dinov2(flags.get("model", "")):
        changed.discard("model")
    return bool(changed & {"method", "model", "weights", "teacher", "loss", "probe"})


def check_option_conflicts(given: Options) -> None:
    """Raise an `InputError` for options that conflict whatever the task and the data are."""
    check_noise(given)
    values = {"method": "auto", **given}
    method_options = method_defaults(values["method"])
    for option in values:
        if option not in COMMON_OPTIONS and option not in method_options:
            raise InputError(
                f"{flag(option)} does not apply to --method {values['method']}. "
                f"Drop it, or choose a method that takes it: {', '.join(methods_taking(option))}."
            )
    if "momentum" in values and values.get("optimizer") in ADAPTIVE:
        raise InputError(
            f"--momentum does not apply to --optimizer {values['optimizer']}. Drop it, or use sgd."
        )
    _check_schedule(values)
    if values.get("tensorboard"):
        check_tensorboard()


def _check_schedule(values: Options) -> None:
    """Raise an `InputError` unless `--clip` and `--tail-index` suit the learning-rate schedule.

    The convex and nonconvex schedules need `--clip`, and only they accept `--tail-index`.
    """
    if values.get("schedule") in CLIPPED_SCHEDULES and "clip" not in values:
        raise InputError(
            f"--schedule {values['schedule']} is a schedule for clipped SGD, and needs a "
            "gradient norm to clip to. Add --clip."
        )
    if values.get("schedule") not in CLIPPED_SCHEDULES and "tail_index" in values:
        raise InputError("--tail-index needs --schedule convex or nonconvex. Drop it, or add one.")
