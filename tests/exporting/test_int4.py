import pytest
import torch
from torch import nn

import scotopic
from scotopic.errors import InputError
from scotopic.exporting.int4 import expand, four_bit_graphs, round_to_four_bits

from helpers import exporting


def rounded(weights, moments):
    codes, steps = round_to_four_bits(weights, moments)
    assert set(codes.unique().tolist()) <= set(range(16))
    return expand(codes, steps.repeat_interleave(32, 0))


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_inputs_give_the_error_of_the_best_uniform_quantizer(seed):
    weights = 18 * torch.randn(128, 64, generator=torch.Generator().manual_seed(seed))
    weights = weights.clamp(-64, 64)
    result = rounded(weights, torch.eye(128))
    assert result.abs().max() <= 64
    # Sixteen even levels leave 1.15% of a normal variance (Max, 1960). A step for each group of
    # weights does a little better.
    assert 0.005 < (result - weights).square().mean() / weights.square().mean() < 0.0115


def test_errors_cancel_between_related_inputs():
    generator = torch.Generator().manual_seed(0)
    weights = (18 * torch.randn(96, 40, generator=generator)).clamp(-64, 64)
    mixing = torch.randn(12, 96, generator=generator)
    fitted, fresh = (torch.randn(500, 12, generator=generator) @ mixing for _ in range(2))
    plain, compensated = (
        (fresh @ (rounded(weights, moments) - weights)).square().mean()
        for moments in (torch.eye(96), fitted.T @ fitted)
    )
    assert compensated < plain / 5


def test_inputs_that_are_always_zero_are_no_fault():
    assert rounded(torch.zeros(32, 4), torch.zeros(32, 32)).abs().max() == 0


class Mixer(nn.Module):
    """Matrix products on tokens, of which one has a length that is no multiple of 32."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(48, 256), nn.GELU(), nn.Linear(256, 1024))

    def forward(self, images):
        return self.layers(images.flatten(2).mT).mean(1)


@exporting
def test_the_graph_is_half_the_size_of_eight_bits_and_keeps_its_outputs(tmp_path):
    from onnx.checker import check_model

    from scotopic.exporting.int8 import eight_bit_graphs
    from scotopic.exporting.onnx_files import serialise_graph, trace_to_onnx
    from scotopic.models.onnx_network import OnnxNetwork

    torch.manual_seed(0)
    model, images = Mixer().eval(), torch.rand(9, 48, 8, 9)
    content = serialise_graph(trace_to_onnx(model, images, "y"))
    ((_, graph),) = four_bit_graphs(content, [images], ())
    check_model(graph, full_check=True)
    assert len(graph) < 0.6 * len(next(eight_bit_graphs(content, [images], ()))[1])
    fresh = torch.rand(3, 48, 5, 6)
    wanted = model(fresh).detach()
    error = OnnxNetwork(tmp_path, graph)(fresh) - wanted
    assert error.norm() / wanted.norm() < 0.04


@exporting
def test_four_bits_are_refused_with_a_remedy(calibrated, restorer, tmp_path):
    for run, more, message in (
        (calibrated, {}, "is not one. Use --int8"),
        (calibrated, {"int8": True}, "not both"),
        (restorer, {}, "--int4 is for a run that was trained to classify"),
    ):
        with pytest.raises(InputError, match=message):
            scotopic.export(run, tmp_path / "a.onnx", int4=True, **more)
    assert not list(tmp_path.iterdir())
