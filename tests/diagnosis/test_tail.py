import numpy as np
import pytest
import torch
from scipy.stats import levy_stable
from torch import nn

import scotopic
from scotopic.diagnosis.landscape import Inapplicable
from scotopic.diagnosis.tail import tail_index


def stable(alpha, count, skew=0):
    """Draw α-stable noise with a nonzero mean, and with coordinates of very different scales."""
    noise = levy_stable.rvs(alpha, skew, size=(count, 10), random_state=np.random.default_rng(0))
    return torch.from_numpy(noise * np.logspace(0, -3, 10) + 5)


@pytest.mark.parametrize(("alpha", "skew"), [(0.8, 0), (1.2, 0), (1.5, 1), (1.8, 0), (2, 0)])
def test_the_index_of_stable_noise_is_found_within_a_tenth(alpha, skew):
    result = tail_index(stable(alpha, 20_000, skew))
    print(f"\nα = {alpha}: {result}")
    assert result["value"] == pytest.approx(alpha, abs=0.1)
    assert result["low"] <= alpha <= result["high"]
    assert result["converged"]


def test_a_model_whose_gradient_is_its_input_has_the_inputs_index():
    data = stable(1.2, 16_000), torch.zeros(16_000)
    options = {"loss": lambda outputs, _: outputs[:, 0], "measures": ["tail"], "images": 16_000}
    (result,) = scotopic.diagnose(nn.Linear(10, 1).double(), data, **options)["models"]
    assert result["groups"]["all"]["tail"]["value"] == pytest.approx(1.2, abs=0.1)


def test_bounded_noise_reads_low_if_a_few_draws_carry_it_as_the_manual_warns():
    signs = torch.randn(800, 100).sign()
    assert tail_index(signs)["high"] == 2
    assert tail_index(signs * torch.where(torch.rand(800, 1) < 0.2, 1, 0.01))["high"] < 1.2


def test_few_draws_do_not_converge_and_fewer_or_equal_ones_are_refused():
    assert not tail_index(stable(1.2, 32))["converged"]
    with pytest.raises(Inapplicable, match="32 examples"):
        tail_index(stable(1.2, 31))
    with pytest.raises(Inapplicable, match="equal"):
        tail_index(torch.ones(32, 3))
