import pytest
import torch

from scotopic.tasks.restore.grid import without_grid

DOWN, ACROSS = torch.meshgrid(torch.arange(80), torch.arange(91), indexing="ij")


@pytest.mark.parametrize("places", [DOWN, ACROSS, DOWN + ACROSS])
def test_a_grid_goes_and_a_slope_stays(places):
    slope = (5 + 0.01 * DOWN - 0.02 * ACROSS)[None, None]
    errors = without_grid(slope + (-1) ** places) - slope
    assert errors[..., 16:-16, 16:-16].abs().max() < 0.01
    assert errors.square().mean().sqrt() < 0.1


def test_an_edge_hardly_rings():
    edge = (ACROSS > 40).float()[None, None]
    assert (without_grid(edge) - edge).abs().max() < 0.03


@pytest.mark.parametrize("size", [(1, 1), (3, 40)])
def test_flat_images_of_any_size_are_unchanged(size):
    assert without_grid(torch.ones(2, 3, *size)).eq(1).all()
