"""Each measure of the loss's shape, against the exact Hessian of a tiny smooth network."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import scotopic
from scotopic.diagnosis import hessian, landscape
from scotopic.diagnosis.case import Case
from scotopic.diagnosis.landscape import Landscape, Sample
from scotopic.diagnosis.surface import direction
from scotopic.methods.losses import cross_entropy

from helpers import batch, network


def problem(seed):
    """Return a network, its examples, and its exact gradient and Hessian."""
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 3)).double()
    inputs, labels = 2 * torch.randn(960, 5).double(), torch.randint(3, (960,))

    def loss(theta):
        hidden, inner, top, outer = theta.split([30, 6, 18, 3])
        units = (inputs @ hidden.view(6, 5).T + inner).tanh()
        return F.cross_entropy(units @ top.view(3, 6).T + outer, labels)

    theta = parameters_to_vector(model.parameters()).detach()
    exact = torch.autograd.functional
    return model, (inputs, labels), exact.jacobian(loss, theta), exact.hessian(loss, theta)


def measured(model, data, *measures, **options):
    result = scotopic.diagnose(model, [data], measures=measures, **options)
    return result["models"][0]["groups"]["all"]


@pytest.mark.parametrize("seed", range(3))
def test_the_eigenvalue_the_trace_and_sharpness_agree_with_the_exact_hessian(seed):
    model, data, g, exact = problem(seed)
    result = measured(model, data, "sharpness", "hessian", "norms", radii=[0.001], images=960)
    eigenvalue, trace = result["hessian"]["eigenvalue"], result["hessian"]["trace"]
    top, second_order = torch.linalg.eigvalsh(exact)[-1], 0.001**2 / 2 * g @ exact @ g / (g @ g)
    beyond = result["sharpness"][0]["value"] - 0.001 * g.norm()
    print(f"\neigenvalue {eigenvalue['value'] / top - 1:+.4%}", end=", ")
    print(f"sharpness {beyond / second_order - 1:+.4%}, trace {exact.trace():.3f} in {trace}")
    assert eigenvalue["converged"]
    assert eigenvalue["value"] == pytest.approx(top.item(), rel=0.01)
    assert trace["low"] < exact.trace() < trace["high"]
    assert trace["high"] - trace["value"] < 0.4 * exact.trace()
    assert beyond.item() == pytest.approx(second_order.item(), rel=0.01)
    assert result["norms"]["gradient"]["value"] == pytest.approx(g.norm().item())
    spectral = torch.linalg.svdvals(g[:30].view(6, 5))[0]
    assert result["norms"]["layers"]["0.weight"]["spectral"] == pytest.approx(spectral.item())


def test_the_traces_interval_covers_the_truth_and_is_not_needlessly_wide(monkeypatch):
    monkeypatch.setattr(hessian, "_MOST_ROUNDS", 1)
    model, data, _, exact = problem(0)
    cases = (Case(Landscape(model, cross_entropy), Sample(*data), seed) for seed in range(20))
    estimates = list(map(hessian.trace, cases))
    assert sum(estimate["low"] < exact.trace() < estimate["high"] for estimate in estimates) >= 17
    errors = torch.tensor([estimate["value"] - exact.trace() for estimate in estimates])
    assert estimates[0]["high"] - estimates[0]["value"] < 5 * errors.std()


def test_several_batches_give_what_one_does(monkeypatch):
    model, data, g, exact = problem(0)
    monkeypatch.setattr(landscape, "chunk_size", lambda shape: 400)
    batched = Landscape(model, cross_entropy)
    torch.testing.assert_close(batched.gradient(Sample(*data)), g)
    torch.testing.assert_close(batched.hessian(Sample(*data))(g), exact @ g)


def test_the_top_eigenvalue_is_the_largest_and_not_the_furthest_from_zero():
    spectrum = torch.tensor([-50.0, -1, 0.5, 2, 3]).double()
    value, vector, _ = hessian.lanczos(spectrum.mul, torch.ones(5).double() / 5**0.5)
    assert (value, abs(vector[-1])) == pytest.approx((3, 1), rel=0.01)


def test_a_start_near_a_lesser_eigenvector_does_not_hide_the_top_one():
    spectrum, start = torch.tensor([2.0, 1, 0]), torch.tensor([0.001, 0.8, 0.6])
    assert hessian.lanczos(spectrum.mul, start / start.norm())[0] == pytest.approx(2, rel=0.01)


def test_estimates_that_did_not_converge_say_so(monkeypatch, tmp_path):
    model, data, _, _ = problem(0)
    monkeypatch.setattr(hessian, "MOST_STEPS", 2)
    monkeypatch.setattr(hessian, "_TRACE_TOLERANCE", 1e-3)
    result = measured(model, data, "hessian", out=tmp_path)["hessian"]
    assert [estimate["converged"] for estimate in result.values()] == [False, False]
    page = (tmp_path / "diagnosis.html").read_text("utf-8")
    assert "The top eigenvalue did not converge" in page
    assert "The trace did not converge" in page


def test_a_layer_without_a_second_derivative_leaves_the_hessian_out():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context, slope):
            return 2 * context.saved_tensors[0] * slope

    model, data, _, _ = problem(0)
    model[1].forward = Square.apply
    (result,) = scotopic.diagnose(model, [data], measures=["hessian", "sharpness"])["models"]
    assert list(result["groups"]["all"]) == ["loss", "sharpness"]
    assert "no second derivative" in result["left_out"][0]["reason"]


def test_attention_has_a_hessian():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    model = nn.Sequential(layer, nn.Flatten(), nn.Linear(12, 3))
    result = measured(model, (torch.randn(4, 3, 4), torch.arange(4) % 3), "hessian")
    assert result["hessian"]["eigenvalue"]["value"] > 0


def test_the_surface_is_the_loss_along_directions_as_long_as_each_filter():
    model, (images, labels, _) = network(batch_norm=True).eval(), batch()
    case = Case(Landscape(model, cross_entropy), Sample(images, labels), seed=0)
    generator = case.generator("surface")
    first, second = (direction(case.landscape, generator) for _ in range(2))
    layers = case.landscape.layers(first)
    lengths = [weight.flatten(1).norm(dim=1) for weight in (layers["0.weight"], model[0].weight)]
    torch.testing.assert_close(*lengths)
    assert not any(layers[name].any() for name in ("0.bias", "1.weight", "1.bias"))
    surface, moved = measured(model, (images, labels), "surface")["surface"], copy.deepcopy(model)
    steps = surface["steps"]
    vector_to_parameters(
        case.landscape.theta + steps[-1] * first + steps[1] * second, moved.parameters()
    )
    assert surface["losses"][1][-1] == pytest.approx(F.cross_entropy(moved(images), labels).item())
