"""The guide that a plane gets from its neighbours."""

import pytest
import torch

from scotopic.tasks.restore.noisy.synthesis import blurred
from scotopic.tasks.restore.picture.depth import (
    guide_for,
    join_planes,
    predicting_weights,
    split_planes,
)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


SCENE, OTHER = 10 * blurred(normal(2, 1, 96, 96, seed=1), 2)


def test_the_weights_of_an_exact_mixture_are_recovered():
    rows, weights = normal(3, 500).double(), torch.tensor([0.7, 0, 0.3]).double()
    found = predicting_weights(torch.cat([(weights @ rows)[None], rows]))
    assert torch.allclose(found, weights, atol=1e-3)


def test_equal_neighbours_share_the_weight_and_the_variance_is_right():
    plane, *neighbours = SCENE + normal(7, 1, 96, 96)
    guide = guide_for(plane, neighbours)
    assert guide.variance_share.mean() == pytest.approx(1 / 6, rel=0.15)
    assert (guide.values - SCENE).var() / guide.variance_share.mean() == pytest.approx(1, rel=0.05)


def test_another_scene_gets_almost_no_weight():
    plane, alike, unlike = torch.stack([SCENE, SCENE, OTHER]) + normal(3, 1, 96, 96)
    assert (guide_for(plane, [unlike, alike]).values - alike).std() < 0.15


def test_blank_copied_and_interpolated_neighbours_are_left_out():
    plane, neighbour = SCENE + normal(2, 1, 96, 96)
    useless = [torch.zeros_like(plane), plane.clone(), (plane + neighbour) / 2]
    assert guide_for(plane, useless) is None
    assert guide_for(useless[0], [neighbour]) is None
    assert guide_for(plane, [*useless, neighbour, neighbour]).variance_share.min() == 1


def test_joined_planes_meet_at_matching_rows_and_can_be_separated():
    assert join_planes([SCENE] * 3).diff(dim=1).abs().max() == SCENE.diff(dim=1).abs().max()
    planes = normal(3, 2, 5, 4)
    assert torch.stack(split_planes(join_planes(list(planes)), 3)).equal(planes)
