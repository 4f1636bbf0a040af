import numpy as np
import pytest
import torch
from scipy import ndimage

from scotopic.tasks.restore.unmeasured import fill_unmeasured, find_unmeasured

SIDE = 128
ROWS, COLUMNS = np.indices((SIDE, SIDE))
REGIONS = {
    "border": COLUMNS < 16,
    "thin border": (ROWS < 1) | (COLUMNS >= SIDE - 2),
    "dead column": COLUMNS == 40,
    "round mask": np.hypot(ROWS - 64, COLUMNS - 64) > 40,
    "rotated border": COLUMNS < 12 - ROWS / 8,
}


def light(seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), 5)
    return (field / field.std()).clip(0)


def frame():
    return 500 + 4.0 * np.random.default_rng(1).poisson(4 + 20 * light())


def found_in(image):
    return find_unmeasured(torch.tensor(image).float()[None, None])[0, 0].numpy()


@pytest.mark.parametrize("value", [0, np.nan, np.inf, -1, 521.5, 65535])
@pytest.mark.parametrize("region", ["border", "thin border", "dead column", "round mask"])
def test_constant_regions_are_found_exactly(region, value):
    assert (found_in(np.where(REGIONS[region], value, frame())) == REGIONS[region]).all()


def test_a_rotated_border_is_found_to_its_tip():
    region = REGIONS["rotated border"]
    assert (found_in(frame() * ~region) == region).all()


def test_the_edge_that_interpolation_blends_with_a_border_is_found():
    shifted = ndimage.shift(frame(), (0, 5.5), order=1, mode="grid-constant")
    assert (found_in(shifted) == (COLUMNS < 6)).all()


def test_saturated_regions_are_found():
    image = frame().clip(max=580)
    found = found_in(image)
    assert (image[found] == 580).all()
    assert found.sum() > 0.7 * (image == 580).sum()


def test_hot_and_dead_pixels_are_found_and_a_real_spot_is_not():
    image = frame() + 2000 * np.exp(-((ROWS - 90) ** 2 + (COLUMNS - 30) ** 2) / 2 / 0.8**2)
    expected = np.zeros_like(image, bool)
    for row, column, value in [(0, 0, 4000), (20, 20, 1200), (50, 60, 4000), (50, 61, 3000)]:
        image[row, column], expected[row, column] = value, True
    image[100, 100], expected[100, 100] = 0, True
    assert (found_in(image) == expected).all()


@pytest.mark.parametrize("background", [0, 0.01, 0.2, 1, 3])
@pytest.mark.parametrize("peak", [0.05, 0.5, 4])
def test_the_zeros_of_few_photons_are_measurements(background, peak):
    for seed in range(4):
        counts = np.random.default_rng(seed).poisson(background + peak * light(seed) ** 2)
        assert not found_in(counts).any()


def test_a_border_is_found_beside_few_photons():
    counts = np.random.default_rng(0).poisson(0.5, (SIDE, SIDE)) * ~REGIONS["border"]
    assert (found_in(counts) == REGIONS["border"]).all()


def test_filling_continues_the_brightness_and_the_noise():
    planes = 500 + 10 * torch.randn(2, 1, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    planes[0, :, :, :16], planes[1] = torch.nan, torch.nan
    mask = find_unmeasured(planes)
    filled = fill_unmeasured(planes, mask)
    assert torch.equal(filled[~mask], planes[~mask])
    assert filled[0, :, :, :16].mean() == pytest.approx(500, abs=1)
    assert filled[0, :, :, :16].std() == pytest.approx(10, abs=1)
    assert (filled[1] == 0).all()
