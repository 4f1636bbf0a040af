import numpy as np
import pytest
import torch
from scipy import stats

from scotopic.evaluation.intervals import accuracy, paired_difference
from scotopic.evaluation.scoring import Exam, Scored
from scotopic.evaluation.summary import summarise

from helpers import split_of


@pytest.mark.parametrize(("right", "count"), [(0, 10), (10, 10), (1, 1), (7, 20), (2100, 3000)])
def test_the_interval_is_wilsons(right, count):
    ours = accuracy((torch.arange(count) < right).double())
    theirs = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert (ours["low"], ours["high"]) == pytest.approx(tuple(theirs))
    assert 0 <= ours["low"] <= ours["value"] == right / count <= ours["high"] <= 1


def test_the_paired_interval_is_the_t_tests_for_many_images():
    first = (torch.rand(2000) < 0.7).double()
    second = first * (torch.rand(2000) < 0.9)
    ours, theirs = paired_difference(first, second), stats.ttest_rel(first, second)
    assert (ours["low"], ours["high"]) == pytest.approx(theirs.confidence_interval(), abs=1e-4)


def test_worst_mean_and_macro_by_hand():
    split = split_of(np.zeros((4, 1, 2, 2)), torch.tensor([0, 0, 0, 2]), ("a", "absent", "c"))
    scores = {"0": [1, 1, 1, 0], "1": [0, 0, 0, 1], "2": [1, 1, 0, 0]}
    summary = summarise(
        {
            name: Scored(torch.tensor(one), torch.ones(4), split.labels)
            for name, one in scores.items()
        },
        Exam(split, None, 0, "test"),
    )
    assert (summary["worst_group"], summary["worst"], summary["mean"]) == ("1", 0.25, 0.5)
    assert summary["macro"] == pytest.approx((1 / 2 + 1 / 2 + 1 / 3) / 3)
