import numpy as np
import pytest
import torch
from scipy import ndimage, stats

import scotopic
from scotopic.corruptions.edges import UNIT, canny, distances, equalised
from scotopic.corruptions.spatter import relief


def test_canny_marks_the_first_of_the_two_pixels_at_a_step():
    step = torch.zeros(1, 6, 6, dtype=torch.int32)
    step[:, :, 3:] = 100
    expected = (torch.arange(6) == 2).expand(1, 6, 6)
    assert torch.equal(canny(step, 50, 150), expected)
    assert torch.equal(canny(step.mT, 50, 150), expected.mT)


def test_canny_keeps_a_weak_edge_only_if_it_joins_a_strong_one():
    steps = torch.zeros(2, 30, 6, dtype=torch.int32)
    steps[0, :, 3:] = torch.arange(45, 15, -1)[:, None]  # Sobel gives four times the step.
    steps[1, :, 3:] = 30
    fading, weak = canny(steps, 50, 150)
    assert fading.any(1).all()
    assert not weak.any()


def test_canny_thins_both_diagonals():
    corner = (torch.ones(1, 12, 12).triu() * 100).int()
    expected = (torch.eye(12) + torch.ones(11).diag(-1)).bool()[2:-2, 2:-2]
    assert torch.equal(canny(corner, 50, 150)[0, 2:-2, 2:-2], expected)
    assert torch.equal(canny(corner.flip(2), 50, 150)[0, 2:-2, 2:-2], expected.flip(1))


@pytest.mark.parametrize("size", [(40, 50), (3, 30), (1, 1)])
def test_distances_are_the_chamfer_metrics_closed_form(size):
    mask = torch.rand(size) < 0.002
    mask[0, 0] = True
    apart = np.abs(np.indices(size)[..., None] - mask.nonzero().T.numpy()[:, None, None])
    short, long = apart.min(0), apart.max(0)
    knights = np.minimum(short, long - short)
    lengths = 2.1969 * knights + 1.4 * (short - knights) + (long - short - knights)
    expected = lengths.min(-1).clip(max=20)
    np.testing.assert_allclose(distances(mask[None], 20)[0].double() / UNIT, expected)


def test_equalising_spreads_each_pictures_own_histogram():
    pictures = torch.tensor([[[3, 3, 4, 9, 9, 9, 20]], [[7] * 7]]).int()
    assert equalised(pictures)[:, 0].tolist() == [[0, 0, 51, 204, 204, 204, 255], [7] * 7]


def test_the_relief_is_the_embossed_distance_from_the_rims():
    field = ndimage.gaussian_filter(torch.randn(30, 40), 2)
    depth = torch.tensor(200 * (field > 0.1)).int()[None]
    box = np.ones((3, 3), int)
    away = distances(canny(depth, 50, 150), 20)[0]
    smooth = ndimage.correlate(away, box, mode="mirror") // (9 * UNIT)
    heights = equalised(torch.tensor(smooth)[None])[0]
    embossed = ndimage.correlate(heights, [[-2, -1, 0], [-1, 1, 1], [0, 1, 2]], mode="mirror")
    expected = (ndimage.correlate(embossed.clip(0, 255), box, mode="mirror") / 9).round()
    np.testing.assert_array_equal(relief(depth)[0], expected)


def test_water_is_turquoise_and_lies_where_the_field_passes_the_threshold():
    water = scotopic.corrupt(torch.zeros(20, 3, 96, 96), "spatter", 3, "imagenet")
    torch.testing.assert_close(water.amax((2, 3)), torch.tensor([[175, 238, 238]] * 20) / 255 * 0.5)
    wet = stats.norm(0.65, 0.3 / (2 * 2 * np.sqrt(np.pi))).sf(0.68)
    # A little of the liquid is in full shadow.
    assert 0.8 * wet < (water > 0).float().mean() < 1.05 * wet


def test_an_image_that_no_drop_hits_is_unchanged():
    images = torch.rand(200, 3, 2, 2)
    result = scotopic.corrupt(images, "spatter", 1, "cifar")
    assert (result == images).flatten(1).all(1).sum() > 50
    assert result.isfinite().all()


@pytest.mark.parametrize(("channels", "brown"), [(3, [63, 42, 20]), (1, [45.771])])
def test_mud_is_brown_and_covers_at_least_four_fifths_or_nothing(channels, brown):
    muddy = scotopic.corrupt(torch.ones(8, channels, 64, 64), "spatter", 5, "imagenet")
    cover = (1 - muddy) / (1 - torch.tensor(brown)[:, None, None] / 255)
    torch.testing.assert_close(cover, cover[:, :1].expand_as(cover))
    assert (cover[cover > 0].min(), cover.max()) == pytest.approx((0.8, 1), abs=0.002)
