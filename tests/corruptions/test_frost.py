import pytest
import torch

import scotopic


@pytest.mark.parametrize(
    ("ladder", "picture", "ice"),
    [("cifar", 0.75, 0.45), ("imagenet64", 0.7, 0.55), ("imagenet", 0.6, 0.75)],
)
def test_frost_blends_the_picture_with_ice_of_the_photographs_mean_colour(ladder, picture, ice):
    images = torch.rand(1000, 3, 8, 8) * 0.3
    alone = scotopic.corrupt(torch.zeros_like(images), "frost", 5, ladder, seed=0)
    frosted = scotopic.corrupt(images, "frost", 5, ladder, seed=0)
    torch.testing.assert_close(frosted - alone, picture * images)
    assert (alone.mean((0, 2, 3)) * 255 / ice).tolist() == pytest.approx([133, 155, 167], rel=0.04)


def test_the_ice_has_detail_all_over_an_image_larger_than_its_sheet():
    ice = scotopic.corrupt(torch.zeros(1, 1, 40, 1200), "frost", 5, "imagenet", seed=0)
    assert ice[0, 0].unflatten(1, (30, 40)).std((0, 2)).min() > 0.01
