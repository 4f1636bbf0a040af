import numpy as np
import pytest
import torch
from scipy import stats

from scotopic.evaluation.intervals import accuracy, difference_over_seeds
from scotopic.evaluation.labels import LabelEvalSet
from scotopic.evaluation.scores import Scored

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
    ours = difference_over_seeds(first[None], second[None], same_images=True)
    theirs = stats.ttest_rel(first, second)
    assert (ours["low"], ours["high"]) == pytest.approx(theirs.confidence_interval(), abs=1e-4)


def test_on_other_images_the_interval_is_welchs():
    first, second = (torch.rand(40) < 0.7).double(), (torch.rand(15) < 0.5).double()
    ours = difference_over_seeds(first[None], second[None], same_images=False)
    theirs = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (ours["low"], ours["high"]) == pytest.approx(theirs)


@pytest.mark.parametrize(("luck", "taste"), [(0, 0), (0.05, 0), (0, 0.2), (0.02, 0.1)])
def test_the_interval_over_seeds_covers_a_true_difference_of_zero(luck, taste):
    """Each arm has its `luck` with a seed, and its `taste` for an image."""
    covered = []
    for _ in range(600):
        chances = torch.rand(300) + luck * torch.randn(2, 3, 1) + taste * torch.randn(2, 1, 300)
        difference = difference_over_seeds(*(torch.rand(2, 3, 300) < chances), same_images=True)
        covered.append(difference["low"] <= 0 <= difference["high"])
    assert 0.9 < np.mean(covered) < 0.995


def test_identical_scores_on_few_images_prove_no_tie():
    difference = difference_over_seeds(torch.ones(3, 30), torch.ones(3, 30), same_images=True)
    assert (difference["low"], difference["high"]) == (-0.1, 0.1)


def test_worst_mean_and_macro_by_hand():
    split = split_of(np.zeros((4, 1, 2, 2)), torch.tensor([0, 0, 0, 2]), ("a", "absent", "c"))
    scores = {"0": [1, 1, 1, 0], "1": [0, 0, 0, 1], "2": [1, 1, 0, 0]}
    summary = LabelEvalSet(split, None, 0, "test").summarise(
        {
            name: Scored(torch.tensor(hits), torch.ones(4), split.labels)
            for name, hits in scores.items()
        }
    )
    assert (summary["worst_group"], summary["worst"], summary["mean"]) == ("1", 0.25, 0.5)
    assert summary["macro"] == pytest.approx((1 / 2 + 1 / 2 + 1 / 3) / 3)
