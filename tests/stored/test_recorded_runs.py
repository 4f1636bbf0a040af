"""Runs must match their recorded configs and curves, and removing a public name needs a note."""

import importlib
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def scripts():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "scripts")
        return importlib.import_module("record_runs"), importlib.import_module("public_names")


@pytest.fixture(scope="module")
def runs(scripts):
    return scripts[0].everything()


@pytest.fixture(scope="module")
def recorded(scripts):
    return json.loads(scripts[0].RECORDED.read_text("utf-8"))


def changed_numbers(now, before):
    """Return the keys whose numbers differ between two runs by more than rounding explains.

    AVX2 and AVX-512 differ by up to 1e-4 in the critic's distance, and by 4e-6 in the rest.
    """
    return [
        key
        for key, values in before["numbers"].items()
        if now["numbers"].get(key) != pytest.approx(values, rel=1e-3)
    ]


def test_configs_splits_and_curves_are_as_recorded(scripts, runs, recorded):
    assert list(recorded) == list(runs)
    for name, run in runs.items():
        now, remedy = scripts[0].brief(run), f"{name}: if that is meant, run scripts/record_runs.py"
        assert now["options"] == recorded[name]["options"], remedy
        assert now["splits"] == recorded[name]["splits"], remedy
        assert changed_numbers(now, recorded[name]) == [], remedy


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("critic", {"critic_weight": 0.0}),
        ("benchmark", {"rho": 0.0}),
        ("benchmark", {"lr": 0.0306}),
        ("noisy targets", {"momentum": 0.9}),
    ],
)
def test_the_record_notices_a_small_change(scripts, recorded, name, change, tmp_path):
    now = scripts[0].brief(scripts[0].whole(name, tmp_path, **change))
    assert "train_loss" in changed_numbers(now, recorded[name])


def test_no_name_flag_or_key_goes_without_an_upgrade_step(scripts, runs):
    names = scripts[1]
    before, now = names.recorded(), names.current(runs.values())
    assert names.unexplained(before, now, (ROOT / "CHANGELOG.md").read_text("utf-8")) == []
    assert names.unexplained(now, before, "") == [], "Run scripts/public_names.py"


def test_regenerating_the_reference_does_not_excuse_a_lost_flag(scripts):
    names, page = scripts[1], scripts[1].reference_text()
    before = dict(names.in_reference(page))
    now = dict(names.in_reference(page.replace("--float32", "").replace("float32=False, ", "")))
    assert names.unexplained(before, now, "### Upgrading\nGive `--float32`.") == [
        "Predictor: float32",
        "predict: float32",
        "scotopic predict: --float32",
    ]
    step = "### Upgrading\n`float32` and `--float32` are removed: give `--depth 32`."
    assert names.unexplained(before, now, step) == []
