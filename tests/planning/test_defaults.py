"""Each default that the manual or `--help-all` states is the one that a run gets."""

import re
from pathlib import Path

import numpy as np
import pytest

from scotopic.cli.train import FIELDS
from scotopic.planning.recipes import OWN_DEFAULTS, SHARED, Rule, spelt
from scotopic.tasks.registry import TASKS, task_named

from helpers import UNTRIED, arrays, pairs

PAGE = (Path(__file__).parents[2] / "docs/reference/defaults.md").read_text("utf-8")
SIZED = "for auto outside the paper's benchmark"
PAPER = {"method": "erm", "ladder": "cifar"}
BENCHMARK = {"mix": "poisson", "ladder": "cifar"}
PROBED = UNTRIED | {"model": "dinov2"}
FAST = PAPER | {"model": "fast"}
TUNED = PAPER | {"model": "timm:resnet18"}
# For each condition that the manual states, options that meet it and no earlier one.
MEETING = {
    "classify": {
        "": PAPER,
        "for dinov2 with its own weights, unless --no-freeze": PAPER | {"model": "dinov2"},
        "for auto with dinov2, unless an option says how to train its frozen head": PROBED,
        "with --probe": PROBED,
        "for auto with --probe, unless --no-freeze": PROBED,
        "with --probe and --no-freeze": PROBED | {"freeze": False},
        "for auto with --probe and --no-freeze": PROBED | {"freeze": False},
        "for auto with dinov2 under night, without --probe, --tilt or --spare": PROBED
        | {"epochs": 2},
        "for auto with dinov2, without groups": PROBED | {"epochs": 2},
        "if pretrained and --momentum is given": TUNED | {"momentum": 0.5},
        "if pretrained": TUNED,
        "for auto": BENCHMARK | {"model": "small"},
        f"with small or a wide ResNet, sgd and batches under 64, {SIZED}": UNTRIED,
        "for auto with a network of ours, and sgd": BENCHMARK | {"model": "small"},
        "for fast": FAST,
        "for fast, unless --momentum or a schedule of clipped SGD is given": FAST,
        "for fast with cross-entropy, in the paper's benchmark": FAST | BENCHMARK,
        "for fast on the linear schedule, without groups": FAST,
        "for auto with a corruption": UNTRIED,
        "for auto with --degrade": UNTRIED,
        "for auto with fast, --mix poisson and --degrade, on the cifar ladder": {
            "mix": "poisson",
            "ladder": "cifar",
        },
        "for a method that needs groups and has none": PAPER | {"method": "groupdro"},
        "for critic": PAPER | {"method": "critic"},
        "with adamw or muon": PAPER | {"optimizer": "adamw"},
        "with the convex schedule": PAPER | {"schedule": "convex", "clip": 1.0},
        "with the convex or nonconvex schedule": PAPER | {"schedule": "nonconvex", "clip": 1.0},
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
    return next(one.help for one in FIELDS[name][0].__metadata__ if hasattr(one, "help"))


def table_of(name):
    """Return the manual's rows for an option."""
    flag = "--" + name.replace("_", "-")
    return "".join(re.findall(rf"(?m)^\| `{flag}` .*\n(?:\|  \|.*\n)*", PAGE))


def got(task, given, data=None):
    data = data or (pairs() if task == "restore" else arrays())
    return task_named(task).plan(data, given).options


@pytest.mark.parametrize(("task", "when", "name", "value"), CONSTANTS)
def test_a_stated_value_is_the_runs(task, when, name, value):
    found = getattr(got(task, MEETING[task][when]), name)
    assert found == value
    assert f"| {spelt(found)} | {when}" in table_of(name)


def test_the_last_value_in_the_help_is_that_of_a_published_method():
    run = got("classify", PAPER | {"flip": True})
    lasts = {
        name: re.search(r"(?:Default:|otherwise) (\S+)\.( One of|$)", help_of(name))
        for name in OWN_DEFAULTS
    }
    stated = {
        name: found[1] for name, found in lasts.items() if found and getattr(run, name) is not None
    }
    assert len(stated) >= 10
    assert stated | {"device": "cpu"} == {name: spelt(getattr(run, name)) for name in stated} | {
        "device": "cpu"
    }


def labelled(count):
    images = np.random.default_rng(0).integers(0, 256, (count, 4, 4), np.uint8)
    part = images[:30], np.arange(30) % 2
    return {"train": (images, np.arange(count) % 2), "val": part, "test": part}


@pytest.mark.parametrize(
    ("given", "count", "name", "stated", "value"),
    [
        (UNTRIED, 2500, "batch_size", "1/50 of the images (32 to 100)", 50),
        (FAST | {"batch_size": 8}, 8000, "lr", "0.19 over the cube root of an epoch", 0.19 / 10),
        (FAST, 15_000, "width", "48 from 15,000 images", 48),
        (UNTRIED, 800, "epochs", "enough for 1,500 steps (30 to 200)", 1500 // 25),
        (
            PROBED | {"probe": False},
            640,
            "epochs",
            "enough for 400 steps (10 to 30)",
            400 // 20,
        ),
    ],
)
def test_a_stated_rule_gives_a_classifiers_value(given, count, name, stated, value):
    assert stated in table_of(name)
    assert (
        getattr(got("classify", given | {"keep_together": False}, labelled(count)), name) == value
    )


def test_the_stated_rules_give_a_restorers_values():
    data = {"train": pairs(40, (128, 128)), "val": pairs(2, seed=1), "test": pairs(2, seed=2)}
    run = got("restore", {}, data)
    assert "enough for 3,000 steps (3 to 200;" in table_of("epochs")
    assert "restore: 64," in help_of("patch_size")
    assert (run.patch_size, run.epochs) == (64, 3000 // (40 * 4 // 8))
