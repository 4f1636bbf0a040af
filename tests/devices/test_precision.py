import pytest
import torch

import scotopic
from scotopic.devices import precision
from scotopic.methods import SAM
from scotopic.methods.losses import cross_entropy
from scotopic.methods.registry import METHODS
from scotopic.planning import recipes

from helpers import QUICK, Rig, arrays, assert_identical, batch, network, weights_of


def float32_batch(seed=0):
    images, labels, groups = batch(seed=seed)
    return images.float(), labels, groups


def step_gradient(method, **options):
    """Take one step of `method`, and return the gradient as a flat vector."""
    rig = Rig(method, network().float(), **options)
    rig.step(*float32_batch())
    assert rig.step.skipped == 0
    return torch.cat([parameter.grad.flatten() for parameter in rig.model.parameters()])


@pytest.mark.parametrize(("narrow", "error"), [("bfloat16", 0.05), ("float16", 0.01)])
@pytest.mark.parametrize("method", METHODS)
def test_a_narrow_step_is_near_the_float32_one_but_not_it(method, narrow, error):
    exact = step_gradient(method)
    assert (
        0
        < (step_gradient(method, precision=narrow, accumulate=2) - exact).norm()
        < error * exact.norm()
    )


def test_the_scale_saves_gradients_that_float16_would_lose_in_both_passes(monkeypatch):
    def faint(logits, labels):
        return cross_entropy(logits, labels) * 1e-7

    exact = step_gradient(SAM(1.0), loss=faint)
    assert (exact - step_gradient("erm", loss=faint)).norm() > 0.3 * exact.norm()
    assert (
        step_gradient(SAM(1.0), loss=faint, precision="float16") - exact
    ).norm() < 0.02 * exact.norm()
    monkeypatch.setattr(precision, "_FIRST_SCALE", 1.0)
    assert not step_gradient(SAM(1.0), loss=faint, precision="float16").any()


def test_a_scale_that_overflows_comes_down_and_changes_nothing_meanwhile(monkeypatch):
    monkeypatch.setattr(precision, "_FIRST_SCALE", 2.0**40)
    rig = Rig("sharpdro", network(batch_norm=True).float(), precision="float16")
    before = rig.state()
    assert_identical(rig.after(*[float32_batch()] * 15), before)
    assert rig.step.state_dict()["scale"]["value"] == 2.0**25
    assert not torch.equal(
        rig.after(*[float32_batch()] * 15)["model"]["0.bias"], before["model"]["0.bias"]
    )
    assert 15 < rig.step.skipped < 30


def test_no_scale_excuses_nan_for_ever():
    rig, (images, labels, groups) = (
        Rig("erm", network().float(), precision="float16"),
        float32_batch(),
    )
    with pytest.raises(scotopic.TrainingError, match="in a row"):
        rig.after(*[(images * torch.nan, labels, groups)] * 30)


def test_the_scale_grows_again_and_is_saved(monkeypatch):
    monkeypatch.setattr(precision, "_STEPS_TO_DOUBLE", 2)
    first, second, wide = (Rig("erm", precision=p) for p in ("float16", "float16", "float32"))
    first.after(*[batch()] * 3)
    for rig in (second, wide):
        rig.step.load_state_dict(first.step.state_dict())
    assert second.step.state_dict()["scale"] == {"value": 2.0**15, "calm": 1}
    assert wide.step._scale.value == 1


@pytest.mark.parametrize("narrow", ["bfloat16", "float16"])
def test_a_run_records_its_precision_and_stores_float32(narrow, trained, tmp_path):
    options = QUICK | {"epochs": 4, "ladder": "imagenet"}
    run = scotopic.train(arrays(), tmp_path, precision=narrow, **options)
    assert run.results["ran_on"]["precision"] == run.results["options"]["precision"] == narrow
    assert trained.results["ran_on"]["precision"] == "float32"
    assert run.results["test"]["groups"]["0"]["value"] > 0.9
    ours, theirs = (weights_of(result)["network.0.weight"] for result in (run, trained))
    assert ours.dtype == torch.float32
    assert not torch.equal(ours, theirs)


@pytest.mark.parametrize(
    ("options", "given", "examples", "chosen"),
    [
        ({}, {}, 50_000, ("bfloat16", False)),
        ({}, {}, 10, ("float32", False)),
        ({}, {"precision": "float32", "compile": True}, 50_000, ("float32", True)),
        ({"device": "cuda"}, {}, 50_000, ("bfloat16", True)),
        ({"device": "cuda", "epochs": 5}, {}, 50_000, ("bfloat16", False)),
        ({"device": "cuda", "model": "lab:net"}, {}, 50_000, ("float32", False)),
    ],
)
def test_the_fast_path_is_taken_where_it_pays(options, given, examples, chosen, monkeypatch):
    monkeypatch.setattr("scotopic.devices.device.fast_precision", lambda _: "bfloat16")
    monkeypatch.setattr("scotopic.devices.device.choose_device", lambda name: name)
    given = {"method": "erm", "device": "cpu"} | options | given
    monkeypatch.setattr(
        recipes, "check_option_conflicts", lambda _: None
    )  # It looks for the device.
    resolved = recipes.resolve(
        recipes.Recipe("classify"), given, recipes.TrainingData(examples, 1024)
    )
    assert (resolved.precision, resolved.compile) == chosen
