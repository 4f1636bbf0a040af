"""Set the defaults of models that give one answer for each image."""

import math

from scotopic.options.checks import Options
from scotopic.options.data import NONE
from scotopic.options.models import (
    FAST,
    LARGEST_FOR_SMALL,
    STUDENT,
    USUAL_WIDTH,
    is_backbone,
    is_dinov2,
    is_published,
    takes_weights,
)
from scotopic.options.noise import NIGHT
from scotopic.options.noise_conflicts import OF_DEGRADING
from scotopic.options.train import CLIPPED_SCHEDULES, CROSS_ENTROPY, FLOAT32
from scotopic.pipeline.conflicts import check_conflicts
from scotopic.planning.given import NEED_WEIGHTS
from scotopic.planning.recipes import Defaults, Draft, Recipe, Rule, always
from scotopic.runs.weights import names_plain_file

TINY_GROUP = 10

# Resampling is left to groups whose images it draws between these numbers of times an epoch.
_DRAWS = (1 / 5, 20)
# AdamW's rate for a head alone, for networks with BatchNorm, and for the touchier others.
_FINE_TUNING_RATES = {
    "dinov2": 1e-3,
    "head": 3e-3,
    "batch_norm": 1e-3,
    "other": 5e-5,
    "after_probe": 1e-5,
}
_SGD_OVER_ADAMW = 20
_SMALL_BATCH = 64  # Below it `small` may die at the full rate.
_WIDTHS = ((30_000, 64), (15_000, 48))  # Of `fast`, from so many images on.
OF_GRADIENT_STEPS = (
    *("epochs", "batch_size", "optimizer", "lr", "momentum", "weight_decay", "clip"),
    *("schedule", "average", "label_smoothing", "degrade", "flip", "shift", *OF_DEGRADING),
)
_SIZED = "for auto outside the paper's benchmark"


def is_head_only(values: Options) -> bool:
    """Tell whether the options give a frozen DINOv2 backbone, of which only the head trains."""
    return bool(is_dinov2(values["model"]) and values.get("freeze", values.get("weights") != NONE))


def _starts_with_probe(draft: Draft) -> bool:
    """Tell whether `auto` fits a probe. It does not where the user says how to train the head."""
    weights = draft["weights"]
    if not (draft.auto and is_dinov2(draft["model"])) or draft["teacher"]:
        return False
    if draft["loss"] != CROSS_ENTROPY or (weights and not names_plain_file(weights)):
        return False
    if not is_head_only(draft):
        return bool(draft["epochs"] > 1)
    return not (draft.data.balance_groups or any(map(draft.get, OF_GRADIENT_STEPS)))


def _is_pretrained(values: Options) -> bool:
    trained = is_published(values["model"]) or any(map(values.get, NEED_WEIGHTS))
    return trained and values.get("weights") != NONE


def _fine_tuning_rate(values: Options) -> float:
    from scotopic.models.backbones import has_batch_norm

    model = values["model"]
    if values.get("freeze"):
        rate = _FINE_TUNING_RATES["dinov2" if is_dinov2(model) else "head"]
    elif values.get("probe"):
        rate = _FINE_TUNING_RATES["after_probe"]
    elif not takes_weights(model) or (is_backbone(model) and has_batch_norm(model)):
        rate = _FINE_TUNING_RATES["batch_norm"]
    else:
        rate = _FINE_TUNING_RATES["other"]
    return rate if values["optimizer"] != "sgd" else round(rate * _SGD_OVER_ADAMW, 6)


def _is_fast(draft: Draft) -> bool:
    return draft["model"] == FAST and not _is_pretrained(draft)


def _width(draft: Draft) -> int:
    return next((width for images, width in _WIDTHS if draft.data.examples >= images), USUAL_WIDTH)


def _muon_rate(draft: Draft) -> float:
    """It must not depend on the epochs, which `compare --budget` sets afterwards."""
    return min(0.028, float(f"{0.19 / max(1, draft.steps_per_epoch) ** (1 / 3):.2g}"))


def _is_sized(draft: Draft) -> bool:
    """Whether the batch and the epochs follow the data, so that few images get enough steps."""
    return draft.auto and bool(draft.data.examples) and not draft.data.benchmark


def _is_ours_with_sgd(draft: Draft) -> bool:
    """auto's rates were measured on our own networks, so only those get them."""
    return draft.auto and not takes_weights(draft["model"]) and draft["optimizer"] == "sgd"


