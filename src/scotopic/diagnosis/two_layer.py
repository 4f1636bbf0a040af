"""Recognise a network V·relu(U·x), and take its capacity and its Rademacher bound."""

import math
from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.diagnosis.capacity import capacity, rademacher_bound
from scotopic.diagnosis.case import Case
from scotopic.diagnosis.estimates import clamp_estimate, interval_half_width, symmetric_estimate
from scotopic.diagnosis.landscape import Inapplicable, gradient_or_zeros
from scotopic.diagnosis.results import Capacity

_PARTS = 8
_NOT_TWO_LAYER = "It is for two-layer networks V·relu(U·x), and this model is not one."


def two_layer(case: Case, initial: Callable[[], Mapping[str, Tensor]], count: int) -> Capacity:
    """Compute the capacity measure and the Rademacher bound of a two-layer network.

    `initial` returns the state dict from before training. The bound is for a training set of
    `count` examples like those of `case`. Its Lipschitz constant is the largest gradient of the
    loss with respect to the outputs in that sample. Raises `Inapplicable` unless the model is
    V·relu(U·x).
    """
    layers = {
        name: layer
        for name, layer in case.landscape.model.named_modules()
        if list(layer.parameters(recurse=False))
    }
    # A pruned or normalised layer derives its weight from other tensors.
    plain = (
        isinstance(layer, nn.Linear) and "weight" in layer.state_dict() for layer in layers.values()
    )
    if len(layers) != 2 or not all(plain):
        raise Inapplicable(_NOT_TWO_LAYER)
    (first, second), inputs, outputs = _trace(case, layers)
    state = case.landscape.model.state_dict()
    hidden, top = _matrices(state, first, second)
    inputs = F.pad(inputs, (0, 1), value=1) if hidden.shape[1] > inputs.shape[1] else inputs
    if top.shape[1] != len(hidden):
        raise Inapplicable(_NOT_TWO_LAYER)
    rebuilt = (inputs @ hidden.T).relu() @ top.T
    if (
        rebuilt.numel() != outputs.numel()
        or (rebuilt.flatten() - outputs.cpu().flatten()).norm() > 1e-2 * rebuilt.norm()
    ):
        raise Inapplicable(_NOT_TWO_LAYER)
    start, _ = _matrices(initial(), first, second)
    lipschitz = _lipschitz_constant(case, outputs)

    def bound(rows: Tensor) -> float:
        return rademacher_bound(hidden, start, top, rows, lipschitz) * math.sqrt(len(rows) / count)

    parts = torch.tensor([bound(rows) for rows in inputs.tensor_split(min(_PARTS, len(inputs)))])
    return {
        "measure": capacity(hidden, start, top),
        "rademacher": clamp_estimate(
            symmetric_estimate(bound(inputs), interval_half_width(parts)), 0
        ),
        "lipschitz": lipschitz,
        "training_examples": count,
    }


@torch.no_grad()
def _trace(case: Case, layers: Mapping[str, nn.Module]) -> tuple[list[str], Tensor, Tensor]:
    """Run the model. Return its layers' names in call order, the first's input and the outputs."""
    landscape, names = case.landscape, {layer: name for name, layer in layers.items()}
    calls: list[tuple[str, Tensor]] = []
    hooks = [
        layer.register_forward_pre_hook(lambda module, args: calls.append((names[module], args[0])))
        for layer in names
    ]
    try:
        outputs = landscape.outputs(case.sample.inputs, landscape.theta)
    finally:
        for hook in hooks:
            hook.remove()
    if len(calls) != 2 or calls[0][1].ndim != 2 or not isinstance(outputs, Tensor):
        raise Inapplicable(_NOT_TWO_LAYER)
    return [name for name, _ in calls], calls[0][1].cpu().double(), outputs


def _matrices(state: Mapping[str, Tensor], first: str, second: str) -> tuple[Tensor, Tensor]:
    """Return the weight matrices U and V of the layers named `first` and `second`.

    Biases are folded in, as the weights of an extra input and an extra hidden unit that are always
    1.
    """
    weights = {name: tensor.detach().cpu().double() for name, tensor in state.items()}
    hidden, top = weights[f"{first}.weight"], weights[f"{second}.weight"]
    inner, outer = weights.get(f"{first}.bias"), weights.get(f"{second}.bias")
    if inner is not None or outer is not None:
        hidden = torch.column_stack([hidden, hidden[:, 0] * 0 if inner is None else inner])
    if outer is not None:
        hidden, top = F.pad(hidden, (0, 0, 0, 1)), torch.column_stack([top, outer])
        hidden[-1, -1] = 1
    return hidden, top


def _lipschitz_constant(case: Case, outputs: Tensor) -> float:
    """Return the largest norm of any example's loss gradient with respect to its outputs."""
    outputs = outputs.detach().requires_grad_()
    losses = case.landscape.loss(outputs, case.landscape.placed(case.sample.targets))
    return float(
        gradient_or_zeros(losses.sum(), outputs).reshape(len(outputs), -1).norm(dim=1).max()
    )
