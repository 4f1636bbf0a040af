"""What every method in the table must do. A new method is covered as soon as it is listed."""

import pytest
import torch

import scotopic
from scotopic.methods.losses import cross_entropy
from scotopic.methods.registry import METHODS, build_method, defaults_of, options_of
from scotopic.methods.specs import SPECS
from scotopic.options.methods import METHOD_OPTIONS

from helpers import Rig, assert_identical, batch, network

pytestmark = pytest.mark.parametrize("method", METHODS)

OF_A_FIRST_STAGE = ("first_epochs", "upweight")  # The trainer's tests cover these.
OTHER_CHOICES = {
    "adversary": "probe",
    "balance": False,
    "ascent_share": 0.25,
    "ascent_start": 0.1,
    "critic_optimizer": "rmsprop",
}


def test_it_learns(method):
    rig = Rig(method, options={"penalty": 1.0} if method == "irm" else None)  # 100 is slow.
    losses = [rig.step(*batch()) for _ in range(40)]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("parts", [4, 5, 100])
def test_accumulation_gives_the_same_update(method, parts):
    batches = batch(seed=0), batch(seed=1)
    whole, accumulated = Rig(method).after(*batches), Rig(method, accumulate=parts).after(*batches)
    torch.testing.assert_close(accumulated, whole, rtol=0, atol=1e-12)


@pytest.mark.parametrize("parts", [1, 2])
def test_batch_norm_buffers_move_as_in_ordinary_forward_passes(method, parts):
    rig, plain = Rig(method, network(batch_norm=True), accumulate=parts), network(batch_norm=True)
    rig.step(*batch())
    for images in batch()[0].chunk(parts):
        plain(images)
    assert_identical(dict(rig.model.named_buffers()), dict(plain.named_buffers()))


@pytest.mark.parametrize("fault", ["nan", "inf", "gradient", "exception"])
@pytest.mark.parametrize("faulty_pass", [0, -1])
def test_a_fault_in_either_pass_changes_nothing(method, fault, faulty_pass):
    calls, faulty_calls = [], []

    def loss(logits, labels):
        calls.append(len(calls))
        losses = cross_entropy(logits, labels)
        if calls[-1] not in faulty_calls:
            return losses
        if fault == "exception":
            raise KeyboardInterrupt
        if fault == "gradient":  # A finite loss with an infinite slope.
            return losses + (logits - logits.detach()).sqrt().sum(1)
        return losses + float(fault)

    rig = Rig(method, network(batch_norm=True), loss=loss)
    before = rig.after(batch(seed=0))
    faulty_calls.append(len(calls) + calls[faulty_pass])
    if fault == "exception":
        with pytest.raises(KeyboardInterrupt):
            rig.step(*batch(seed=1))
    else:
        rig.step(*batch(seed=1))
        assert rig.step.skipped == 1
    assert_identical(rig.state(), before)
    undisturbed = Rig(method, network(batch_norm=True)).after(batch(seed=0), batch(seed=2))
    assert_identical(rig.after(batch(seed=2)), undisturbed)


@pytest.mark.parametrize("groups", [[2], [0, 0, 0, 1], [1, 1, 1]])
def test_it_trains_on_one_image_a_group_of_one_and_a_single_group(method, groups):
    rig = Rig(method, network(batch_norm=True))
    images, labels, _ = batch(len(groups))
    assert rig.step(images, labels, torch.tensor(groups)) > rig.step(
        images, labels, torch.tensor(groups)
    )
    assert rig.step.skipped == 0


def test_a_zero_gradient_is_no_fault(method):
    rig = Rig(method, loss=lambda logits, _: 0 * logits)
    rig.step(*batch())
    assert rig.step.skipped == 0


def test_each_option_changes_the_update_and_is_checked(method):
    batches = [batch(seed=seed) for seed in range(10)]  # More than a warm-up.
    usual = Rig(method).after(*batches)["model"]["0.weight"]
    assert not torch.equal(usual, network()[0].weight)
    for name, default in defaults_of(METHODS[method]).items():
        changed = OTHER_CHOICES[name] if name in OTHER_CHOICES else 2 * default or 1
        other = Rig(method, options={name: changed}).after(*batches)["model"]["0.weight"]
        assert torch.equal(usual, other) == (name in OF_A_FIRST_STAGE)
        for bad in (-1, float("nan"), "0.1"):
            with pytest.raises(scotopic.InputError, match=name.replace("_", "-")):
                build_method(method, {name: bad}, groups=4, outputs=(3,))


def test_groups_matter_exactly_if_it_needs_them(method):
    images, labels, groups = batch()
    first = Rig(method).after((images, labels, groups))["model"]["0.weight"]
    second = Rig(method).after((images, labels, groups.flip(0)))["model"]["0.weight"]
    assert torch.equal(first, second) != METHODS[method].needs_groups


def test_its_spec_is_that_of_its_constructor(method):
    """By their text, so that the order and the types count too."""
    assert repr(SPECS[method].defaults) == repr(defaults_of(METHODS[method]))
    assert options_of(METHODS[method]) == {
        name: METHOD_OPTIONS[name] for name in SPECS[method].defaults
    }
