"""Muon (Jordan et al., 2024) for a network's hidden layers, and AdamW for the rest.

torch's own Muon takes only matrices, and leaves the other parameters to a second optimizer.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

_POLYNOMIAL = (3.4445, -4.775, 2.0315)


class _Tuning(NamedTuple):
    """Muon's momentum, its learning rate relative to AdamW's, and its Newton-Schulz iterations."""

    momentum: float
    rate_over_adamw: float
    iterations: int


_USUAL, _SCALE_FREE = _Tuning(0.9, 5, 4), _Tuning(0.7, 2, 3)


class Muon(torch.optim.AdamW):
    """An optimizer that uses Muon for the hidden weight matrices, and AdamW for the rest.

    A hidden weight moves along its momentum, with all singular values of that set to about 1. AdamW
    updates the first and last weights, and all vectors. With `narrow`, the orthogonalisation runs
    in bfloat16.

    Set `scale_free` if BatchNorm follows every weight but the last. Those weights then all count as
    hidden, and are held at a fixed norm instead of decaying, so that a learning rate always turns
    them by the same angle.
    """

    def __init__(
        self,
        model: nn.Module,
        lr: float,
        weight_decay: float,
        *,
        narrow: bool,
        scale_free: bool = False,
    ) -> None:
        super().__init__(model.parameters(), lr, weight_decay=weight_decay, foreach=True)
        weights = [parameter for parameter in model.parameters() if parameter.ndim > 1]
        self._hidden = weights[:-1] if scale_free else weights[1:-1]
        self._scale_free, self._tuning = scale_free, _SCALE_FREE if scale_free else _USUAL
        self._dtype = torch.bfloat16 if narrow else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Update the hidden weights with Muon, and the rest with AdamW. `closure` is ignored.

        The gradients of the hidden weights are set to None.
        """
        by_shape = defaultdict(list)
        for weight in self._hidden:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            self._update_hidden(weights)
        super().step()  # AdamW skips the hidden weights, whose gradients have been cleared.

    def _update_hidden(self, weights: Sequence[Tensor]) -> None:
        """Apply Muon's update to hidden `weights` of one shape, and clear their gradients."""
        (group,), directions = self.param_groups, []
        momentum, factor, iterations = self._tuning
        for weight in weights:
            gradient, state, weight.grad = weight.grad, self.state[weight], None
            assert gradient is not None
            if not state:  # AdamW expects a step in every state that it loads.
                state |= {"step": torch.tensor(0.0), "momentum": torch.zeros_like(weight)}
            ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - momentum), momentum)
            directions.append(ahead.movedim(1, -1))  # This is the order of channels-last memory.
        updates = orthogonalised(torch.stack(directions).flatten(2), self._dtype, iterations)
        for weight, update in zip(weights, updates, strict=True):
            if self._scale_free:
                weight.mul_(len(weight) ** 0.5 / weight.norm())
            else:
                weight.mul_(1 - group["lr"] * group["weight_decay"])
            update = update.view(directions[0].shape).movedim(-1, 1)
            weight.sub_(update, alpha=factor * group["lr"])


def orthogonalised(
    matrices: Tensor, dtype: torch.dtype, iterations: int = _USUAL.iterations
) -> Tensor:
    """Orthogonalise `matrices` [N, rows, columns] approximately, by Newton-Schulz iterations.

    A matrix with the singular value decomposition U·S·Vᵀ becomes about U·Vᵀ, computed in `dtype`.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, dtype, iterations).mT.contiguous()
    linear, cubic, quintic = _POLYNOMIAL
    result: Tensor = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-30)).to(dtype)
    for _ in range(iterations):
        square = result @ result.mT
        factor = torch.baddbmm(square, square, square, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, factor, result, beta=linear)
    return result
