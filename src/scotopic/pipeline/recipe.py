"""The table of default options for tasks with one target per image, such as classification.

"Auto" here means `--method auto`, and "the benchmark" is the SharpDRO paper's, which `--mix
poisson` selects. `planning/recipes.py` explains how the rows are applied.
"""

import math

from scotopic.options.checks import Options
from scotopic.options.data import NONE
from scotopic.options.models import (
    DEFAULT_FAST_WIDTH,
    FAST,
    LARGEST_FOR_SMALL,
    STUDENT,
    has_published_weights,
    is_dinov2,
    is_timm_model,
    takes_weights,
)
from scotopic.options.noise import NIGHT
from scotopic.options.noise_conflicts import DEGRADE_OPTIONS
from scotopic.options.train import CLIPPED_SCHEDULES, CROSS_ENTROPY, FLOAT32
from scotopic.pipeline.conflicts import check_conflicts
from scotopic.planning.recipes import Defaults, Draft, Recipe, Rule, always
from scotopic.planning.user_options import NEED_WEIGHTS
from scotopic.runs.weights import is_plain_weights_file

TINY_GROUP = 10  # A group with fewer training images is too small to resample.

# Groups are balanced by resampling only if that draws each image between these numbers of times per
# epoch.
_DRAWS_PER_EPOCH = (1 / 5, 20)
# AdamW's learning rates for fine-tuning.
_FINE_TUNING_RATES = {
    "dinov2": 1e-3,  # Only its last layer.
    "earlier_probe": 1e-4,  # The same, from a fitted probe. A higher rate would undo the fit.
    "head": 3e-3,  # The last layer of another model.
    "batch_norm": 1e-3,
    "other": 5e-5,  # Networks without BatchNorm are more sensitive.
    "after_probe": 1e-5,  # All layers, after this run's own linear probe.
}
_SGD_TO_ADAMW_RATIO = 20
_SMALL_BATCH = 64  # With smaller batches, `small` may stop learning at the full learning rate.
_FAST_WIDTHS = ((30_000, 64), (15_000, 48))  # Pairs of (minimum number of images, width of `fast`).
GRADIENT_TRAINING_OPTIONS = (
    *("epochs", "batch_size", "optimizer", "lr", "momentum", "weight_decay", "clip"),
    *("schedule", "average", "label_smoothing", "degrade", "flip", "shift", *DEGRADE_OPTIONS),
)
_AUTO_OUTSIDE_BENCHMARK = "with --method auto, outside the paper's benchmark"


def is_head_only(values: Options) -> bool:
    """Return whether the options select DINOv2 with a frozen backbone, so only its head trains.

    Unless `freeze` is set either way, the backbone is frozen if it has pretrained weights.
    """
    return bool(is_dinov2(values["model"]) and values.get("freeze", values.get("weights") != NONE))


def _starts_with_probe(draft: Draft) -> bool:
    """Return whether `--method auto` should begin by fitting a linear probe on DINOv2.

    It does not if the user set options for training the frozen model's head by gradient descent.
    Nor does it replace the last layer of an earlier run, unless the data has that run's images too.
    """
    weights = draft["weights"]
    if not (draft.auto and is_dinov2(draft["model"])) or draft["teacher"]:
        return False
    if draft["loss"] != CROSS_ENTROPY:
        return False
    earlier = draft.data.earlier_probe
    if weights and not (is_plain_weights_file(weights) or (earlier and earlier.is_replaceable)):
        return False
    if not is_head_only(draft):
        return bool(draft["epochs"] > 1)
    return not (draft.data.balance_groups or any(map(draft.get, GRADIENT_TRAINING_OPTIONS)))


def _is_pretrained(values: Options) -> bool:
    """Return whether the model starts from trained weights instead of random ones."""
    trained = has_published_weights(values["model"]) or any(map(values.get, NEED_WEIGHTS))
    return trained and values.get("weights") != NONE


