"""Invariant risk minimization (Arjovsky et al., 2019)."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from scotopic.data.batch import Batch
from scotopic.errors import InputError
from scotopic.methods.base import Passes, Search, Values
from scotopic.methods.gradient import Gradient
from scotopic.methods.groups import group_means, present_group_weights
from scotopic.methods.penalised import Penalised
from scotopic.options.checks import validate_option
from scotopic.options.methods import Penalty, WarmUp


class IRM(Penalised):
    """Invariant risk minimization: penalise groups whose loss would fall if the logits were scaled.

    With L_s the mean loss of group s and λ the `penalty`, the objective is mean L_s + λ·mean
    (∂L_s/∂scale)², divided by λ where that exceeds 1. The square is computed as the product of two
    halves of each group, which estimates it without bias. During the warm-up, which is the share
    `warm_up` of all `steps`, λ is at most 1.
    """

    needs_logits = "its penalty is the slope of cross-entropy"
    search: ClassVar[Search] = {"penalty": (0.1, 100.0), "warm_up": (0.05, 0.8)}

    def __init__(
        self, groups: int, *, steps: int = 5000, penalty: Penalty = 100.0, warm_up: WarmUp = 0.1
    ) -> None:
        super().__init__(groups, steps, warm_up)
        self.penalty = validate_option("penalty", Penalty, penalty)

    def measure(self, outputs: Sequence[Tensor], batch: Batch) -> Values:
        """Return each example's `slope`: the derivative of its loss by a scale on its logits."""
        return {"slope": scale_slopes(outputs[0], batch.targets)}

    def gradient(self, passes: Passes) -> Gradient:
        """Return the gradient of the groups' mean loss plus IRM's penalty, and count the step."""
        weight = self.penalty if self.step_is_warm() else min(1, self.penalty)
        groups = passes.groups
        # A group's members go to its two halves in turn. A group of one adds no penalty.
        members = groups == torch.arange(self.groups, device=groups.device)[:, None]
        halves = 2 * groups + (members.cumsum(1) * members).sum(0) % 2
        paired = (members.sum(1) > 1).sum().clamp(min=1)

        def risk(values: Values) -> Tensor:
            means = group_means(values["slope"], halves, 2 * self.groups)
            products = means[0::2] * means[1::2]
            losses = group_means(values["loss"], groups, self.groups)
            mean = (present_group_weights(groups, self.groups, losses) * losses).sum()
            return (mean + weight * products.sum() / paired) / max(1, weight)

        return passes.risk(risk).gradient


def scale_slopes(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the derivative of each example's cross-entropy by a scale on its logits z.

    That is dᵢ = softmax(zᵢ)·zᵢ − zᵢ[yᵢ], with shape [N].
    """
    if logits.ndim != 2 or labels.ndim != 1 or labels.is_floating_point():
        raise InputError(
            "IRM's penalty is that of cross-entropy, so it needs logits [N, classes] and class "
            f"numbers [N], not {list(logits.shape)} and {list(labels.shape)}. Use REx."
        )
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return (logits.softmax(1) * logits).sum(1) - logits.gather(1, labels.long()[:, None])[:, 0]
