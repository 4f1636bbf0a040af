"""Each default that the manual or `--help-all` states is the marker that a run gets."""

import re
from pathlib import Path

import numpy as np
import pytest

from scotopic.cli.train import FIELDS
from scotopic.planning.recipes import FIELD_DEFAULTS, SHARED, Rule, format_default
from scotopic.tasks.registry import TASKS, task_named

from helpers import UNTRIED, arrays, pairs

PAGE = (Path(__file__).parents[2] / "docs/reference/defaults.md").read_text("utf-8")
AUTO_OUTSIDE_BENCHMARK = "with --method auto, outside the paper's benchmark"
PAPER = {"method": "erm", "ladder": "cifar"}
BENCHMARK = {"mix": "poisson", "ladder": "cifar"}
PROBED = UNTRIED | {"model": "dinov2"}
FAST = PAPER | {"model": "fast"}
TUNED = PAPER | {"model": "timm:resnet18"}
# For each condition in the manual, options that satisfy it and no earlier condition.
OPTIONS_BY_CONDITION = {
    "classify": {
        "": PAPER,
        "with pretrained DINOv2, unless --no-freeze is given": PAPER | {"model": "dinov2"},
        "with --method auto and DINOv2, unless it is frozen and you set a training option "
        "such as --lr; with --weights RUN, only if that is a probe and the data has 70% of its "
        "images": PROBED,
        "with --probe": PROBED,
        "with --method auto and --probe, unless --no-freeze is given": PROBED,
        "with --probe and --no-freeze": PROBED | {"freeze": False},
        "with --method auto, --probe and --no-freeze": PROBED | {"freeze": False},
        "with --method auto, frozen DINOv2 and --corruption night, unless --tilt or --spare "
        "is given or training is only a linear probe": PROBED | {"epochs": 2},
        "with --method auto and frozen DINOv2, without groups": PROBED | {"epochs": 2},
        "with a pretrained model, if --momentum is given": TUNED | {"momentum": 0.5},
        "with a pretrained model": TUNED,
        "with --method auto": BENCHMARK | {"model": "small"},
        "for small or a wide ResNet with sgd and a batch size under 64, "
        f"{AUTO_OUTSIDE_BENCHMARK}": UNTRIED,
        "with --method auto, a built-in network and --optimizer sgd": BENCHMARK
        | {"model": "small"},
        "with --model fast": FAST,
        "with --model fast, unless --momentum or the convex or nonconvex schedule is given": FAST,
        "with --model fast and cross-entropy, in the paper's benchmark": FAST | BENCHMARK,
        "with --model fast and --schedule linear, without groups": FAST,
        "with --method auto, unless --corruption is none": UNTRIED,
        "with --method auto and --degrade": UNTRIED,
        "with --method auto, --model fast, --mix poisson, --degrade and --ladder cifar": {
            "mix": "poisson",
            "ladder": "cifar",
        },
        "if the method needs groups and has none, so that the severities can serve as groups": PAPER
        | {"method": "groupdro"},
        "with --method critic": PAPER | {"method": "critic"},
        "with --optimizer adamw or muon": PAPER | {"optimizer": "adamw"},
        "with --schedule convex": PAPER | {"schedule": "convex", "clip": 1.0},
        "with --schedule convex or nonconvex": PAPER | {"schedule": "nonconvex", "clip": 1.0},
    },
    "restore": {
        "": {"corruption": "shot_noise", "brightness": "follow"},
        "for pairs with clean targets and no corruption": {"brightness": "follow"},
        "with --noisy-targets": {"noisy_targets": True},
        "if --momentum is given": {"momentum": 0.5},
        "with adamw or muon": {},
        "with --brightness fixed": {"brightness": "fixed"},
        "with --brightness estimate": {"brightness": "estimate"},
        "for your own model": {"model": "torch.nn:Identity"},
    },
}
ROWS = [(name, row) for name, task in TASKS.items() for row in task.recipe.rows]
ROWS += [("classify", row) for row in SHARED]
CONSTANTS = [
    (task, row.when, name, value)
    for task, row in ROWS
    for name, value in row.values.items()
    if not isinstance(value, Rule) and name != "method"
]


def help_of(name):
    return next(marker.help for marker in FIELDS[name][0].__metadata__ if hasattr(marker, "help"))


def table_of(name):
    """Return the manual's rows for an option."""
    flag = "--" + name.replace("_", "-")
    return "".join(re.findall(rf"(?m)^\| `{flag}` .*\n(?:\|  \|.*\n)*", PAGE))


def resolved_options(task, given, data=None):
    """Plan a run of `task` with the options `given`, and return its final options."""
    data = data or (pairs() if task == "restore" else arrays())
    return task_named(task).plan(data, given).options


@pytest.mark.parametrize(("task", "when", "name", "value"), CONSTANTS)
def test_a_stated_value_is_the_runs(task, when, name, value):
    actual = getattr(resolved_options(task, OPTIONS_BY_CONDITION[task][when]), name)
    assert actual == value
    assert f"| {format_default(actual)} | {when}" in table_of(name)


def test_the_last_value_in_the_help_is_that_of_a_published_method():
    run = resolved_options("classify", PAPER | {"flip": True})
    matches = {
        name: re.search(r"(?:Default:|otherwise) (\S+)\.( One of|$)", help_of(name))
        for name in FIELD_DEFAULTS
    }
    stated = {
        name: match[1]
        for name, match in matches.items()
        if match and getattr(run, name) is not None
    }
    assert len(stated) >= 10
    assert stated | {"device": "cpu"} == {
        name: format_default(getattr(run, name)) for name in stated
    } | {"device": "cpu"}


def labelled(count):
    """Make a tiny two-class data set with `count` training images."""
    images = np.random.default_rng(0).integers(0, 256, (count, 4, 4), np.uint8)
    part = images[:30], np.arange(30) % 2
    return {"train": (images, np.arange(count) % 2), "val": part, "test": part}


@pytest.mark.parametrize(
    ("given", "count", "name", "stated", "value"),
    [
        (UNTRIED, 2500, "batch_size", "1/50 of the training images (32 to 100)", 50),
        (
            FAST | {"batch_size": 8},
            8000,
            "lr",
            "0.19 divided by the cube root of the steps",
            0.19 / 10,
        ),
        (FAST, 15_000, "width", "48 from 15,000 images", 48),
        (UNTRIED, 800, "epochs", "enough for 1,500 steps (30 to 200 epochs)", 1500 // 25),
        (
            PROBED | {"probe": False},
            640,
            "epochs",
            "enough for 400 steps (10 to 30 epochs)",
            400 // 20,
        ),
    ],
)
def test_a_stated_rule_gives_a_classifiers_value(given, count, name, stated, value):
    assert stated in table_of(name)
    assert (
        getattr(
            resolved_options("classify", given | {"keep_together": False}, labelled(count)), name
        )
        == value
    )


def test_the_stated_rules_give_a_restorers_values():
    data = {"train": pairs(40, (128, 128)), "val": pairs(2, seed=1), "test": pairs(2, seed=2)}
    run = resolved_options("restore", {}, data)
    assert "enough for 3,000 steps (3 to 200 epochs);" in table_of("epochs")
    assert "restore: 64," in help_of("patch_size")
    assert (run.patch_size, run.epochs) == (64, 3000 // (40 * 4 // 8))
