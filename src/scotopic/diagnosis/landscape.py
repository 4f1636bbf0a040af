"""A model's loss as a function of one vector θ, without touching the model."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from scotopic.data.datasets.dataset import chunk_size
from scotopic.errors import InputError
from scotopic.methods.losses import Loss


class Inapplicable(Exception):
    """A measure cannot be taken of this model or these examples. The message says why."""


@dataclass(frozen=True)
class Sample:
    """N examples in a random order, so that any slice of them is a sample too."""

    inputs: Tensor
    targets: Tensor

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice | Tensor) -> "Sample":
        return Sample(self.inputs[rows], self.targets[rows])

    def batches(self, size: int | None = None) -> list["Sample"]:
        """Of `size`; by default, of as many as one pass takes comfortably."""
        size = size or chunk_size(self.inputs.shape[1:])
        return [self[start : start + size] for start in range(0, len(self), size)]

    def parts(self, most: int) -> list["Sample"]:
        """Their sizes differ by one at most."""
        return [self[rows] for rows in torch.arange(len(self)).tensor_split(min(most, len(self)))]

    def few(self) -> "Sample":
        """As many as a measure of many passes can afford."""
        return self[: max(chunk_size(self.inputs.shape[1:]) // 2, 16, len(self) // 8)]


class Landscape:
    """θ is a copy of the trainable parameters, or of all if none is; in float32 or wider.

    Use it inside `evaluating`.
    """

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        self.model, self.loss = model, loss
        self.batch_size: int | None = None  # Set while the usual one does not fit in memory.
        named = {name: one for name, one in model.named_parameters() if one.is_floating_point()}
        if not named or any(map(nn.parameter.is_lazy, named.values())):
            raise InputError("The model has no weights, or unset ones. Give a trained network.")
        free = {name: one for name, one in named.items() if one.requires_grad} or named
        self._shapes = {name: one.shape for name, one in free.items()}
        theta = torch.cat([one.detach().flatten() for one in free.values()])
        self.theta = theta.to(torch.promote_types(theta.dtype, torch.float32))
        state = dict((*model.named_parameters(), *model.named_buffers()))
        self._fixed = {
            name: self.placed(one.detach().clone())
            for name, one in state.items()
            if name not in free
        }
        # Each slot once. `functional_call` would tie weights itself, but it then fails to put
        # back those of a layer that is registered under two names.
        names = {id(one): name for name, one in state.items()}
        self._slots = {
            slot: names[id(one)]
            for path, layer in model.named_modules()
            for members in (layer.named_parameters, layer.named_buffers)
            for slot, one in members(path, recurse=False, remove_duplicate=False)
        }

    def on_the_cpu(self) -> "Landscape":
        """The model itself stays where it is: each pass lends it these tensors."""
        moved = copy.copy(self)
        moved.theta = self.theta.cpu()
        moved._fixed = {name: one.cpu() for name, one in self._fixed.items()}
        return moved

    def placed(self, tensor: Tensor) -> Tensor:
        """On θ's device, and at its precision."""
        return tensor.to(self.theta if tensor.is_floating_point() else self.theta.device)

    def layers(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of a vector like θ, under the parameters' names and in their shapes."""
        pieces = vector.split([shape.numel() for shape in self._shapes.values()])
        shapes = self._shapes.items()
        return {name: one.view(shape) for (name, shape), one in zip(shapes, pieces, strict=True)}

    def outputs(self, inputs: Tensor, theta: Tensor) -> Any:
        tensors = self._fixed | self.layers(theta)
        state = {slot: tensors[name] for slot, name in self._slots.items()}
        own = self.placed(inputs).clone()  # A first layer may work in place.
        return torch.func.functional_call(self.model, state, (own,), tie_weights=False)

    @torch.no_grad()
    def logits(self, sample: Sample, theta: Tensor) -> Tensor:
        """float64 [N, classes], on the CPU."""
        batches = sample.batches(self.batch_size)
        return torch.cat([self.outputs(batch.inputs, theta) for batch in batches]).cpu().double()

    @torch.no_grad()
    def losses(self, sample: Sample, theta: Tensor) -> Tensor:
        """float64 [N], on the CPU."""
        batches = sample.batches(self.batch_size)
        return torch.cat([self._losses(batch, theta) for batch in batches]).cpu().double()

    def gradient(self, sample: Sample) -> Tensor:
        """Of the mean loss, at θ."""
        total = torch.zeros_like(self.theta)
        for batch in sample.batches(self.batch_size):
            theta = self.theta.detach().requires_grad_()
            total += slope(self._losses(batch, theta).sum(), theta)
        return total.div_(len(sample))

    def hessian(self, sample: Sample) -> Callable[[Tensor], Tensor]:
        """From v to H·v, where H is the Hessian of the mean loss at θ."""
        theta = self.theta.detach().requires_grad_()

        def gradient_of(batch: Sample) -> Tensor:
            with sdpa_kernel(SDPBackend.MATH):  # The fused kernels have no second derivative.
                return slope(self._losses(batch, theta).sum(), theta, create_graph=True)

        # One batch's graph is kept for all products. Several might not fit in memory.
        first, *others = sample.batches(self.batch_size)
        kept = gradient_of(first)
        _check_twice_differentiable(kept)

        def times(vector: Tensor) -> Tensor:
            total = slope(kept @ vector, theta, retain_graph=True)
            for batch in others:
                total = total + slope(gradient_of(batch) @ vector, theta)
            return total / len(sample)

        return times

    def _losses(self, batch: Sample, theta: Tensor) -> Tensor:
        return self.loss(self.outputs(batch.inputs, theta), self.placed(batch.targets))


def slope(value: Tensor, by: Tensor, **options: Any) -> Tensor:
    """Zero where `value` does not depend on `by`."""
    if not value.requires_grad:
        return torch.zeros_like(by)
    return torch.autograd.grad(value, by, materialize_grads=True, **options)[0]


def _check_twice_differentiable(gradient: Tensor) -> None:
    """`autograd.grad` would skip a `once_differentiable` layer's curvature without a word."""
    waiting, seen = [gradient.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            if node.name() == "torch::autograd::Error":
                raise Inapplicable("A layer of the model has no second derivative.")
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]


def unit(vector: Tensor) -> Tensor:
    """v/‖v‖; zero if v is zero, and NaN if its norm overflows, which zero would hide."""
    norm = float(vector.norm())
    return vector / (norm or 1) if math.isfinite(norm) else vector * math.nan


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode with gradients on, whatever the caller's modes are.

    The modules' plain attributes are put back too: some keep there what they derive from θ.
    """
    before = {module: (module.training, dict(vars(module))) for module in model.modules()}
    try:
        for module in before:
            module.training = False  # Not `eval()`, which a module may override to merge weights.
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        for module, (training, attributes) in before.items():
            module.training = training  # A scripted module keeps it outside its attributes.
            vars(module).clear()
            vars(module).update(attributes)
