import numpy as np
import pytest

from scotopic.options import clipping


def test_theorem_6_by_hand():
    assert clipping.convex_rate(1, mu=5) == pytest.approx(1 / 4)
    assert clipping.convex_rate(9, mu=0.5) == pytest.approx(1 / 2)
    assert clipping.convex_threshold(2, mu=4, alpha=1.5, scale=3) == pytest.approx(12)


def test_the_running_average_weighs_each_iterate_by_its_step():
    average = float("inf")
    for step, iterate in enumerate([6, 3, 10], 1):
        share = clipping.convex_average_share(step)
        average = iterate if share == 1 else average + share * (iterate - average)
    assert average == pytest.approx((1 * 6 + 2 * 3 + 3 * 10) / 6)


def test_theorem_7_by_hand():
    # (4^1.5 · 2^−1 / (2^3 · 64^1.5))^(1/2.5) = (2^−10)^0.4, and then 2·(1/8)^(−2/3).
    assert clipping.smooth_rate(64, smoothness=2, gap=4, alpha=1.5, scale=2) == pytest.approx(
        1 / 16
    )
    assert clipping.smooth_threshold(1 / 16, smoothness=2, alpha=1.5, scale=2) == pytest.approx(8)


@pytest.mark.parametrize("seed", range(5))
def test_theorem_7s_choices_turn_its_proofs_three_terms_into_its_rate(seed):
    random = np.random.default_rng(seed)
    (smoothness, gap, scale), alpha, steps = random.uniform(0.1, 9, 3), random.uniform(1, 2), 1000
    rate = clipping.smooth_rate(steps, smoothness, gap, alpha, scale)
    threshold = clipping.smooth_threshold(rate, smoothness, alpha, scale)
    descent = 2 * gap / (rate * steps)
    bias = scale ** (2 * alpha) * threshold ** (2 - 2 * alpha)
    variance = rate * smoothness * scale**alpha * threshold ** (2 - alpha)
    stated = scale ** (2 * alpha) * (gap * smoothness / steps) ** (2 * alpha - 2)
    assert descent + bias + variance == pytest.approx(4 * stated ** (1 / (3 * alpha - 2)))
