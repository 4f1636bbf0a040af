import pytest
import torch
from torch.optim.lr_scheduler import CosineAnnealingLR, MultiStepLR

from scotopic.training.optimizers import rate_factor, restore_optimizer


def torch_rates(make_scheduler, steps):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0)
    scheduler = make_scheduler(optimizer)
    for _ in range(steps):
        yield scheduler.get_last_lr()[0]
        optimizer.step()
        scheduler.step()


def test_the_papers_schedule_drops_at_epochs_60_120_and_160_of_200():
    expected = torch_rates(lambda optimizer: MultiStepLR(optimizer, [60, 120, 160], 0.2), 200)
    assert [rate_factor("paper", step, 200) for step in range(200)] == pytest.approx(list(expected))


def test_the_cosine_follows_a_warm_up_of_five_percent():
    cosine = torch_rates(lambda optimizer: CosineAnnealingLR(optimizer, 95), 95)
    expected = [0.2, 0.4, 0.6, 0.8, 1, *cosine]
    assert [rate_factor("cosine", step, 100) for step in range(100)] == pytest.approx(expected)


@pytest.mark.parametrize("schedule", ["paper", "cosine"])
def test_no_step_of_a_very_short_run_is_wasted(schedule):
    assert all(0 < rate_factor(schedule, k, n) <= 1 for n in range(1, 30) for k in range(n))


def test_restored_momentum_has_its_parameters_layout():
    weight = torch.rand(4, 3, 2, 2).contiguous(memory_format=torch.channels_last).requires_grad_()
    optimizer, momentum = torch.optim.SGD([weight], 0.1, 0.9), torch.rand(4, 3, 2, 2)
    state = optimizer.state_dict() | {"state": {0: {"momentum_buffer": momentum}}}
    restore_optimizer(optimizer, state)
    restored = optimizer.state[weight]["momentum_buffer"]
    assert torch.equal(restored, momentum)
    assert restored.stride() == weight.stride()
