"""Refuse options of `train` that do not go together."""

from collections.abc import Mapping
from typing import Any

from scotopic.api.noise_options import check_noise
from scotopic.api.planning.given import NEED_WEIGHTS, own_options, takes_weights
from scotopic.api.restoration.recipe import ONLY_TO_RESTORE, check_restoring
from scotopic.errors import InputError
from scotopic.methods.table import (
    AUTO,
    method_class,
    needs_the_datas_groups,
    takers_of,
)
from scotopic.models import factory_for
from scotopic.models.restorer import UNET
from scotopic.options.checks import flag
from scotopic.options.data import NONE
from scotopic.options.train import CLIPPED_SCHEDULES, COMMON_OPTIONS, CROSS_ENTROPY, RESTORE
from scotopic.training.curves import check_tensorboard
from scotopic.training.device import choose_device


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
    check_tilt(values, degrading=values.get("degrade", may_degrade))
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


def _check_schedule(values: Mapping[str, Any]) -> None:
    if values.get("schedule") in CLIPPED_SCHEDULES and "clip" not in values:
        raise InputError(f"--schedule {values['schedule']} is one of clipped SGD. Add --clip.")
    if values.get("schedule") not in CLIPPED_SCHEDULES and "tail_index" in values:
        raise InputError("--tail-index needs --schedule convex or nonconvex. Drop it, or add one.")


def check_tilt(values: Mapping[str, Any], *, degrading: bool) -> None:
    if values.get("tilt") and not degrading:
        raise InputError("--tilt says how to degrade. Add --degrade, or drop it.")


def _check_loss(values: Mapping[str, Any]) -> None:
    method, loss = values["method"], values.get("loss", CROSS_ENTROPY)
    if values.get("task") == RESTORE:
        return
    if method != AUTO and loss != CROSS_ENTROPY and (why := method_class(method).needs_logits):
        raise InputError(f"--loss {loss} does not suit --method {method}: {why}. Drop it.")


def _check_weights(values: Mapping[str, Any]) -> None:
    for option in NEED_WEIGHTS:
        if values.get(option) and not takes_weights(values["model"]):
            raise InputError(
                f"{flag(option)} does not apply to --model {values['model']}, which starts from "
                "scratch. Drop it, or choose a pretrained model such as timm:resnet18."
            )
    if values.get("freeze") and values.get("weights") == NONE:
        raise InputError("--freeze would keep random weights. Drop it, or drop --weights none.")
