import math

import pytest
import torch

from scotopic.diagnosis.capacity import capacity, rademacher_bound


def test_both_measures_equal_the_values_worked_by_hand():
    initial = torch.tensor([[2.0, 0], [0, 1]])
    hidden = initial + torch.tensor([[3.0, 4], [0, 0]])
    top, inputs = torch.tensor([[3.0, -4]]), torch.tensor([[3.0, 0], [0, 4]])
    assert capacity(hidden, initial, top) == pytest.approx(2 * 5 + 5 * 5 + math.sqrt(2))
    units = 3 * (5 * 5 + 6) + 4 * (0 + 4)
    assert rademacher_bound(hidden, initial, top, inputs, 0.5) == pytest.approx(units / 2)


@pytest.mark.parametrize("width", [2, 40])
def test_the_bound_is_the_papers_sum_and_lies_under_its_looser_form(width):
    torch.manual_seed(width)
    hidden, initial = torch.randn(2, width, 5, dtype=torch.float64)
    top, x = torch.randn(3, width).double(), torch.randn(5000, 5).double()
    bound, scale = rademacher_bound(hidden, initial, top, x, 1), 2 * math.sqrt(3) / len(x)
    units = zip(hidden, initial, top.T, strict=True)
    exact = sum(v.norm() * ((u - u0).norm() * x.norm() + (x @ u0).norm()) for u, u0, v in units)
    looser = top.norm() * ((hidden - initial).norm() * x.norm() + (x @ initial.T).norm())
    assert bound == pytest.approx(scale * float(exact))
    assert bound < scale * looser
