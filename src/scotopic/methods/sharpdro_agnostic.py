"""SharpDRO without groups (Huang et al., supplement, section B.1)."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from scotopic.data.batch import Batch
from scotopic.errors import InputError
from scotopic.methods.ascent_start import ascent_delay
from scotopic.methods.base import Method, Passes, Search, Values
from scotopic.methods.gradient import Gradient
from scotopic.options.checks import validate_option
from scotopic.options.methods import AscentStart, Radius


class SharpDROAgnostic(Method):
    """SharpDRO without groups, which stresses the examples that lose most confidence under ε.

    With p and p̂ the predictions at θ and at θ+ε, an example's OOD score is max p − max p̂, and

        mean ℓ(θ) + mean ωᵢ·ℓᵢ(θ+ε)

    is the objective, with constant weights ωᵢ made from the scores.
    `ascent_start` and `steps` delay the perturbation, as they do for `SAM`.
    """

    needs_logits = "it scores each example by the confidence of its label"
    search: ClassVar[Search] = {"rho": (0.01, 0.2)}

    def __init__(
        self, rho: Radius = 0.05, *, ascent_start: AscentStart = 0.0, steps: int | None = None
    ) -> None:
        super().__init__()
        self.rho = validate_option("rho", Radius, rho)
        self.delay = ascent_delay(ascent_start, steps)

    def measure(self, outputs: Sequence[Tensor], batch: Batch) -> Values:
        """Return each example's `confidence`: its highest predicted probability, detached."""
        logits = outputs[0].detach()
        if logits.ndim != 2 or logits.shape[1] < 2:
            raise InputError(
                "Agnostic SharpDRO scores each example by its confidence, so it needs logits "
                f"[N, classes], not {list(logits.shape)}. Use SAM, or SharpDRO with groups."
            )
        precise = torch.promote_types(logits.dtype, torch.float32)
        return {"confidence": logits.softmax(1, dtype=precise).amax(1)}

    def gradient(self, passes: Passes) -> Gradient:
        """Return the gradient of mean ℓ(θ) + mean ωᵢ·ℓᵢ(θ+ε), with ωᵢ from the OOD scores.

        Before `ascent_start`, this is twice the gradient of the mean loss.
        """
        if self.delay and self.delay.skips_step():
            # With ε = 0 every score is zero, so all weights are 1 and the two terms are equal.
            return passes.mean_loss().gradient * 2

        # g₁ = ∇ mean ℓ(θ), and ε = ρ·g₁/‖g₁‖
        first = passes.mean_loss()
        epsilon = first.gradient.with_norm(self.rho)

        # g₂ = ∇ mean ωᵢ·ℓᵢ(θ+ε)
        def risk(perturbed: Values) -> Tensor:
            scores = first.values["confidence"] - perturbed["confidence"]
            return (example_weights(scores) * perturbed["loss"]).mean()

        return first.gradient + passes.risk(risk, shift=epsilon).gradient


def example_weights(scores: Tensor) -> Tensor:
    """Turn OOD scores [N], which may be negative or all equal, into weights with a mean of 1."""
    raised = scores - scores.min()
    mean = raised.mean()
    return torch.where(mean > 0, raised / mean, 1)
