"""Check Lemmas 1 and 2 and Theorem 1 of the adversarial regularization paper.

Within ε of the optimum, the loss's gradient is at most L²βε, the critic's Lδ, and their sum
L²βε + Lδ. Here f = relu(W·x) on unit inputs, so L = 1, and ℓ = ‖f − y‖²/2, so β = 1.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from scotopic.studies.theory.estimates import Array, Estimate, mean, slope
from scotopic.studies.theory.findings import Figure, Line, Panel, Section, Table, bound_line, check
from scotopic.studies.theory.run import Problems, Seed

_DISTANCES = [10.0**power for power in range(-5, 1)]
_DELTA = 0.01
_EXAMPLES, _INPUTS, _OUTPUTS = 16, 8, 2


class Layers:
    """A batch of random one-layer ReLU regression problems, which the weights W* fit exactly.

    Each problem has its own critic, and its own direction in which the weights leave W*. The bounds
    are tight where the inputs and that direction line up, so the problems range from aligned to
    wholly scattered.
    """

    def __init__(self, count: int, seed: int) -> None:
        random = np.random.default_rng(seed)

        def normal(*shape: int) -> Tensor:
            return torch.from_numpy(random.standard_normal((count, *shape)))

        scatter = torch.from_numpy(10 ** random.uniform(-2, 1, (count, 1, 1)))
        centre = normal(1, _INPUTS)
        self.inputs = _unit(centre + scatter * normal(_EXAMPLES, _INPUTS), (2,))
        self.optimum = normal(_OUTPUTS, _INPUTS)
        away = normal(_OUTPUTS, 1) * centre + scatter * normal(_OUTPUTS, _INPUTS)
        self.direction = _unit(away, (1, 2))
        self.normal, self.phase = _unit(normal(1, _OUTPUTS), (2,)), 3 * normal(1)

    def outputs(self, weights: Tensor) -> Tensor:
        """Return relu(W·x) for each problem's inputs x, with its `weights` W."""
        return torch.relu(self.inputs @ weights.mT)

    def gradients(self, distance: float, frequency: float = 1) -> tuple[Array, Array]:
        """Return the gradients ∇ℓ and −∇g [problems, parameters] at `distance` from the optimum.

        ℓ is the loss, and g is the critic g(p) = δ·sin(frequency·u·p + φ).
        """
        weights = (self.optimum + distance * self.direction).requires_grad_()
        outputs = self.outputs(weights)
        loss = (outputs - self.outputs(self.optimum)).square().sum(2) / 2
        score = _DELTA * torch.sin(frequency * (outputs * self.normal).sum(2) + self.phase)
        supervised, adversarial = (
            torch.autograd.grad(term.mean(1).sum(), weights, retain_graph=True)[0].flatten(1)
            for term in (loss, -score)
        )
        return supervised.numpy(), adversarial.numpy()


