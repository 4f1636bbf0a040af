"""The baselines against their papers' formulas, in plain autograd or by hand."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch.func import functional_call

from scotopic import InputError
from scotopic.methods import ASAM, IRM, GroupDRO, MMREx, REx
from scotopic.methods.eiil import EIIL
from scotopic.methods.jtt import JTT

from helpers import Rig, batch, network

IMAGES, LABELS, GROUPS = batch()


def assert_descends(method, objective, steps_before=0):
    rig = Rig(method)
    rig.after(*[batch()] * steps_before)
    expected = torch.autograd.grad(objective(rig.model), list(rig.model.parameters()))
    rig.step(*batch())
    found = [parameter.grad for parameter in rig.model.parameters()]
    torch.testing.assert_close(found, list(expected), rtol=0, atol=1e-10)


def group_losses(model):
    logits = model(IMAGES)
    return torch.stack(
        [F.cross_entropy(logits[s == GROUPS], LABELS[s == GROUPS]) for s in range(3)]
    )


@pytest.mark.parametrize(("steps_before", "weight"), [(1, 1), (2, 100)])
def test_irm_is_the_double_backward_through_a_dummy_scale(steps_before, weight):
    def objective(model):
        scale, penalties = torch.ones((), dtype=torch.float64, requires_grad=True), []
        for s in range(3):
            logits, labels = model(IMAGES)[s == GROUPS] * scale, LABELS[s == GROUPS]
            halves = (F.cross_entropy(logits[k::2], labels[k::2]) for k in (0, 1))
            a, b = (torch.autograd.grad(half, scale, create_graph=True)[0] for half in halves)
            penalties.append(a * b)
        return (group_losses(model).mean() + weight * torch.stack(penalties).mean()) / weight

    assert_descends(IRM(groups=4, steps=20), objective, steps_before)


def test_rex_penalises_the_variance_of_the_groups_that_are_present():
    def objective(model):
        losses = group_losses(model)
        return losses.mean() + 10 * ((losses - losses.mean()) ** 2).mean()

    assert_descends(REx(groups=4, warm_up=0), objective)


def test_mm_rex_is_the_worst_corner_of_the_extended_simplex():
    least = -0.25
    corners = torch.eye(3, dtype=torch.float64) * (1 - 3 * least) + least
    method = MMREx(groups=4, reach=1 - 3 * least, warm_up=0)
    assert_descends(method, lambda model: (corners @ group_losses(model)).max())


def test_asam_scales_its_perturbation_by_the_parameters():
    def objective(model):
        theta = dict(model.named_parameters())
        g = torch.autograd.grad(F.cross_entropy(model(IMAGES), LABELS), list(theta.values()))
        pairs = [(p.detach(), one) for p, one in zip(theta.values(), g, strict=True)]
        norm = math.sqrt(sum(((p * one) ** 2).sum() for p, one in pairs))
        shifts = (0.5 * p**2 * one / norm for p, one in pairs)
        shifted = {name: p + shift for (name, p), shift in zip(theta.items(), shifts, strict=True)}
        return F.cross_entropy(functional_call(model, shifted, IMAGES), LABELS)

    assert_descends(ASAM(), objective)


def test_the_adjustment_favours_the_small_group_by_hand():
    method = GroupDRO(groups=2, eta=1, adjustment=2, sizes=[100, 4])
    method.risk(torch.ones(2), torch.tensor([0, 1]))
    assert method.weights[1] / method.weights[0] == pytest.approx(math.exp(2 / 2 - 2 / 10))
    with pytest.raises(InputError, match="sizes must count"):
        GroupDRO(groups=2, adjustment=2)


def test_jtt_weights_the_errors_and_keeps_the_mean_at_one():
    weights = JTT(upweight=5).infer(torch.eye(2)[[0, 0, 0, 1]], torch.zeros(4).long()).weights
    assert weights.tolist() == [0.5, 0.5, 0.5, 2.5]


def test_eiil_finds_the_split_with_the_greatest_penalty():
    logits, labels = network()(IMAGES[:9]).detach() * 9, LABELS[:9]
    scale = torch.ones(9, 1, dtype=torch.float64, requires_grad=True)
    (slopes,) = torch.autograd.grad(F.cross_entropy(logits * scale, labels), scale)

    def penalty(split):
        return sum(slopes[torch.as_tensor(split) == side].sum() ** 2 for side in (0, 1))

    best = max(map(penalty, itertools.product((0, 1), repeat=9)))
    assert penalty(EIIL().infer(logits, labels).groups) == best


def test_eiil_splits_at_the_median_loss_if_the_first_stage_fits_everything():
    logits = torch.tensor([[9.0, 0], [0, 2], [0, 7], [3, 0]])
    inferred = EIIL().infer(logits, logits.argmax(1))
    assert inferred.groups.tolist() == [0, 1, 0, 1]
    assert "fits all" in inferred.finding
