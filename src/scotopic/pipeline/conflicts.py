"""Refuse options that do not go together, for models that give one answer for each image."""

from scotopic.errors import InputError
from scotopic.methods.registry import AUTO, method_class, needs_the_datas_groups
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.models import (
    FAST,
    UNET,
    check_classifies,
    is_backbone,
    is_dinov2,
    names_code,
    takes_weights,
)
from scotopic.options.noise_conflicts import OF_DEGRADING, check_not_degrading
from scotopic.options.train import CROSS_ENTROPY
from scotopic.planning.given import NEED_WEIGHTS
from scotopic.runs.weights import names_plain_file

_TAUGHT = (AUTO, "erm", "group-balanced", "groupdro")  # They take shares in place of labels.


def check_conflicts(given: Options) -> None:
    """Raise an `InputError` that names the first conflict among the options that were given."""
    method, loss = given.get("method", AUTO), given.get("loss", CROSS_ENTROPY)
    if method != AUTO and loss != CROSS_ENTROPY and (why := method_class(method).needs_logits):
        raise InputError(f"--loss {loss} does not suit --method {method}: {why}. Drop it.")
    asked = any(map(given.get, OF_DEGRADING))  # A method's class imports torch.
    if asked and not (given["degrade"] if "degrade" in given else _may_degrade(method)):
        check_not_degrading(given)
    if (
        given.get("label_smoothing")
        and given.get("loss", "mse" if method == "critic" else loss) != CROSS_ENTROPY
    ):
        raise InputError("--label-smoothing needs --loss cross-entropy. Drop it, or give that.")
    if given.get("teacher") and (method not in _TAUGHT or loss != CROSS_ENTROPY):
        raise InputError(
            f"--teacher needs cross-entropy, and one of the methods {', '.join(_TAUGHT)}. "
            "Drop it, or drop --method and --loss."
        )
    if "width" in given and given.get("model") != FAST:
        raise InputError("--width is that of the network fast. Add --model fast, or drop it.")
    if given.get("probe"):
        _check_probe(given)
    if given.get("model") == UNET:
        raise InputError("--model unet gives images, not labels. Add --task restore.")
    if "model" in given:
        _check_model(given["model"])
        _check_weights(given)


def _check_probe(given: Options) -> None:
    from scotopic.methods.staged import Staged  # It imports torch.

    if not is_dinov2(given.get("model", "")):
        raise InputError("--probe needs --model dinov2 or dinov2-base. Add one, or drop it.")
    if given.get("weights", "") and not names_plain_file(given["weights"]):
        raise InputError("--probe needs a pretrained backbone. Drop it, or drop --weights.")
    method = given.get("method", AUTO)
    if given.get("loss", "mse" if method == "critic" else CROSS_ENTROPY) != CROSS_ENTROPY:
        raise InputError("--probe needs --loss cross-entropy. Drop it, or give that.")
    if method != AUTO and issubclass(method_class(method), Staged):
        raise InputError(f"--method {method} has a first stage of its own. Drop --probe.")
    if method not in (AUTO, "erm") and given.get("epochs") == 1:
        raise InputError(
            f"--probe takes the only epoch, so --method {method} would never run. "
            "Drop --probe, or give more --epochs."
        )


def _may_degrade(method: str) -> bool:
    return method == AUTO or needs_the_datas_groups(method_class(method))


def _check_model(name: str) -> None:
    check_classifies(name)
    if is_backbone(name) or names_code(name):
        from scotopic.models.registry import factory_for

        factory_for(name)


def _check_weights(values: Options) -> None:
    weights = values.get("weights", NONE)
    of_a_run = weights != NONE and not names_plain_file(weights)
    for option in NEED_WEIGHTS:
        if values.get(option) and not takes_weights(values["model"]) and not of_a_run:
            raise InputError(
                f"{flag(option)} does not apply to --model {values['model']}, which starts from "
                "scratch. Drop it, give --weights one of your runs, or choose a pretrained model "
                "such as timm:resnet18."
            )
    if values.get("freeze") and values.get("weights") == NONE:
        raise InputError("--freeze would keep random weights. Drop it, or drop --weights none.")
