import numpy as np
import pytest
import torch
from scipy import fft

from scotopic.models.wiener import WienerFilter


def smooth(count, channels=3):
    coarse = torch.rand(count, 1, 4, 5) + 0.2 * torch.rand(count, channels, 4, 5)
    return torch.nn.functional.interpolate(coarse, (12, 17), mode="bicubic")


def test_it_is_the_formula_under_scipys_cosines():
    usual, image = smooth(50, 1), smooth(1, 1) + 0.1 * torch.randn(1, 1, 12, 17)
    wiener = WienerFilter(1, 12, 17)
    wiener.fit(usual)
    every, own = (
        fft.dctn((x - usual.mean()).numpy(), axes=(2, 3), norm="ortho") for x in (usual, image)
    )
    power = (every**2).mean(0)
    noise = (own**2 - power)[..., 6:, 8:].mean()
    assert noise == pytest.approx(0.01, rel=0.4)
    expected = fft.idctn(own * np.sqrt(power / (power + noise)), axes=(2, 3), norm="ortho")
    np.testing.assert_allclose(wiener(image) - usual.mean(), expected, atol=1e-4)


def test_each_image_sets_it_by_its_own_noise():
    wiener, clean = WienerFilter(3, 12, 17), smooth(20)
    wiener.fit(smooth(200))
    noisy = clean + 0.3 * torch.randn_like(clean)
    passed, filtered = wiener(torch.cat([clean, noisy])).chunk(2)
    assert (passed - clean).std() < 0.002
    assert (filtered - clean).std() < 0.15
    torch.testing.assert_close(wiener(noisy[:1]), filtered[:1])


def test_blank_images_of_one_row_stay_finite():
    wiener = WienerFilter(3, 1, 2)
    wiener.fit(torch.zeros(4, 3, 1, 2))
    assert wiener(torch.rand(2, 3, 1, 2)).isfinite().all()
