"""Clipped SGD for heavy-tailed gradients: Theorems 6 and 7 of the adversarial regularization paper.

Step k = 1, 2, … takes θ_k = θ_{k−1} − η_k·min(1, τ_k/‖g‖)·g, with no momentum. Both theorems assume
E‖g‖^α ≤ G^α for some 1 < α ≤ 2; `scale` is G. The caller checks the ranges.
"""


def convex_rate(step: int, mu: float) -> float:
    """Theorem 6, for a μ-strongly convex objective: η_k = 5/(2μ(k+1))."""
    return 5 / (2 * mu * (step + 1))


def convex_threshold(step: int, mu: float, alpha: float, scale: float) -> float:
    """Theorem 6: τ_k = G·(kμ)^(1/α)."""
    return float(scale * (step * mu) ** (1 / alpha))


def convex_average_share(step: int) -> float:
    """Theorem 6 returns θ̄ = Σ k·θ_{k−1} / Σ k. Before step k, do θ̄ += share·(θ − θ̄)."""
    return 2 / (step + 1)


def smooth_rate(steps: int, smoothness: float, gap: float, alpha: float, scale: float) -> float:
    """Theorem 7, for T steps on an L-smooth objective that starts R₀ above its minimum.

    η = (R₀^α·L^(2−2α) / (G^(2α)·T^α))^(1/(3α−2)). The paper prints G², but its rate needs G^(2α).
    """
    return float((gap * smoothness / (scale**2 * steps)) ** (alpha / (3 * alpha - 2)) / smoothness)


def smooth_threshold(rate: float, smoothness: float, alpha: float, scale: float) -> float:
    """Theorem 7: τ = G·(ηL)^(−1/α), as in the proof. The statement drops the minus sign."""
    return float(scale * (rate * smoothness) ** (-1 / alpha))
