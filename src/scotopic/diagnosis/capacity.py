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
    """Return the capacity measure ‖U⁰‖₂‖V‖_F + ‖U−U⁰‖_F‖V‖_F + √h of a two-layer network.

    The paper claims that the generalization gap is proportional to it. `hidden` is the first
    layer's weight U [h, d], `initial` is its value U⁰ before training, and `top` is the second
    layer's weight V.
    """
    hidden, initial, top = (weight.cpu().double() for weight in (hidden, initial, top))
    hidden_size = torch.linalg.matrix_norm(initial, 2) + (hidden - initial).norm()
    return float(hidden_size * top.norm()) + math.sqrt(len(hidden))


@torch.no_grad()
def rademacher_bound(
    hidden: Tensor, initial: Tensor, top: Tensor, inputs: Tensor, lipschitz: float
) -> float:
    """Return an upper bound on the Rademacher complexity of a two-layer network.

    The bound is 2K√outputs/m · Σⱼ ‖vⱼ‖·(‖uⱼ−uⱼ⁰‖·‖X‖_F + ‖X·uⱼ⁰‖). Here uⱼ, uⱼ⁰ and vⱼ are unit j's
    weights in `hidden`, `initial` and `top`, X [m, d] holds the training `inputs`, and K is the
    `lipschitz` constant of the loss in the outputs. It holds over all networks whose units are no
    larger, and no further from their initial values, than these.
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
