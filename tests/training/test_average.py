import pytest
from torch import nn

from scotopic.training.average import Average


@pytest.mark.parametrize("uses", [1, 2])
def test_a_tied_weight_is_averaged_as_any_other(uses):
    layer = nn.Linear(1, 1, bias=False)
    average = Average(nn.Sequential(*[layer] * uses))
    for step, value in ((1, 0), (2, 3)):
        nn.init.constant_(layer.weight, value)
        average.before_step(step)
    assert average.model[0].weight.item() == pytest.approx(2)