def _epochs_for(steps: int, fewest: int, most: int) -> Rule:
    def epochs(draft: Draft) -> int:
        return max(fewest, min(most, math.ceil(steps / max(1, draft.steps_per_epoch))))

    return Rule(f"enough for {steps:,} steps ({fewest} to {most})", epochs)


def _batch_for(batches: int, least: int, most: int) -> Rule:
    def size(draft: Draft) -> int:
        return min(max(draft.data.examples // batches, least), most)

    return Rule(f"1/{batches} of the images ({least} to {most})", size)


def _method_for_groups(draft: Draft) -> str:
    if not (sizes := draft.data.group_sizes) or not draft["degrade"] or min(sizes) < TINY_GROUP:
        return "groupdro"
    each = sum(sizes) / len(sizes)
    even = _DRAWS[0] <= each / max(sizes) and each / min(sizes) <= _DRAWS[1]
    return "group-balanced" if even else "groupdro"


_ROWS = (
    Defaults(
        "with --teacher",
        lambda draft: draft["teacher"],
        {"model": Rule(f"{STUDENT} above {LARGEST_FOR_SMALL} pixels")},
    ),
    # A step takes half as long again in bfloat16.
    Defaults(
        "for the MobileNetV4 of --teacher, on a CPU",
        lambda draft: draft["model"] == STUDENT and draft["device"] == "cpu",
        {"precision": Rule(FLOAT32, lambda _: FLOAT32)},
    ),
    Defaults(
        "for auto with dinov2, unless an option says how to train its frozen head",
        _starts_with_probe,
        {"probe": True},
    ),
    Defaults("with --probe", lambda draft: draft["probe"], {"select": "last"}),
    Defaults(
        "for auto with --probe, unless --no-freeze",
        lambda draft: draft.auto and draft["probe"] and is_head_only(draft),
        {"epochs": 1},
    ),
    Defaults(
        "with --probe and --no-freeze",
        lambda draft: draft["probe"] and not is_head_only(draft),
        {"epochs": 5, "batch_size": 16, "schedule": "linear"},
    ),
    Defaults(
        "for auto with --probe and --no-freeze",
        lambda draft: draft.auto and draft["probe"] and not is_head_only(draft),
        {"label_smoothing": 0.1, "clip": 1.0},
    ),
    # Nothing varies, so that the features are computed once.
    Defaults(
        "for dinov2 with its own weights, unless --no-freeze",
        is_head_only,
        {"freeze": True, "flip": False, "shift": 0.0, "schedule": "cosine"},
    ),
    # `planning.py` and the task find the values of the next four rows in the images.
    Defaults(
        "for auto or under night, outside the paper's benchmark",
        always,
        {"exposure": Rule("log (gain if pretrained, none if light is the label)")},
    ),
    Defaults("outside the paper's benchmark", always, {"flip": Rule("as a trial finds")}),
    Defaults(
        _SIZED,
        always,
        {
            "model": Rule(
                "the best on held-out images, unless --lr, --weights or --freeze is given"
            ),
            "network_size": Rule("what --budget allows a probe; 64 if fast wins on larger images"),
        },
    ),
    Defaults(
        "",
        always,
        {
            "model": Rule(
                f"timm:resnet18 above {LARGEST_FOR_SMALL} pixels; up to that, fast for auto "
                "without an option of the optimizer, and else small"
            ),
            "corruption": Rule("night, or shot_noise with --ladder or --mix poisson"),
            "keep_together": Rule("on, except in the paper's benchmark"),
            "calibrate": Rule("on, except in the paper's benchmark"),
            "robust_light": Rule(
                "on, except in the paper's benchmark", lambda draft: not draft.data.benchmark
            ),
        },
    ),
    # The gain does the work of `night`. Another corruption is there to be trained on.
    Defaults(
        "for auto with dinov2 under night, without --probe, --tilt or --spare",
        lambda draft: (
            draft.auto
            and not (draft["probe"] and draft["epochs"] == 1)
            and is_head_only(draft)
            and draft["corruption"] == NIGHT
            and not any(draft[name] for name in OF_DEGRADING)
        ),
        {"degrade": False},
    ),
    # A few hundred validation images pick a lucky early epoch more often than a better one.
    Defaults(
        "for auto with dinov2, without groups",
        lambda draft: draft.auto and is_head_only(draft) and not draft.grouped,
        {"select": "last"},
    ),
    Defaults(
        "if pretrained and --momentum is given",
        lambda draft: _is_pretrained(draft) and "momentum" in draft,
        {"optimizer": "sgd"},
    ),
    Defaults(
        "if pretrained",
        _is_pretrained,
        {
            "batch_size": 32,
            "optimizer": "adamw",
            "lr": Rule("one that suits the model", _fine_tuning_rate),
        },
    ),
    Defaults(
        "if pretrained, with --teacher",
        lambda draft: draft["teacher"] and _is_pretrained(draft),
        {"epochs": _epochs_for(1000, 12, 60)},
    ),
    Defaults(
        f"if pretrained, {_SIZED}",
        lambda draft: _is_sized(draft) and _is_pretrained(draft),
        {"epochs": _epochs_for(400, 10, 30)},
    ),
    Defaults("if pretrained", _is_pretrained, {"epochs": 10}),
    Defaults(
        "for fast",
        _is_fast,
        {
            "width": Rule(f"{USUAL_WIDTH} (48 from 15,000 images, 64 from 30,000)", _width),
            "batch_size": _batch_for(50, 32, 128),
            "epochs": _epochs_for(1200, 25, 100),
            "schedule": "linear",
            "shift": 0.0625,
        },
    ),
    Defaults(
        "for fast, unless --momentum or a schedule of clipped SGD is given",
        lambda draft: (
            _is_fast(draft)
            and "momentum" not in draft
            and draft["schedule"] not in CLIPPED_SCHEDULES
        ),
        {"optimizer": "muon"},
    ),
    Defaults(
        "for fast with muon",
        lambda draft: _is_fast(draft) and draft["optimizer"] == "muon",
        {"lr": Rule("0.19 over the cube root of an epoch's steps (at most 0.028)", _muon_rate)},
    ),
    # It would cap the confidences of a model that is put to use.
    Defaults(
        "for fast with cross-entropy, in the paper's benchmark",
        lambda draft: (
            _is_fast(draft)
            and draft.data.benchmark
            and draft["loss"] == CROSS_ENTROPY
            and draft.get("method") != "critic"
        ),
        {"label_smoothing": 0.2},
    ),
    # It learns most as its rate falls to zero.
    Defaults(
        "for fast on the linear schedule, without groups",
        lambda draft: _is_fast(draft) and draft["schedule"] == "linear" and not draft.grouped,
        {"select": "last"},
    ),
    Defaults(
        f"with small or a wide ResNet, {_SIZED}",
        lambda draft: _is_sized(draft) and not takes_weights(draft["model"]),
        {"batch_size": _batch_for(50, 32, 100)},
    ),
    Defaults(_SIZED, _is_sized, {"epochs": _epochs_for(1500, 30, 200)}),
    Defaults(
        "for auto", lambda draft: draft.auto, {"epochs": 30, "schedule": "cosine", "shift": 0.0625}
    ),
    Defaults(
        f"with small or a wide ResNet, sgd and batches under {_SMALL_BATCH}, {_SIZED}",
        lambda draft: (
            _is_sized(draft) and _is_ours_with_sgd(draft) and draft["batch_size"] < _SMALL_BATCH
        ),
        {"lr": 0.05},
    ),
    Defaults("for auto with a network of ours, and sgd", _is_ours_with_sgd, {"lr": 0.1}),
    Defaults(
        "for auto with a corruption",
        lambda draft: draft.auto and draft["corruption"] != NONE,
        {"degrade": True},
    ),
    Defaults(
        "for auto with --degrade", lambda draft: draft.auto and draft["degrade"], {"tilt": 0.15}
    ),
    # Such mild noise is soon learnt, and with more of it the clean images fall behind.
    Defaults(
        "for auto with fast, --mix poisson and --degrade, on the cifar ladder",
        lambda draft: (
            draft.auto
            and _is_fast(draft)
            and draft["degrade"]
            and (draft["mix"], draft["ladder"]) == ("poisson", "cifar")
        ),
        {"spare": 0.6},
    ),
    Defaults(
        "for auto with groups, if that beats erm in a trial",
        lambda draft: draft.auto and draft.grouped and draft.data.balance_groups,
        {
            "method": Rule(
                "group-balanced if they can bear resampling, else groupdro", _method_for_groups
            )
        },
    ),
)


def recipe_for(task: str) -> Recipe:
    return Recipe(task, _ROWS, check_conflicts)
