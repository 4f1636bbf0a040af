"""The schedules of clipped SGD for heavy-tailed gradient noise.

They are from Theorems 6 and 7 of the adversarial regularization paper. Step k = 1, 2, … takes θ_k =
θ_{k−1} − η_k·min(1, τ_k/‖g‖)·g, with no momentum, where g is the gradient, η_k the learning rate
and τ_k the clipping threshold. Both theorems assume E‖g‖^α ≤ G^α for some 1 < α ≤ 2. The argument
`scale` is G. The caller checks that the arguments are in range.
"""


def convex_rate(step: int, mu: float) -> float:
    """Return Theorem 6's learning rate for a μ-strongly convex objective: η_k = 5/(2μ(k+1))."""
    return 5 / (2 * mu * (step + 1))


def convex_threshold(step: int, mu: float, alpha: float, scale: float) -> float:
    """Return Theorem 6's gradient clipping threshold at step k: τ_k = G·(kμ)^(1/α).

    `mu` is the objective's strong convexity μ. `alpha` is the tail index α of the gradient noise,
    and `scale` is the bound G in E‖g‖^α ≤ G^α.
    """
    return float(scale * (step * mu) ** (1 / alpha))


def convex_average_share(step: int) -> float:
    """Return the weight of the current parameters in Theorem 6's running average.

    The theorem's result is θ̄ = Σ k·θ_{k−1} / Σ k. To compute it, do θ̄ += share·(θ − θ̄) before
    step k.
    """
    return 2 / (step + 1)


def smooth_rate(steps: int, smoothness: float, gap: float, alpha: float, scale: float) -> float:
    """Return Theorem 7's constant learning rate for a smooth, nonconvex objective.

    The rate is η = (R₀^α·L^(2−2α) / (G^(2α)·T^α))^(1/(3α−2)). T is `steps`, L is `smoothness`, and
    R₀ is the `gap` between the initial loss and its minimum. α is the noise's tail index `alpha`,
    and G is its `scale`. The paper prints G², but its convergence rate needs G^(2α).
    """
    return float((gap * smoothness / (scale**2 * steps)) ** (alpha / (3 * alpha - 2)) / smoothness)


def smooth_threshold(rate: float, smoothness: float, alpha: float, scale: float) -> float:
    """Return Theorem 7's gradient clipping threshold: τ = G·(ηL)^(−1/α).

    η is the learning `rate`, L the objective's `smoothness`, α the noise's tail index `alpha`, and
    G its `scale`. This follows the proof. The statement of the theorem omits the minus sign.
    """
    return float(scale * (rate * smoothness) ** (-1 / alpha))
