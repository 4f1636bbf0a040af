import sys

import pytest
import torch

import scotopic
from scotopic.cli import main

from helpers import QUICK, arrays, assert_identical, weights_of

CODE = """
from torch import nn

class Flat(nn.Module):
    def forward(self, images):
        return images.view(len(images), -1)

def linear(num_classes, in_chans):
    return nn.Sequential(Flat(), nn.Linear(in_chans * 108, 8), nn.Linear(8, num_classes))

def by_place(outputs):
    return linear(outputs, 3)

def too_wide(outputs):
    return linear(outputs + 1, 3)
"""


@pytest.fixture(autouse=True)
def _a_module_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_nets.py").write_text(CODE)
    yield
    sys.modules.pop("own_nets", None)


@pytest.mark.parametrize("name", ["linear", "by_place"])
def test_a_factory_trains_and_loads(name):
    run = scotopic.train(arrays(), "run", model=f"own_nets:{name}", **QUICK)
    assert run.results["test"]["groups"]["0"]["value"] > 0.9
    assert scotopic.load(run, allow_code=True)(torch.rand(1, 3, 9, 12)).shape == (1, 3)


def test_no_stored_name_imports_code_unless_allowed(tmp_path, capsys):
    run = scotopic.train(arrays(), "run", model="own_nets:linear", **QUICK)
    del sys.modules["own_nets"]
    for attempt in (
        lambda: scotopic.load(run),
        lambda: scotopic.evaluate(run, arrays(), "out"),
        lambda: scotopic.train(arrays(), "again", config="run/config.toml"),
        lambda: scotopic.train(arrays(), "run", resume=True),
    ):
        with pytest.raises(scotopic.InputError, match="own_nets:linear.*--allow-code"):
            attempt()
    assert main(["predict", "run", "run/samples.png", "--out", "a.csv"]) == 2
    assert "own_nets" not in sys.modules
    assert main(["predict", "run", "run/samples.png", "--out", "a.csv", "--allow-code"]) == 0
    again = scotopic.train(arrays(), "again", config="run/config.toml", allow_code=True)
    assert_identical(weights_of(again), weights_of(run))


def test_a_config_cannot_allow_itself(tmp_path):
    (tmp_path / "c.toml").write_text('model = "own_nets:linear"\nallow_code = true\n')
    with pytest.raises(scotopic.InputError, match="no option 'allow_code'"):
        scotopic.train(arrays(), "run", config="c.toml")


def test_weights_and_freezing_work_for_a_factory(tmp_path):
    theirs = {"1.weight": torch.rand(8, 324), "1.bias": torch.rand(8), "2.bias": torch.rand(99)}
    torch.save(theirs, "w.pt")
    run = scotopic.train(
        arrays(), "run", model="own_nets:linear", weights="w.pt", freeze=True, **QUICK
    )
    assert_identical(weights_of(run)["network.1.weight"], theirs["1.weight"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("own_nets:too_wide", r"gives \[2, 4\].*not the logits \[2, 3\]"),
        ("own_nets:Flat", "failed on images.*num_classes"),
        ("own_nets:missing", "Cannot import"),
        ("no_such_module:make", "Cannot import"),
    ],
)
def test_a_factory_that_does_not_fit_is_refused(name, message):
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.train(arrays(), "run", model=name, **QUICK)