def _fine_tuning_rate(values: Draft) -> float:
    """Return the default learning rate for fine-tuning a pretrained model."""
    from scotopic.models.backbones import has_batch_norm

    model = values["model"]
    if values.get("freeze") and (probe := values.data.earlier_probe) and probe.knows_classes:
        rate = _FINE_TUNING_RATES["earlier_probe"]
    elif values.get("freeze"):
        rate = _FINE_TUNING_RATES["dinov2" if is_dinov2(model) else "head"]
    elif values.get("probe"):
        rate = _FINE_TUNING_RATES["after_probe"]
    elif not takes_weights(model) or (is_timm_model(model) and has_batch_norm(model)):
        rate = _FINE_TUNING_RATES["batch_norm"]
    else:
        rate = _FINE_TUNING_RATES["other"]
    return rate if values["optimizer"] != "sgd" else round(rate * _SGD_TO_ADAMW_RATIO, 6)


def _is_fast(draft: Draft) -> bool:
    """Return whether the model is `fast`, trained from scratch."""
    return draft["model"] == FAST and not _is_pretrained(draft)


def _width(draft: Draft) -> int:
    """Return the default width of `fast`, which grows with the number of training images."""
    return next(
        (width for images, width in _FAST_WIDTHS if draft.data.examples >= images),
        DEFAULT_FAST_WIDTH,
    )


def _muon_rate(draft: Draft) -> float:
    """Return the default learning rate of `fast` with the Muon optimizer.

    It must not depend on the number of epochs, which `compare --budget` sets afterwards.
    """
    return min(0.028, float(f"{0.19 / max(1, draft.steps_per_epoch) ** (1 / 3):.2g}"))


def _scales_with_data(draft: Draft) -> bool:
    """Return whether the batch size and the epochs should be chosen from the size of the data.

    This gives a small data set enough optimizer steps.
    """
    return draft.auto and bool(draft.data.examples) and not draft.data.benchmark


def _is_built_in_with_sgd(draft: Draft) -> bool:
    """Return whether `--method auto` is training a built-in network with SGD.

    Its learning rates were measured on the built-in networks, so only those get them.
    """
    return draft.auto and not takes_weights(draft["model"]) and draft["optimizer"] == "sgd"


def _epochs_for(steps: int, fewest: int, most: int) -> Rule:
    """Make a rule that sets enough epochs for `steps` optimizer steps, from `fewest` to `most`."""

    def epochs(draft: Draft) -> int:
        return max(fewest, min(most, math.ceil(steps / max(1, draft.steps_per_epoch))))

    return Rule(f"enough for {steps:,} steps ({fewest} to {most} epochs)", epochs)


