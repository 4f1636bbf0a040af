"""The names of networks, and what a name alone tells."""

import re
from collections.abc import Sequence

from scotopic.errors import InputError, suggest
from scotopic.options.checks import Options

SMALL, FAST, DINOV2, UNET = "small", "fast", "dinov2", "unet"
DINOV2_BASE = "dinov2-base"
TIMM = "timm:"
STUDENT = "timm:mobilenetv4_conv_small.e2400_r224_in1k"

LARGEST_FOR_SMALL = 64
USUAL_WIDTH = 32  # Of `fast`.

_OF_AN_OPTIMIZER = {"lr", "optimizer", "momentum", "weight_decay", "clip"}


def default_model(shape: Sequence[int], given: Options) -> str:
    """Our own networks are made for about 32 pixels, and serve up to twice that."""
    larger = STUDENT if given.get("teacher") else "timm:resnet18"
    return own_model(given) if max(shape[1:]) <= LARGEST_FOR_SMALL else larger


def own_model(given: Options) -> str:
    """`fast` needs its own optimizer, and the published methods keep theirs."""
    free = given.get("method", "auto") == "auto" and not given.keys() & _OF_AN_OPTIMIZER
    return FAST if free else SMALL


def is_backbone(name: str) -> bool:
    return name.startswith(TIMM)


def is_dinov2(name: str) -> bool:
    return name in (DINOV2, DINOV2_BASE)


def is_published(name: str) -> bool:
    """Whether the model starts from weights that are downloaded."""
    return is_dinov2(name) or is_backbone(name)


def names_code(name: str) -> bool:
    return ":" in name and not is_backbone(name)


def takes_weights(model: str) -> bool:
    return is_published(model) or names_code(model)


def check_allowed(name: object, source: object, *, allowed: bool) -> None:
    """A file may come from anyone, so a name in it imports nothing unless the user says so."""
    if isinstance(name, str) and names_code(name) and not allowed:
        raise InputError(
            f"{source} names {name!r}, and using it would run that Python code. "
            "If you trust it, add --allow-code (allow_code=True in Python)."
        )


def check_classifies(model: str) -> None:
    """Only timm knows its own names, and only importing tells whether the user's code exists."""
    if model not in (SMALL, FAST) and not takes_weights(model):
        depth_and_width(model)


def check_restores(model: str) -> None:
    if model != UNET and not names_code(model):
        advice = suggest(model, [UNET, "package.module:factory"])
        raise InputError(f"--model {model} cannot restore images. {advice}")


def depth_and_width(name: str) -> tuple[int, int]:
    """Of `wrn-D-W`, which is what a classifier's name must be if it is no other."""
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
