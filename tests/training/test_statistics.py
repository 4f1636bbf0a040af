import pytest
import torch
from torch import nn

from scotopic.training.statistics import unbiased_statistics


@pytest.mark.parametrize("steps", [(1, 1, 1), (3,), (0, 2, 0, 1)], ids=str)
def test_the_statistics_are_a_weighted_mean_of_the_batches_alone(steps):
    layer = nn.BatchNorm2d(1)
    batches = iter(torch.tensor([[1.0, 3.0], [4.0, 8.0], [-3.0, 3.0]]).view(3, 2, 1, 1, 1))
    for parts in steps:  # A skipped step has none, and an accumulated one several.
        with unbiased_statistics(layer):
            for _ in range(parts):
                layer(next(batches))
    assert layer.running_mean.item() == pytest.approx((0.81 * 2 + 0.9 * 6 + 0) / 2.71, rel=1e-5)
    assert layer.running_var.item() == pytest.approx((0.81 * 2 + 0.9 * 8 + 18) / 2.71, rel=1e-5)


@pytest.mark.parametrize("options", [{"momentum": None}, {"track_running_stats": False}], ids=str)
def test_other_kinds_of_batch_norm_are_left_alone(options):
    ours, plain = nn.BatchNorm2d(1, **options), nn.BatchNorm2d(1, **options)
    batch = torch.tensor([1.0, 3.0]).view(2, 1, 1, 1)
    with unbiased_statistics(ours):
        ours(batch)
    plain(batch)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
