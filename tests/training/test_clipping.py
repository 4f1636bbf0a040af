import pytest
import torch
from torch import nn

import scotopic
from scotopic.methods.registry import METHODS
from scotopic.planning.recipes import resolve
from scotopic.runs.checkpoint import read_checkpoint
from scotopic.tasks.classify.outline import RECIPE
from scotopic.training.average import Average
from scotopic.training.optimizers import rate_and_clip

from helpers import QUICK, Rig, arrays, assert_identical, batch, weights_of


@pytest.mark.parametrize("method", METHODS)
def test_a_long_gradient_is_shortened_and_a_short_one_is_not(method):
    gradients = {}
    for clip in (None, 1e-3, 1e3):
        rig = Rig(method, clip=clip)
        rig.step(*batch())
        gradients[clip] = torch.cat(
            [parameter.grad.flatten() for parameter in rig.model.parameters()]
        )
    assert_identical(gradients[1e3], gradients[None])
    torch.testing.assert_close(gradients[1e-3], 1e-3 * gradients[None] / gradients[None].norm())


def test_the_theorems_schedules_by_hand():
    given = {"method": "erm", "lr": 0.6, "clip": 3.0, "tail_index": 1.5}
    convex, other = (
        resolve(RECIPE, given | {"schedule": name}) for name in ("convex", "nonconvex")
    )
    assert (convex.momentum, convex.average, other.momentum, other.average) == (0, True, 0, None)
    assert rate_and_clip(convex, 0, 100) == pytest.approx((0.6, 3))
    assert rate_and_clip(convex, 7, 100) == pytest.approx((0.6 * 2 / 9, 3 * 4))
    for step in (0, 31):  # 32^(−0.6) is 1/8, and 32^0.4 is 4.
        assert rate_and_clip(other, step, 32) == pytest.approx((0.6 / 8, 3 * 4))


def test_step_k_counts_k_times_in_the_average():
    model = nn.BatchNorm1d(1)
    model.register_buffer("mask", torch.tensor(-torch.inf), persistent=False)
    average = Average(model)
    for step, value in enumerate([6, 12, 30], start=1):
        for tensor in model.state_dict().values():
            tensor.fill_(value)
        average.before_step(step)
    assert average.model.weight.item() == average.model.running_var.item() == pytest.approx(20)
    assert average.model.num_batches_tracked == 30
    assert average.model.mask == -torch.inf


def test_a_run_keeps_the_average_and_trains_as_without_it(tmp_path):
    options = QUICK | {"method": "erm", "select": "last", "calibrate": False}
    plain = scotopic.train(arrays(), tmp_path / "plain", **options)
    averaged = scotopic.train(arrays(), tmp_path / "averaged", average=True, **options)
    state = read_checkpoint(averaged.folder / "checkpoint.safetensors")
    assert_identical(state["model"], weights_of(plain))
    assert_identical(state["average"], weights_of(averaged))
    assert not torch.equal(*(state[name]["network.0.weight"] for name in ("model", "average")))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"schedule": "convex"}, "Add --clip"),
        ({"tail_index": 1.5, "clip": 1.0}, "--tail-index needs"),
        ({"method": "irm", "loss": "l1"}, "--loss l1 does not suit --method irm: its penalty"),
    ],
)
def test_options_that_do_not_fit_together_are_refused(given, message):
    with pytest.raises(scotopic.InputError, match=message):
        resolve(RECIPE, given)


@pytest.mark.parametrize("uses", [1, 2])
def test_a_tied_weight_is_averaged_as_any_other(uses):
    layer = nn.Linear(1, 1, bias=False)
    average = Average(nn.Sequential(*[layer] * uses))
    for step, value in ((1, 0), (2, 3)):
        nn.init.constant_(layer.weight, value)
        average.before_step(step)
    assert average.model[0].weight.item() == pytest.approx(2)
