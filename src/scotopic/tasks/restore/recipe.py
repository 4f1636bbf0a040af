"""The default training options for restoration, and the checks that reject unsuitable ones.

Every training method gets the same defaults.
"""

import math

from scotopic.errors import InputError
from scotopic.methods.registry import AUTO, method_class
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.models import UNET, check_restores, is_import_path
from scotopic.options.train import ADAPTIVE, CROSS_ENTROPY
from scotopic.planning.recipes import Defaults, Draft, Recipe, Rule, always

_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 3000, 3, 200
_MOST_NOISY_EPOCHS, _FEWEST_NOISY_PATCHES, _MOST_PATCHES = 30, 400, 2400
_STACK_STEPS = 2000  # A step on noisy planes with neighbours takes nearly twice as long.
PATCH, LEAST_PATCH = 64, 16

_CLASSIFIER_ONLY_VALUES = {"loss": CROSS_ENTROPY, "select": "macro", "mix": "poisson"}


def _epochs(draft: Draft) -> int:
    """Choose the number of epochs that gives about the target number of steps, within limits."""
    steps = math.ceil((draft["epoch_patches"] or draft.data.examples) / draft["batch_size"])
    max_epochs = _MOST_NOISY_EPOCHS if draft["noisy"] else _MOST_EPOCHS
    target_steps = _STACK_STEPS if draft["noisy"] and draft["neighbours"] else _STEPS
    return min(max_epochs, max(_FEWEST_EPOCHS, round(target_steps / max(1, steps))))


def _epoch_patches(draft: Draft) -> int:
    """Choose the number of patches in an epoch. 0 means as many as cover the images once."""
    if draft["noisy"] and draft.data.examples < _FEWEST_NOISY_PATCHES:
        return _FEWEST_NOISY_PATCHES
    return _MOST_PATCHES if draft.data.examples > _MOST_PATCHES else 0


def _has_clean_targets(draft: Draft) -> bool:
    """Return whether the run trains on real pairs with clean targets and no corruption."""
    return not draft["noisy"] and not draft["noisy_targets"] and draft["corruption"] == NONE


def _check(given: Options) -> None:
    """Raise an `InputError` if the options that the user gave cannot be used for restoration."""
    for name, value in _CLASSIFIER_ONLY_VALUES.items():
        if given.get(name) == value:
            raise InputError(
                f"{flag(name)} {value} is for classifiers, and this run restores images. "
                "Remove that option."
            )
    check_restores(given.get("model", UNET))
    if (method := given.get("method", AUTO)) != AUTO and (why := method_class(method).needs_logits):
        raise InputError(
            f"--method {method} cannot restore images: {why}. "
            "Choose erm or critic. To improve the worst group, choose groupdro, rex or sharpdro."
        )
    noisy = (
        "--noisy-targets" if given.get("noisy_targets") else given.get("noisy") and "noisy images"
    )
    if noisy and (method == "critic" or given.get("loss") == "l1"):
        raise InputError(
            f"With {noisy}, only the mean squared error leads to the clean image. A critic "
            "would ask for noise in the output, to match the noisy targets, and the l1 loss would "
            "give the median instead of the mean. Choose another --method or --loss."
        )


_DEFAULTS = (
    Defaults("with --noisy-targets", lambda draft: draft["noisy_targets"], {"loss": "mse"}),
    Defaults(
        "with --brightness fixed", lambda draft: draft["brightness"] == "fixed", {"loss": "l1"}
    ),
    Defaults(
        "for pairs with clean targets and no corruption",
        _has_clean_targets,
        {"loss": "rmse", "schedule": "linear"},
    ),
    # The last epoch is kept, because errors in a few images' estimated brightness would outweigh
    # what the network has learned in the validation score.
    Defaults(
        "with --brightness estimate",
        lambda draft: draft["brightness"] == "estimate",
        {"select": "last"},
    ),
    Defaults("if --momentum is given", lambda draft: "momentum" in draft, {"optimizer": "sgd"}),
    Defaults(
        "for your own model", lambda draft: is_import_path(draft["model"]), {"optimizer": "adamw"}
    ),
    Defaults(
        "",
        always,
        {
            "model": UNET,
            "loss": "mse",
            "optimizer": "muon",
            "schedule": "cosine",
            "clip": 1.0,
            "batch_size": 8,
            "min_group_size": 1,
            "keep_together": True,
            "epoch_patches": Rule(
                f"enough to cover the images once, but at most {_MOST_PATCHES:,}, and at least "
                f"{_FEWEST_NOISY_PATCHES} when training on noisy images alone",
                _epoch_patches,
            ),
            "epochs": Rule(
                f"enough for {_STEPS:,} steps ({_FEWEST_EPOCHS} to {_MOST_EPOCHS} epochs); on "
                f"noisy images alone, at most {_MOST_NOISY_EPOCHS} epochs, and enough for "
                f"{_STACK_STEPS:,} steps if the model sees neighbouring planes",
                _epochs,
            ),
            "patch_size": Rule(
                f"{PATCH}, or the images' longer side if that is less, but at least {LEAST_PATCH}"
            ),
            "noisy": Rule("on for images without targets, unless a corruption is named"),
            "neighbours": Rule("2 if a stack's adjacent planes are similar, and otherwise 0"),
            "brightness": Rule(
                "fixed for your own model or a corruption other than noise; for pairs, chosen from "
                "how the targets' brightness relates to the inputs'; and otherwise follow"
            ),
            "corruption": Rule("shot_noise for clean images, and otherwise none"),
            "degrade": Rule("on if there is a corruption"),
        },
    ),
    Defaults("with adamw or muon", lambda draft: draft["optimizer"] in ADAPTIVE, {"lr": 2e-3}),
)

RECIPE = Recipe("restore", _DEFAULTS, _check)
