import math

import numpy as np
import pytest
from scipy import stats

from scotopic.studies.theory.estimates import Estimate, mean, quantile, slope, typical_slope
from scotopic.studies.theory.findings import check


def test_a_mean_has_students_interval():
    samples = [1.0, 2.0, 4.0, 9.0]
    result = mean(samples)
    assert (result.low, result.high) == pytest.approx(
        stats.ttest_1samp(samples, 0).confidence_interval()
    )


@pytest.mark.parametrize("fit", [slope, typical_slope])
def test_a_slopes_interval_covers_the_truth_19_times_in_20(fit):
    random, x = np.random.default_rng(0), np.array([1, 4, 16])
    fits = [fit(x, x[:, None] ** -0.5 * random.gamma(9, size=(3, 12))) for _ in range(400)]
    assert 0.92 < np.mean([estimate.low <= -0.5 <= estimate.high for estimate in fits]) < 0.98


def test_the_median_of_a_hundred_lies_between_the_40th_and_the_61st():
    assert quantile(np.arange(1.0, 101), 0.5) == Estimate(50.5, 40, 61)


@pytest.mark.parametrize(
    ("cases", "outcome"),
    [
        ([(0.5, 0.4, 0.6), (1, 1, 1)], "holds"),
        ([(0.5, 0.4, 0.6), (0.9, 0.7, 1.1)], "undecided"),
        ([(2, 0.5, 3.5), (1.2, 1.1, 1.3)], "fails"),
        ([(4, 4, math.inf)], "fails"),
        ([(-0.2, -0.3, -0.1)], "fails"),
        ([(math.nan,) * 3], "undecided"),
        ([], "undecided"),
    ],
)
def test_a_check_is_decided_by_whole_intervals(cases, outcome):
    estimates = [Estimate(*case) for case in cases]
    result = check("", estimates, allowed=(0, 1))
    assert result.outcome == outcome
    assert result.worst is (estimates[-1] if cases else None)
