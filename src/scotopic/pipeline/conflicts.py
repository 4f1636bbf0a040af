"""Reject conflicting options for tasks, such as classification, with one target per image."""

from scotopic.errors import InputError
from scotopic.methods.registry import AUTO, method_class, needs_data_groups
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.models import (
    FAST,
    UNET,
    check_classifies,
    is_dinov2,
    is_import_path,
    is_timm_model,
    takes_weights,
)
from scotopic.options.noise_conflicts import DEGRADE_OPTIONS, check_not_degrading
from scotopic.options.train import CROSS_ENTROPY
from scotopic.planning.user_options import NEED_WEIGHTS
from scotopic.runs.weights import is_plain_weights_file, is_run_path

# These methods accept class probabilities in place of labels.
_DISTILLATION_METHODS = (AUTO, "erm", "group-balanced", "groupdro")


def check_conflicts(given: Options) -> None:
    """Raise an `InputError` that names the first conflict among the options that were given."""
    method, loss = given.get("method", AUTO), given.get("loss", CROSS_ENTROPY)
    if method != AUTO and loss != CROSS_ENTROPY and (why := method_class(method).needs_logits):
        raise InputError(f"--loss {loss} does not suit --method {method}: {why}. Drop it.")
    # This is tested first, because looking up a method's class imports torch.
    tunes_degrading = any(map(given.get, DEGRADE_OPTIONS))
    if tunes_degrading and not (given["degrade"] if "degrade" in given else _may_degrade(method)):
        check_not_degrading(given)
    if (
        given.get("label_smoothing")
        and given.get("loss", "mse" if method == "critic" else loss) != CROSS_ENTROPY
    ):
        raise InputError(
            "--label-smoothing needs --loss cross-entropy. Drop --label-smoothing, or use "
            "that loss."
        )
    if given.get("teacher") and (method not in _DISTILLATION_METHODS or loss != CROSS_ENTROPY):
        raise InputError(
            "--teacher needs cross-entropy, and one of the methods "
            f"{', '.join(_DISTILLATION_METHODS)}. Drop it, or drop --method and --loss."
        )
    if "width" in given and given.get("model") != FAST:
        raise InputError("--width applies only to --model fast. Add --model fast, or drop --width.")
    if given.get("attention") and not is_dinov2(given.get("model", "")):
        raise InputError(
            "--attention needs --model dinov2 or dinov2-base. Choose one of them, or drop "
            "--attention."
        )
    if given.get("probe"):
        _check_probe(given)
    if given.get("model") == UNET:
        raise InputError("--model unet gives images, not labels. Add --task restore.")
    if "model" in given:
        _check_model(given["model"])
        _check_weights(given)


def _check_probe(given: Options) -> None:
    """Raise an `InputError` if the model, weights, loss or method cannot be used with `--probe`."""
    # These import torch.
    from scotopic.methods.staged import Staged
    from scotopic.planning.earlier_probe import stored_probe_images

    if not is_dinov2(given.get("model", "")):
        raise InputError(
            "--probe needs --model dinov2 or dinov2-base. Choose one of them, or drop --probe."
        )
    # Cross-validation would be too optimistic on a backbone that was trained on the same images.
    weights = given.get("weights")
    if weights == NONE or (is_run_path(weights) and not stored_probe_images(weights)):
        raise InputError(
            "--probe needs a pretrained backbone, or a probe whose backbone stayed frozen. "
            "Drop it, or drop --weights."
        )
    method = given.get("method", AUTO)
    if given.get("loss", "mse" if method == "critic" else CROSS_ENTROPY) != CROSS_ENTROPY:
        raise InputError(
            "--probe needs --loss cross-entropy, which is the default except for --method critic. "
            "Drop --probe, or give that loss."
        )
    if method != AUTO and issubclass(method_class(method), Staged):
        raise InputError(f"--method {method} has a first stage of its own. Drop --probe.")
    if method not in (AUTO, "erm") and given.get("epochs") == 1:
        raise InputError(
            f"--probe takes the only epoch, so --method {method} would never run. "
            "Drop --probe, or give more --epochs."
        )


def _may_degrade(method: str) -> bool:
    """Return whether `method` may turn on `--degrade` by default."""
    return method == AUTO or needs_data_groups(method_class(method))


def _check_model(name: str) -> None:
    """Raise an `InputError` if `name` is not a classifier that exists or can be imported."""
    check_classifies(name)
    if is_timm_model(name) or is_import_path(name):
        from scotopic.models.registry import factory_for

        factory_for(name)


def _check_weights(values: Options) -> None:
    """Raise an `InputError` if `--weights` or `--freeze` is given without pretrained weights."""
    weights = values.get("weights", NONE)
    is_run = weights != NONE and not is_plain_weights_file(weights)
    for option in NEED_WEIGHTS:
        if values.get(option) and not takes_weights(values["model"]) and not is_run:
            raise InputError(
                f"{flag(option)} does not apply to --model {values['model']}, which starts from "
                "scratch. Drop it, give --weights one of your runs, or choose a pretrained model "
                "such as timm:resnet18."
            )
    if values.get("freeze") and values.get("weights") == NONE:
        raise InputError("--freeze would keep random weights. Drop it, or drop --weights none.")
