import pytest
import torch
from torch import nn

from scotopic.training.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_the_singular_vectors_stay_and_the_values_come_near_one(shape):
    matrix = 1e-4 * torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.mT @ orthogonalised(matrix, torch.float32) @ right.mT
    assert (values.diagonal(0, 1, 2) - 1).abs().max() < 0.35
    assert (values - values.diagonal(0, 1, 2).diag_embed()).abs().max() < 1e-3


def test_hidden_weights_take_muons_step_and_the_others_adamws():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 6, 1), nn.Conv2d(6, 5, 3), nn.Conv2d(5, 2, 1))
    model(torch.randn(16, 2, 6, 6)).sin().sum().backward()
    before = [
        (parameter.detach().clone(), parameter.grad.clone()) for parameter in model.parameters()
    ]
    Muon(model, 0.01, 0, narrow=False).step()
    for parameter, (value, gradient) in zip(model.parameters(), before, strict=True):
        wanted = gradient.sign()
        if parameter is model[1].weight:
            wanted = 5 * orthogonalised(gradient.flatten(1)[None], torch.float32).view_as(value)
        torch.testing.assert_close((value - parameter) / 0.01, wanted, atol=2e-3, rtol=0)