def _unit(vectors: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Scale `vectors` to a Euclidean norm of 1 over the given `axes`."""
    return vectors / vectors.square().sum(axes, keepdim=True).sqrt()


def _norm(vectors: Array) -> Array:
    """Return the Euclidean norm of `vectors` along their last axis."""
    return np.asarray(np.linalg.norm(vectors, axis=-1))


def _exact_estimates(shares: Array) -> Iterable[Estimate]:
    """Wrap each value of the array `shares` as an `Estimate` without uncertainty."""
    return map(Estimate.exact, shares.flat)


def gradient_bounds(problems: Problems = 1000, seed: Seed = 0) -> list[Section]:
    """A critic's gradient near the optimum."""
    layers = Layers(problems, seed)
    loss, critic = map(np.stack, zip(*map(layers.gradients, _DISTANCES), strict=True))
    return [_bounds_section(loss, critic), _assumptions_section(layers, loss, critic)]


def _bounds_section(loss: Array, critic: Array) -> Section:
    """Build the report section that compares the gradients' norms with the three bounds.

    `loss` holds the gradients ∇ℓ of the supervised loss, and `critic` the gradients −∇g of the
    critic's term. Both are [distances, problems, parameters].
    """
    distances = np.array(_DISTANCES)
    statements = {
        "Lemma 1": (_norm(loss), distances, "the loss"),
        "Lemma 2": (_norm(critic), np.full_like(distances, _DELTA), "the critic"),
        "Theorem 1": (_norm(loss + critic), distances + _DELTA, "both"),
    }
    checks, panels, rows = [], [], []
    for name, (norms, bounds, of) in statements.items():
        shares = norms / bounds[:, None]
        checks.append(check(name, _exact_estimates(shares)))
        checks.append(
            check(f"{name}, with β and δ halved", _exact_estimates(2 * shares), "control")
        )
        lines = [
            Line("mean", _DISTANCES, [mean(row) for row in norms], 0),
            Line("largest", _DISTANCES, [*_exact_estimates(norms.max(1))], 1),
            bound_line("bound", _DISTANCES, bounds),
        ]
        panels.append(Panel(f"{name}: {of}", "distance ε", "gradient norm", lines))
        row: list[str | Estimate] = [name, mean(shares.mean(0)), slope(distances[:2], norms[:2])]
        rows.append(row)
    setting = (
        "Random layers relu(W·x) on unit inputs, with a squared error and targets that they can "
        f"fit exactly, so L = β = 1. The critic is a random wave of height and slope δ = {_DELTA}."
    )
    figure = Figure(
        "Towards the optimum, on the left, the loss's gradient vanishes and the critic's does not; "
        "neither may rise above its dashed bound.",
        panels,
    )
    header = ["statement", "mean measured / bound", "slope against ε near the optimum"]
    table = Table("A slope of 1 is a gradient that vanishes, and 0 one that stays.", header, rows)
    return Section("Lemmas 1 and 2, and Theorem 1", setting, checks, [figure], [table])


def _assumptions_section(layers: Layers, loss: Array, critic: Array) -> Section:
    """Build the report section with counterexamples that show the unstated assumptions.

    `loss` holds the gradients ∇ℓ of the supervised loss on the problems `layers`, and `critic` the
    gradients −∇g of the critic's term. Both are [distances, problems, parameters].
    """
    # ℓ = (cos θ − 5)²/2 has L = β = 1 and its optimum at 0, where it misses the target by 4.
    theta = torch.tensor(_DISTANCES, dtype=torch.float64, requires_grad=True)
    (unfitted,) = torch.autograd.grad(((theta.cos() - 5) ** 2 / 2).sum(), theta)
    steep = _norm(layers.gradients(_DELTA, frequency=10)[1]) / _DELTA
    at = _DISTANCES.index(_DELTA)
    loss, critic = loss[at], critic[at]
    live = (_norm(loss) > 0) & (_norm(critic) > 0)
    loss, critic = loss[live], critic[live]
    cosines = (loss * critic).sum(1) / (_norm(loss) * _norm(critic))
    shrunk = _norm(loss) / _norm(loss + critic)
    ratio = "loss's gradient / both"
    checks = [
        check(
            "Lemma 1, with a target out of reach",
            _exact_estimates(unfitted.numpy() / np.array(_DISTANCES)),
            "counterexample",
        ),
        check("Lemma 2, with a low but steep critic", _exact_estimates(steep), "counterexample"),
        check(
            "A critic that agrees adds gradient",
            _exact_estimates(shrunk[cosines >= 0]),
            "claim",
            ratio,
        ),
        check("Any critic adds gradient", _exact_estimates(shrunk), "counterexample", ratio),
    ]
    setting = (
        "Lemma 1 needs every example fitted exactly: (cos θ − 5)²/2 is not. Lemma 2 needs δ to "
        "bound the critic's slope, and not only its values: here the slope is 10δ. The remark "
        "after Theorem 1, that the critic can only enlarge the gradient, needs ∇ℓ and −∇g to agree."
    )
    table = Table(
        f"Nothing in the assumptions makes the two gradients agree. At ε = δ = {_DELTA}:",
        ["critics", "cosine of ∇ℓ and −∇g", "share that shrink the gradient"],
        [["random", mean(cosines), mean(shrunk > 1)]],
    )
    return Section("What they assume besides", setting, checks, tables=[table])
