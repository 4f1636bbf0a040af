"""The problems of the adversarial regularization paper have the constants that the studies use."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

from scotopic.studies.theory import clipped_sgd, gradient_flow, heavy_convex, heavy_smooth
from scotopic.studies.theory.bowls import Bowls, Parabola, descend


def derivative(function, at):
    return (function(at + 1e-6) - function(at - 1e-6)) / 2e-6


def test_the_bowls_are_as_smooth_as_they_say():
    bowls = Bowls.drawn(50, 1, radius=2, seed=0)
    theta = np.linspace(-4, 4, 50)[:, None]
    curvature = derivative(bowls.gradient, theta)
    assert np.all(curvature <= bowls.l0 + np.abs(bowls.gradient(theta)))
    assert np.all(curvature <= 1 / bowls.step(bowls.radius))
    climb = quad(lambda share: (bowls.gradient(share * bowls.start) * bowls.start)[0, 0], 0, 1)
    assert bowls.gap[0] == pytest.approx(climb[0])


def test_steps_are_counted_until_the_target_and_no_further_than_the_limit():
    # Each step halves θ: 1/16 is the first below 0.1.
    runs = [descend(Parabola(), 0.5, 0.1, np.array([limit])) for limit in (9, 3)]
    assert [(run.steps[0], run.arrived[0]) for run in runs] == [(4, True), (3, False)]


def test_theorem_3s_counterexample_stays_half_as_high_again_as_its_target():
    run = descend(Parabola(), 1, 0.1, np.array([500]), zeta=0.15)
    assert (run.norm[0], run.cosine[0], run.arrived[0]) == (pytest.approx(0.15), 1, False)


def test_the_flows_average_on_a_parabola():
    times = np.array(gradient_flow._TIMES)
    actual = gradient_flow.averages(lambda theta: 3 * theta, np.array([[2.0]]), 1e-7)
    assert actual.ravel() == pytest.approx(2 * -np.expm1(-3 * times) / (3 * times), rel=1e-5)


def test_the_cones_gradient_is_that_of_their_value():
    random = np.random.default_rng(0)
    cones, (theta, along) = gradient_flow.Cones.drawn(5, random), random.normal(size=(2, 5, 4))
    change = derivative(lambda size: cones.value(theta + size * along), 0)
    assert (cones.gradient(theta) * along).sum(1) == pytest.approx(change, rel=1e-5)


def test_the_second_moment_is_paretos_variance():
    assert clipped_sgd.moment(2) == pytest.approx(stats.pareto(2.1).var())


@pytest.mark.parametrize("alpha", [1.2, 1.5, 2])
def test_the_noise_is_centred_pareto_with_a_unit_moment(alpha):
    index, centre = alpha + 0.1, stats.pareto(alpha + 0.1).mean()
    # Over log P, where the tail decays exponentially.
    moment = sum(
        quad(lambda u: abs(1 - centre * math.exp(-u)) ** alpha * index * math.exp(-0.1 * u), *ends)[
            0
        ]
        for ends in [(0, math.log(centre)), (math.log(centre), math.inf)]
    )
    drawn = clipped_sgd.noise([alpha], (20_000, 1), np.random.default_rng(0)).reshape(20_000, -1)
    signed = np.linalg.norm(drawn, axis=1) * np.sign(drawn[:, 0])
    assert (
        stats.kstest(signed * moment ** (1 / alpha) + centre, stats.pareto(index).cdf).pvalue > 0.01
    )


def test_clipping_shortens_the_whole_vector_and_only_if_it_is_long():
    vectors = np.array([[3, 0.3], [4, 0.4]])
    assert clipped_sgd.clipped(vectors, 1) == pytest.approx(np.array([[0.6, 0.3], [0.8, 0.4]]))


def test_theorem_6s_run_by_hand(monkeypatch):
    # A first noise of 100 along θ₀ is clipped to τ₁ = 7.5·√5. The step of 1/4 then leaves the
    # ball, and is projected to −θ₀. The average (θ₀ − 2θ₀)/3 has the gap 5/2 · 1/9.
    draws = [np.full((4, 1, 1, 1), size / 2) for size in (100, 0)]
    monkeypatch.setattr(heavy_convex, "noises", lambda *_: iter(draws))
    arms = [heavy_convex.CLIPPED, heavy_convex.Arm(projects=False), heavy_convex.FREE]
    ends = [-1, 1 - 7.5 * 5**0.5 / 4, 1 - 5 * 51 / 4]
    expected = [2.5 * ((1 + 2 * end) / 3) ** 2 for end in ends]
    assert heavy_convex.gaps(arms, [2], [2], 1, None).ravel() == pytest.approx(expected)
    assert heavy_convex.CLIPPED.bound(24, 1.5) == pytest.approx(7 * 7.5**2 / 25)


def test_theorem_7s_objective_has_its_constants_and_is_not_convex():
    def whole(theta):
        return sum(heavy_smooth.gradients(theta))

    theta = np.linspace(-30, 30, 6001)
    curvature = derivative(whole, theta)
    assert curvature.min() < 0
    assert np.abs(curvature).max() == pytest.approx(heavy_smooth.SMOOTHNESS)
    assert 2 * np.abs(whole(theta)).max() * 1.5 == pytest.approx(heavy_smooth.SCALE, rel=0.01)
    assert 4 * quad(whole, 0, heavy_smooth.START)[0] == pytest.approx(heavy_smooth.GAP)


def test_the_printed_step_is_the_papers_formula_in_small_units():
    unit, alpha, steps = 1e-8, 1.5, 1000
    gap, smoothness, scale = (
        unit * constant
        for constant in (heavy_smooth.GAP, heavy_smooth.SMOOTHNESS, heavy_smooth.SCALE)
    )
    inner = gap**alpha * smoothness ** (2 - 2 * alpha) / (scale**2 * steps**alpha)
    step, _ = heavy_smooth.Arm(printed_rate=True).step_and_threshold(steps, alpha)
    assert step == pytest.approx(unit * inner ** (1 / (3 * alpha - 2)))
