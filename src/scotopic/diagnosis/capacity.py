"""Bounds on the generalization of two-layer networks V·relu(U·x).

They are those of section B.3 of the adversarial regularization paper. `hidden` is U [h, d],
`initial` is U before training, and `top` is V [outputs, h]: the weights as `nn.Linear` holds them.
They may lie on any device. The sums are taken on the CPU, since MPS has no float64.
"""

import math

import torch
from torch import Tensor


@torch.no_grad()
def capacity(hidden: Tensor, initial: Tensor, top: Tensor) -> float:
    """‖U⁰‖₂‖V‖_F + ‖U−U⁰‖_F‖V‖_F + √h, to which the gap is said to be proportional."""
    hidden, initial, top = (one.cpu().double() for one in (hidden, initial, top))
    reach = torch.linalg.matrix_norm(initial, 2) + (hidden - initial).norm()
    return float(reach * top.norm()) + math.sqrt(len(hidden))


@torch.no_grad()
def rademacher_bound(
    hidden: Tensor, initial: Tensor, top: Tensor, inputs: Tensor, lipschitz: float
) -> float:
    """2K√outputs/m · Σⱼ ‖vⱼ‖·(‖uⱼ−uⱼ⁰‖·‖X‖_F + ‖X·uⱼ⁰‖), for the m training `inputs` X [m, d].

    It bounds the Rademacher complexity of a loss that is K-Lipschitz in the outputs, over the
    networks whose units are no larger, and no further from their start, than these.
    """
    hidden, top, inputs, start = hidden.cpu(), top.cpu(), inputs.cpu(), initial.cpu().double()
    parts = (rows.double() for rows in inputs.split(4096))
    if len(start) > start.shape[1]:  # XᵀX is then smaller than the activations.
        gram = sum((rows.T @ rows for rows in parts), start.new_zeros(()))
        squares = ((start @ gram) * start).sum(1).clamp(min=0)
    else:
        squares = sum(((rows @ start.T).square().sum(0) for rows in parts), start.new_zeros(()))
    size = torch.linalg.vector_norm(inputs, dim=1).double().norm()
    units = top.double().norm(dim=0) * ((hidden - start).norm(dim=1) * size + squares.sqrt())
    return 2 * lipschitz * math.sqrt(len(top)) / len(inputs) * float(units.sum())