def _batch_for(batches: int, least: int, most: int) -> Rule:
    """Make a rule that sets the batch size for `batches` batches per epoch, `least` to `most`."""

    def size(draft: Draft) -> int:
        return min(max(draft.data.examples // batches, least), most)

    return Rule(f"1/{batches} of the training images ({least} to {most})", size)


def _method_for_groups(draft: Draft) -> str:
    """Return "group-balanced" if the groups can safely be resampled, and otherwise "groupdro"."""
    if not (sizes := draft.data.group_sizes) or not draft["degrade"] or min(sizes) < TINY_GROUP:
        return "groupdro"
    mean_size = sum(sizes) / len(sizes)
    can_resample = (
        _DRAWS_PER_EPOCH[0] <= mean_size / max(sizes)
        and mean_size / min(sizes) <= _DRAWS_PER_EPOCH[1]
    )
    return "group-balanced" if can_resample else "groupdro"


_ROWS = (
    Defaults(
        "with --teacher",
        lambda draft: draft["teacher"],
        {"model": Rule(f"{STUDENT} for images above {LARGEST_FOR_SMALL} pixels")},
    ),
    # For this network, a step takes 50% longer in bfloat16.
    Defaults(
        "when training the MobileNetV4 student of --teacher on a CPU",
        lambda draft: draft["model"] == STUDENT and draft["device"] == "cpu",
        {"precision": Rule(FLOAT32, lambda _: FLOAT32)},
    ),
    Defaults(
        "with --method auto and DINOv2, unless it is frozen and you set a training option "
        "such as --lr; with --weights RUN, only if that is a probe and the data has 70% of its "
        "images",
        _starts_with_probe,
        {"probe": True},
    ),
    Defaults("with --probe", lambda draft: draft["probe"], {"select": "last"}),
    Defaults(
        "with --method auto and --probe, unless --no-freeze is given",
        lambda draft: draft.auto and draft["probe"] and is_head_only(draft),
        {"epochs": 1},
    ),
    Defaults(
        "with --probe and --no-freeze",
        lambda draft: draft["probe"] and not is_head_only(draft),
        {"epochs": 5, "batch_size": 16, "schedule": "linear"},
    ),
    Defaults(
        "with --method auto, --probe and --no-freeze",
        lambda draft: draft.auto and draft["probe"] and not is_head_only(draft),
        {"label_smoothing": 0.1, "clip": 1.0},
    ),
    # Without augmentation, the backbone's features need to be computed only once.
    Defaults(
        "with pretrained DINOv2, unless --no-freeze is given",
        is_head_only,
        {"freeze": True, "flip": False, "shift": 0.0, "schedule": "cosine"},
    ),
    # The next four rows mainly document defaults that `planning.py` and the task compute from the
    # images.
    Defaults(
        "with --method auto or --corruption night, outside the paper's benchmark",
        always,
        {
            "exposure": Rule(
                "log; gain for a pretrained model; none if the classes differ in brightness"
            )
        },
    ),
    Defaults("outside the paper's benchmark", always, {"flip": Rule("chosen by a short trial")}),
    Defaults(
        _AUTO_OUTSIDE_BENCHMARK,
        always,
        {
            "model": Rule(
                "the network that scores best on held-out images, unless --lr, --weights or "
                "--freeze is given"
            ),
            "network_size": Rule(
                "for a linear probe, the largest size that fits --budget; 64 if fast is "
                "chosen for larger images"
            ),
        },
    ),
    Defaults(
        "",
        always,
        {
            "model": Rule(
                f"timm:resnet18 for images above {LARGEST_FOR_SMALL} pixels; for smaller ones, "
                "fast with --method auto and no optimizer options, and otherwise small"
            ),
            "corruption": Rule("night, or shot_noise if --ladder or --mix poisson is given"),
            "keep_together": Rule("on, except in the paper's benchmark"),
            "calibrate": Rule("on, except in the paper's benchmark"),
            "robust_light": Rule(
                "on, except in the paper's benchmark", lambda draft: not draft.data.benchmark
            ),
        },
    ),
    # The model's brightness correction already makes up for `night`. Any other corruption was
    # presumably chosen in order to train on it.
    Defaults(
        "with --method auto, frozen DINOv2 and --corruption night, unless --tilt or --spare "
        "is given or training is only a linear probe",
        lambda draft: (
            draft.auto
            and not (draft["probe"] and draft["epochs"] == 1)
            and is_head_only(draft)
            and draft["corruption"] == NIGHT
            and not any(draft[name] for name in DEGRADE_OPTIONS)
        ),
        {"degrade": False},
    ),
    # With a few hundred validation images, the best-scoring epoch is more often a lucky early one
    # than a better one.
    Defaults(
        "with --method auto and frozen DINOv2, without groups",
        lambda draft: draft.auto and is_head_only(draft) and not draft.grouped,
        {"select": "last"},
    ),
    Defaults(
        "with a pretrained model, if --momentum is given",
        lambda draft: _is_pretrained(draft) and "momentum" in draft,
        {"optimizer": "sgd"},
    ),
    Defaults(
        "with a pretrained model",
        _is_pretrained,
        {
            "batch_size": 32,
            "optimizer": "adamw",
            "lr": Rule(
                "chosen for the kind of model, and for whether it is frozen", _fine_tuning_rate
            ),
        },
    ),
    Defaults(
        "with a pretrained model and --teacher",
        lambda draft: draft["teacher"] and _is_pretrained(draft),
        {"epochs": _epochs_for(1000, 12, 60)},
    ),
    Defaults(
        f"for a pretrained model {_AUTO_OUTSIDE_BENCHMARK}",
        lambda draft: _scales_with_data(draft) and _is_pretrained(draft),
        {"epochs": _epochs_for(400, 10, 30)},
    ),
    Defaults("with a pretrained model", _is_pretrained, {"epochs": 10}),
    Defaults(
        "with --model fast",
        _is_fast,
        {
            "width": Rule(f"{DEFAULT_FAST_WIDTH} (48 from 15,000 images, 64 from 30,000)", _width),
            "batch_size": _batch_for(50, 32, 128),
            "epochs": _epochs_for(1200, 25, 100),
            "schedule": "linear",
            "shift": 0.0625,
        },
    ),
    Defaults(
        "with --model fast, unless --momentum or the convex or nonconvex schedule is given",
        lambda draft: (
            _is_fast(draft)
            and "momentum" not in draft
            and draft["schedule"] not in CLIPPED_SCHEDULES
        ),
        {"optimizer": "muon"},
    ),
    Defaults(
        "with --model fast and --optimizer muon",
        lambda draft: _is_fast(draft) and draft["optimizer"] == "muon",
        {
            "lr": Rule(
                "0.19 divided by the cube root of the steps per epoch (at most 0.028)", _muon_rate
            )
        },
    ),
    # Label smoothing is kept to the benchmark, because it would cap the confidence of a deployed
    # model.
    Defaults(
        "with --model fast and cross-entropy, in the paper's benchmark",
        lambda draft: (
            _is_fast(draft)
            and draft.data.benchmark
            and draft["loss"] == CROSS_ENTROPY
            and draft.get("method") != "critic"
        ),
        {"label_smoothing": 0.2},
    ),
    # `fast` improves most at the very end, as its learning rate falls to zero.
    Defaults(
        "with --model fast and --schedule linear, without groups",
        lambda draft: _is_fast(draft) and draft["schedule"] == "linear" and not draft.grouped,
        {"select": "last"},
    ),
    Defaults(
        f"for small or a wide ResNet {_AUTO_OUTSIDE_BENCHMARK}",
        lambda draft: _scales_with_data(draft) and not takes_weights(draft["model"]),
        {"batch_size": _batch_for(50, 32, 100)},
    ),
    Defaults(_AUTO_OUTSIDE_BENCHMARK, _scales_with_data, {"epochs": _epochs_for(1500, 30, 200)}),
    Defaults(
        "with --method auto",
        lambda draft: draft.auto,
        {"epochs": 30, "schedule": "cosine", "shift": 0.0625},
    ),
    Defaults(
        f"for small or a wide ResNet with sgd and a batch size under {_SMALL_BATCH}, "
        f"{_AUTO_OUTSIDE_BENCHMARK}",
        lambda draft: (
            _scales_with_data(draft)
            and _is_built_in_with_sgd(draft)
            and draft["batch_size"] < _SMALL_BATCH
        ),
        {"lr": 0.05},
    ),
    Defaults(
        "with --method auto, a built-in network and --optimizer sgd",
        _is_built_in_with_sgd,
        {"lr": 0.1},
    ),
    Defaults(
        "with --method auto, unless --corruption is none",
        lambda draft: draft.auto and draft["corruption"] != NONE,
        {"degrade": True},
    ),
    Defaults(
        "with --method auto and --degrade",
        lambda draft: draft.auto and draft["degrade"],
        {"tilt": 0.15},
    ),
    # The cifar ladder's noise is mild and soon learnt. Training on more of it lowers the accuracy
    # on clean images.
    Defaults(
        "with --method auto, --model fast, --mix poisson, --degrade and --ladder cifar",
        lambda draft: (
            draft.auto
            and _is_fast(draft)
            and draft["degrade"]
            and (draft["mix"], draft["ladder"]) == ("poisson", "cifar")
        ),
        {"spare": 0.6},
    ),
    Defaults(
        "with --method auto and groups, if balancing them beats erm in a short trial",
        lambda draft: draft.auto and draft.grouped and draft.data.balance_groups,
        {
            "method": Rule(
                "group-balanced if the group sizes allow resampling, and otherwise groupdro",
                _method_for_groups,
            )
        },
    ),
)


def recipe_for(task: str) -> Recipe:
    """Return the table of defaults, with its check for conflicting options, for `task`."""
    return Recipe(task, _ROWS, check_conflicts)
