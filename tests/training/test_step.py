import pytest
import torch
import torch.nn.functional as F
from torch import nn

import scotopic
from scotopic.methods import SAM, SharpDRO
from scotopic.methods.losses import cross_entropy

from helpers import Rig, assert_identical, batch, network, sgd


def logits_of_each_pass(method, model, examples, **step_options):
    seen = []
    model.register_forward_hook(lambda _, __, logits: seen.append(logits.detach()))
    Rig(method, model, **step_options).step(*examples)
    return seen


@pytest.mark.parametrize("method", ["sam", "sharpdro", "sharpdro-agnostic"])
def test_without_a_radius_both_passes_give_the_same_logits(method):
    model = network(batch_norm=True)
    assert_identical(*logits_of_each_pass(method, model, batch(), options={"rho": 0}))


def test_the_rehearsal_for_a_nonlinear_risk_draws_the_same_dropout():
    seen = logits_of_each_pass("groupdro", network(dropout=0.5), batch(), accumulate=2)
    assert_identical(seen[:2], seen[2:])


def test_inside_autocast_the_second_pass_sees_the_perturbed_weights():
    images, labels, _ = batch()
    with torch.autocast("cpu", torch.bfloat16):
        first, second = logits_of_each_pass(SAM(1.0), network().float(), (images.float(), labels))
    assert F.cross_entropy(second.float(), labels) > F.cross_entropy(first.float(), labels) + 0.2


def test_the_parameters_come_back_to_the_last_bit():
    model = network()
    scotopic.Step(model, torch.optim.SGD(model.parameters(), 0), SharpDRO(4, rho=1e6))(*batch())
    assert_identical(model.state_dict(), network().state_dict())


def test_a_scheduler_gives_its_rates_without_a_warning():
    rig = Rig("sharpdro")
    scheduler = torch.optim.lr_scheduler.StepLR(rig.optimizer, 1, gamma=0.5)
    rates = []
    rig.optimizer.register_step_pre_hook(
        lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"])
    )
    for _ in range(3):
        rig.step(*batch())
        scheduler.step()
    assert rates == [0.1, 0.05, 0.025]


def test_a_frozen_backbone_and_an_unused_parameter_stay_while_the_head_trains():
    model = network()
    model[0].requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(2, dtype=torch.float64))
    Rig("sharpdro", model).step(*batch())
    assert_identical(model[0].state_dict(), network()[0].state_dict())
    assert model.unused.tolist() == [1, 1]
    assert not torch.equal(model[-1].weight, network()[-1].weight)


def test_a_wholly_frozen_model_is_refused():
    with pytest.raises(scotopic.InputError, match="frozen.*requires_grad_"):
        Rig("sam", network().requires_grad_(False))


def test_an_optimizer_of_another_model_is_refused():
    with pytest.raises(scotopic.InputError, match="made from this model"):
        scotopic.Step(network(), sgd(network()), SAM())(*batch())
    with pytest.raises(scotopic.InputError, match="detached"):
        Rig("erm", loss=lambda logits, _: logits.detach()).step(*batch())


def test_gradients_left_by_the_caller_are_not_added():
    rig = Rig("sharpdro")
    rig.model(batch()[0]).sum().backward()
    assert_identical(rig.after(batch()), Rig("sharpdro").after(batch()))


def test_a_loss_with_several_values_for_each_example_is_averaged():
    images, targets = batch()[0], torch.randn(32, 3, dtype=torch.float64)
    loss = Rig("sam", loss=nn.MSELoss(reduction="none")).step(images, targets)
    torch.testing.assert_close(loss, F.mse_loss(network()(images), targets))


def test_faults_that_persist_stop_training_but_scattered_ones_do_not():
    rig = Rig("sharpdro")
    images, labels, groups = batch()
    broken = images * torch.nan, labels, groups
    before = rig.after(*[broken] * 9, batch(), *[broken] * 9)
    with pytest.raises(scotopic.TrainingError, match="10 steps in a row.*learning rate"):
        rig.step(*broken)
    assert_identical(rig.state(), before)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (None, "needs each example's group"),
        (torch.full((32,), 4), "groups=4"),
        (torch.full((32,), -1), "from 0 to 3"),
        (torch.zeros(32), "integers"),
        (torch.zeros(5, dtype=torch.long), "32 integers"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(scotopic.InputError, match=message):
        Rig("sharpdro").step(*batch()[:2], groups)


def test_other_misuse_is_refused():
    images, labels, _ = batch()
    with pytest.raises(scotopic.InputError, match="reduction='none'"):
        Rig("erm", loss=nn.CrossEntropyLoss()).step(images, labels)
    with pytest.raises(scotopic.InputError, match="32 images and 5 labels"):
        Rig("erm", loss=cross_entropy).step(images, labels[:5])
    with pytest.raises(scotopic.InputError, match="instance"):
        Rig(SAM)
