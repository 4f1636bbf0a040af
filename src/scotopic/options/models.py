"""The names that `--model` accepts, and the checks that need only the name."""

import re
from collections.abc import Sequence

from scotopic.errors import InputError, suggest
from scotopic.options.checks import Options

SMALL, FAST, DINOV2, UNET = "small", "fast", "dinov2", "unet"
DINOV2_BASE = "dinov2-base"
TIMM = "timm:"
STUDENT = "timm:mobilenetv4_conv_small.e2400_r224_in1k"

LARGEST_FOR_SMALL = 64  # The longest side, in pixels, for which `fast` or `small` is the default.
DEFAULT_FAST_WIDTH = 32  # The default number of channels in the first stage of `fast`.

_OPTIMIZER_OPTIONS = {"lr", "optimizer", "momentum", "weight_decay", "clip"}


def default_model(shape: Sequence[int], given: Options) -> str:
    """Return the name of the default network for images of `shape`, which is (C, H, W).

    Images of up to 64 pixels get a built-in network, `fast` or `small`. Larger ones get a
    pretrained ResNet-18, or MobileNetV4 if the options `given` include a teacher to distil.
    """
    larger = STUDENT if given.get("teacher") else "timm:resnet18"
    return default_built_in_model(given) if max(shape[1:]) <= LARGEST_FOR_SMALL else larger


def default_built_in_model(given: Options) -> str:
    """Choose between the built-in networks `fast` and `small`, and return the name.

    `fast` needs its own optimizer. It is therefore chosen only if the user has set no optimizer
    option and no method, since the published methods keep their own optimizer settings.
    """
    optimizer_is_free = (
        given.get("method", "auto") == "auto" and not given.keys() & _OPTIMIZER_OPTIONS
    )
    return FAST if optimizer_is_free else SMALL


def is_timm_model(name: str) -> bool:
    """Return whether `name` is a timm model, such as `timm:resnet18`."""
    return name.startswith(TIMM)


def is_dinov2(name: str) -> bool:
    """Return whether the model `name` is `dinov2` or `dinov2-base`."""
    return name in (DINOV2, DINOV2_BASE)


def has_published_weights(name: str) -> bool:
    """Return whether the model starts from downloaded weights, as DINOv2 and timm models do."""
    return is_dinov2(name) or is_timm_model(name)


def is_import_path(name: str) -> bool:
    """Return whether `name` refers to the user's Python code, as in `package.module:name`."""
    return ":" in name and not is_timm_model(name)


def takes_weights(model: str) -> bool:
    """Return whether the model can load a file of pretrained weights. Built-in networks cannot."""
    return has_published_weights(model) or is_import_path(model)


def check_code_allowed(name: object, source: object, *, allowed: bool) -> None:
    """Raise an `InputError` if `name` refers to Python code and importing it is not `allowed`.

    `source` is the config or model file that contains the name. Such a file may come from anyone,
    so its code is imported only with the user's permission.
    """
    if isinstance(name, str) and is_import_path(name) and not allowed:
        raise InputError(
            f"{source} names {name!r}, and using it would run that Python code. "
            "If you trust it, add --allow-code (allow_code=True in Python)."
        )


def check_classifies(model: str) -> None:
    """Raise an `InputError` if `model` is not a valid name for a classifier.

    timm names and the user's own code are accepted here, because checking them requires imports.
    """
    if model not in (SMALL, FAST) and not takes_weights(model):
        depth_and_width(model)


def check_restores(model: str) -> None:
    """Raise an `InputError` unless `model` is `unet` or the user's own code."""
    if model != UNET and not is_import_path(model):
        advice = suggest(model, [UNET, "package.module:factory"])
        raise InputError(f"--model {model} cannot restore images. {advice}")


def depth_and_width(name: str) -> tuple[int, int]:
    """Parse the name of a wide ResNet, `wrn-D-W`, and return its depth D and width W.

    This is the last form that a classifier's name is tried against, so the error for any other name
    suggests all the known models.
    """
    match = re.fullmatch(r"wrn-([0-9]{1,4})-([0-9]{1,2})", name)
    if not match:
        known = [FAST, SMALL, "wrn-28-2", DINOV2, DINOV2_BASE, "timm:resnet18"]
        known.append("package.module:factory")
        raise InputError(f"--model cannot be {name!r}. {suggest(name, known)}")
    depth, width = map(int, match.groups())
    if depth < 10 or depth % 6 != 4 or width < 1:
        raise InputError(
            f"--model cannot be {name!r}. In wrn-D-W the depth D is 10, 16, 22, 28 and so on, "
            "and the width W is at least 1."
        )
    return depth, width
