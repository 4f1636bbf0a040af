import copy

import pytest
import torch
from torch import nn

import scotopic

from fake_gpu import GPU, FakeGpu, out_of_memory_above

# As MPS says it.
POOLING = "max_pool2d with `return_indices=False` is not infinitely differentiable.     If you"
SECOND_DERIVATIVE_OF_POOLING = torch.ops.aten.gather.default


def problem():
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(*layers), (torch.rand(4, 1, 6, 6), torch.arange(4) % 3)


def diagnosed(model, data, *measures):
    (measured,) = scotopic.diagnose(model, [data], measures=measures)["models"]
    return measured


def figures(measured):
    group = measured["groups"]["all"]
    return group["hessian"]["eigenvalue"]["value"], group["sharpness"][-1]["value"]


@pytest.mark.parametrize(
    "error",
    [RuntimeError(POOLING), NotImplementedError("derivative for aten::x is not implemented")],
)
def test_a_measure_that_the_gpu_cannot_take_moves_to_the_cpu(error, caplog):
    def refuse(operation, arguments):
        if operation is SECOND_DERIVATIVE_OF_POOLING:
            raise error

    model, data = problem()
    expected = figures(diagnosed(model, data, "hessian", "sharpness"))
    with FakeGpu(float64=False, refuse=refuse):
        measured = diagnosed(model.to(GPU), data, "hessian", "sharpness")
    assert figures(measured) == pytest.approx(expected, rel=1e-3)
    (message,) = caplog.messages
    assert message.startswith("hessian fails on meta:1, so it moves to the CPU")
    assert all(tensor.device == GPU for tensor in (*model.parameters(), *model.buffers()))


def test_a_measure_that_fails_on_both_is_left_out_and_the_others_are_kept(monkeypatch):
    def lanczos(*_):
        raise RuntimeError(POOLING)

    monkeypatch.setattr("scotopic.diagnosis.hessian.lanczos", lanczos)
    model, data = problem()
    with FakeGpu(float64=False):
        measured = diagnosed(model.to(GPU), data, "hessian", "sharpness")
    assert list(measured["groups"]["all"]) == ["loss", "sharpness"]
    assert "on the CPU too (max_pool2d" in measured["left_out"][0]["reason"]


def test_measures_stay_on_a_small_gpu_without_float64(caplog):
    (model, data), measures = problem(), ("sharpness", "norms", "calibration", "ood")
    on_cpu = diagnosed(model, data, *measures)
    with FakeGpu(float64=False, refuse=out_of_memory_above(1)):
        on_gpu = diagnosed(copy.deepcopy(model).to(GPU), data, *measures)
    assert not caplog.messages
    assert on_gpu["left_out"] == on_cpu["left_out"]
    scores = (result["groups"]["all"]["ood"]["scores"]["paper"] for result in (on_gpu, on_cpu))
    assert next(scores) == pytest.approx(next(scores), abs=1e-5)
