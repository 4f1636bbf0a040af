import numpy as np
import pytest
import torch

from scotopic.studies.theory.minimax import Case, Cosine, Quadratic, simulate


def objective(family, kappa):
    """Return the objective L(θ, ω), implemented independently for autograd."""
    coupling = family(kappa).coupling

    def loss(point):
        theta, omega = point
        best = kappa * theta**2 / 2 if family is Quadratic else (1 - theta.cos()) / 2
        return best - (omega - coupling * theta) ** 2 / (2 * kappa)

    return loss


@pytest.mark.parametrize("family", [Quadratic, Cosine])
@pytest.mark.parametrize("kappa", [1, 2.5, 8])
def test_the_problems_are_exactly_1_smooth(family, kappa):
    points = [torch.tensor([theta, 0.3]) for theta in np.linspace(-np.pi, np.pi, 9)]
    hessians = [torch.autograd.functional.hessian(objective(family, kappa), p) for p in points]
    assert float(torch.linalg.eigvalsh(torch.stack(hessians)).abs().max()) == pytest.approx(1)


def test_the_step_and_the_bound_by_hand():
    case = Case(Quadratic, kappa=2, batch=3, steps=1100, sigma=2)
    assert case.gap == pytest.approx(1)
    assert case.rate == pytest.approx(1 / 1760)  # √(3/(132·1100·16·4))
    assert case.bound == pytest.approx(320 * 8 / 110)  # √(3·16·4/(11·3·1100))
    branches = [Case(Quadratic, 2, batch=1, steps=steps).on_second_branch for steps in (124, 125)]
    assert branches == [False, True]


@pytest.mark.parametrize("family", [Quadratic, Cosine])
def test_without_noise_it_follows_equation_1_by_autograd(family):
    case = Case(family, kappa=2, batch=1, steps=30, sigma=1e-12, omega_error=3)
    problem, loss, rate = family(2), objective(family, 2), 1 / 512

    def gradient(theta, omega):
        point = torch.tensor([theta, omega], dtype=torch.float64)
        return torch.autograd.functional.jacobian(loss, point).numpy()

    theta, omega, squares = problem.start, problem.coupling * problem.start + 3, []
    for _ in range(case.steps):
        squares.append(gradient(theta, problem.coupling * theta)[0] ** 2)
        by_theta, by_omega = gradient(theta, omega)
        theta -= rate * gradient(theta + rate / 2 * by_theta, omega)[0]
        omega += 256 * rate * by_omega
    assert simulate([case], 2, 0)[case] == pytest.approx(np.mean(squares), rel=1e-9)


def test_the_noise_has_the_variance_of_a_batchs_mean():
    # With κ = 1, θ is a linear recursion of its own, whose mean square has a closed form.
    case = Case(Quadratic, kappa=1, batch=4, steps=500, sigma=1000)
    rho = case.rate / 2
    shrink = (1 - case.rate * (1 + rho)) ** (2 * np.arange(case.steps))
    added = case.rate**2 * (1 + rho**2) * case.sigma**2 / case.batch
    from_noise = np.mean(added * (1 - shrink) / (1 - shrink[1]))
    measured = simulate([case], 4000, 0)[case]
    # θ² = (√2 + e)², so the spread over the repeats is that of 2√2 times the mean of e: a third
    # of a random walk's last variance, where the mean square is half of it.
    assert measured.var() == pytest.approx(8 * from_noise * 2 / 3, rel=0.1)
    assert measured.mean() == pytest.approx(2 * shrink.mean() + from_noise, abs=0.006)
