from dataclasses import replace

import numpy as np
import pytest

import scotopic
from scotopic import InputError
from scotopic.options.checks import validate_options
from scotopic.planning.recipes import resolve
from scotopic.planning.user_options import TRAIN_OPTIONS
from scotopic.tasks.classify.outline import RECIPE

from helpers import UNTRIED, arrays, pictures, plan


def resolved(**given):
    return resolve(RECIPE, validate_options(given, TRAIN_OPTIONS)).flat()


def test_a_published_method_gets_the_papers_recipe():
    paper = {"lr": 0.03, "momentum": 0.9, "weight_decay": 5e-4, "epochs": 200, "batch_size": 100}
    paper |= {"optimizer": "sgd", "schedule": "paper", "flip": True, "rho": 0.05, "eta": 0.01}
    assert paper.items() <= resolved(method="sharpdro").items()


@pytest.mark.parametrize(
    ("given", "method", "degrade", "announced"),
    [
        ({}, "erm", True, False),
        ({"mix": "poisson"}, "erm", True, False),
        ({"degrade": False}, "erm", False, False),
        ({"corruption": "none"}, "erm", False, False),
        ({"group": ("label",), "mix": "poisson"}, "group-balanced", True, False),
        ({"method": "erm"}, "erm", False, False),
        ({"method": "sharpdro-agnostic"}, "sharpdro-agnostic", False, False),
        ({"method": "groupdro"}, "groupdro", True, True),
        ({"method": "groupdro", "mix": "poisson"}, "groupdro", False, False),
    ],
)
def test_who_degrades(given, method, degrade, announced, caplog):
    options = plan(arrays(), UNTRIED | validate_options(given, TRAIN_OPTIONS)).options.flat()
    assert (options["method"], options["degrade"]) == (method, degrade)
    assert ("--degrade is on" in caplog.text) == announced
    assert resolved(**options) == options


@pytest.mark.parametrize(
    ("given", "parts"),
    [
        ({}, (0.1, 0.0625, 0.15)),
        ({"degrade": False}, (0.1, 0.0625, 0)),
        ({"tilt": 0.0, "shift": 0.0, "lr": 0.2}, (0.2, 0, 0)),
        ({"model": "torch.nn:Linear"}, (0.03, 0.0625, 0.15)),
        ({"method": "erm", "degrade": True}, (0.03, 0, 0)),
    ],
)
def test_the_parts_of_auto_go_only_where_they_apply(given, parts):
    options = resolved(**given)
    assert tuple(options[name] for name in ("lr", "shift", "tilt")) == parts


def test_adamw_has_its_own_defaults():
    options = resolved(optimizer="adamw")
    assert (options["lr"], "momentum" in options) == (0.001, False)


def test_numpy_scalars_become_plain_values():
    options = resolved(seed=np.int64(3), lr=np.float64(0.5), weight_decay=0)
    assert [type(options[name]) for name in ("seed", "lr", "weight_decay")] == [int, float, float]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 3}, "Did you mean epochs"),
        ({"method": "erm", "tilt": 0.5}, "--tilt.*Add --degrade"),
        ({"epochs": True}, "--epochs.*integer"),
        ({"lr": "0.1"}, "--lr.*number"),
        ({"degrade": "no"}, "--degrade.*boolean"),
        ({"resume": True, "overwrite": True}, "Choose one"),
        ({"config": "missing.toml"}, "Cannot read missing.toml"),
    ],
)
def test_bad_keywords_are_refused_before_the_data_is_read(tmp_path, options, message):
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.train("missing", tmp_path, **options)


@pytest.mark.parametrize(
    ("sizes", "given", "method", "warned"),
    [
        ([190, 10], {}, "group-balanced", False),
        ([190, 10], {"degrade": False}, "groupdro", False),
        ([190, 10], {"method": "groupdro"}, "groupdro", False),
        ([199, 1], {}, "groupdro", True),
        ([199, 1], {"method": "erm"}, "erm", False),
        ([5] * 8, {}, "groupdro", False),
        ([500, 10], {}, "groupdro", False),
        ([200] + [10] * 10, {}, "groupdro", False),
    ],
)
def test_auto_resamples_only_groups_that_can_bear_it(sizes, given, method, warned, monkeypatch):
    monkeypatch.setattr("scotopic.tasks.classify.task.balancing_helps", lambda *_: True)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    images, _ = pictures(200)
    data = {"x_train": images[: len(groups)], "y_train": np.arange(len(groups)) % 3}
    data |= {"group_train": groups}
    for split, seed in (("val", 1), ("test", 2)):
        data[f"x_{split}"], data[f"y_{split}"] = pictures(2, seed=seed)
        data[f"group_{split}"] = np.arange(6) % 2
    prepared = plan(data, UNTRIED | given, progress=False)
    assert prepared.options.method == method
    assert any("a group of a few images" in note for note in prepared.notes) == warned
    assert plan(data, prepared.options.flat(), progress=False).options == prepared.options


def test_a_tilt_that_resampling_would_undo_is_refused():
    with pytest.raises(InputError, match="draws the severities evenly"):
        resolved(method="group-balanced", tilt=0.5)
    assert resolved(method="group-balanced", tilt=0.5, degrade=True, group=("site",))["tilt"] == 0.5


def test_the_sensor_does_not_depend_on_how_many_images_train():
    rng = np.random.default_rng(0)
    light = np.kron(rng.uniform(0.1, 0.8, (100, 2, 2)), np.ones((16, 16)))
    data = rng.poisson(light * 200).astype(np.uint8), np.arange(100) % 2
    given = {"corruption": "sensor", "stops": (1, 2, 3, 4, 5), "precision": "float32", "lr": 0.1}
    whole, part = (plan(data, given | more, progress=False) for more in ({}, {"per_class": 12}))
    assert len(part.train) == 24
    assert replace(part.options, per_class=None) == whole.options
