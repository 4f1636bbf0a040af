import copy

import pytest
from torch import nn

import scotopic
from scotopic.diagnosis.capacity import capacity, rademacher_bound

from helpers import QUICK, arrays, batch, weights_of


def two_layers(activation=nn.ReLU, *, bias=False):
    return nn.Sequential(nn.Flatten(), nn.Linear(32, 7, bias), activation(), nn.Linear(7, 3, bias))


def capacity_of(model, initial, **options):
    result = scotopic.diagnose(
        model, batch()[:2], measures=["capacity"], initial=initial, **options
    )
    (measured,) = result["models"]
    return measured["groups"]["all"].get("capacity") or measured["left_out"][0]["reason"]


def test_the_bound_is_for_the_loaders_examples_and_the_losses_own_slope():
    model, initial = two_layers().double(), two_layers().double()
    result = capacity_of(model, initial, loss=lambda outputs, _: 2 * outputs[:, 0])
    matrices = model[1].weight, initial[1].weight, model[3].weight
    assert result["measure"] == pytest.approx(capacity(*matrices))
    bound = rademacher_bound(*matrices, batch()[0].flatten(1), 2)
    assert result["rademacher"]["value"] == pytest.approx(bound)
    sampled = capacity_of(model, initial, loss=lambda outputs, _: 2 * outputs[:, 0], images=16)
    assert sampled["rademacher"]["low"] < bound < sampled["rademacher"]["high"] < 1.2 * bound


def test_biases_count_as_weights():
    model, initial = two_layers(bias=True), two_layers(bias=True).state_dict()
    larger = copy.deepcopy(model)
    larger[3].bias.data += 10
    assert capacity_of(larger, initial)["measure"] > 5 * capacity_of(model, initial)["measure"]


def test_other_networks_and_unknown_starts_are_left_out_with_the_reason():
    assert "not one" in capacity_of(two_layers(nn.Tanh), two_layers())
    assert "initial=" in capacity_of(two_layers(), None)


def test_a_start_that_is_not_a_copy_or_does_not_fit_is_refused():
    model = two_layers()
    with pytest.raises(scotopic.InputError, match="deepcopy"):
        capacity_of(model, model.state_dict())
    with pytest.raises(scotopic.InputError, match="no tensors that fit .* 1.weight"):
        capacity_of(model, nn.Linear(2, 2))


def test_a_runs_start_is_drawn_again_from_its_seed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shallow.py").write_text(
        "from torch.nn import *\n"
        "def make(n):\n"
        "    return Sequential(Flatten(), Linear(324, 5, False), ReLU(), Linear(5, n, False))"
    )
    options = QUICK | {"lr": 1e-12, "epochs": 1, "method": "erm", "corruption": "none", "seed": 3}
    run = scotopic.train(arrays(), tmp_path / "run", model="shallow:make", **options)
    (measured,) = scotopic.diagnose(run, arrays(), measures=["capacity"], allow_code=True)["models"]
    result, weights = measured["groups"]["all"]["capacity"], weights_of(run)
    hidden, top = weights["network.1.weight"], weights["network.3.weight"]
    assert result["measure"] == pytest.approx(capacity(hidden, hidden, top))  # It has not moved.
    assert result["training_examples"] == run.results["data"]["splits"]["train"]
    assert "Rademacher bound" in (run.folder / "diagnosis.html").read_text("utf-8")
