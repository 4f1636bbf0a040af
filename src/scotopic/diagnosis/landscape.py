"""Evaluate a model's loss as a function of its flattened weights θ, leaving the model unchanged."""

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
    """An error for a measure that does not apply to a model or its examples, with the reason."""


@dataclass(frozen=True)
class Sample:
    """Inputs and targets of N examples in random order, so that any slice is a random sample."""

    inputs: Tensor
    targets: Tensor

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice | Tensor) -> "Sample":
        return Sample(self.inputs[rows], self.targets[rows])

    def batches(self, size: int | None = None) -> list["Sample"]:
        """Split into batches of `size`. The default size is one that fits easily in memory."""
        size = size or chunk_size(self.inputs.shape[1:])
        return [self[start : start + size] for start in range(0, len(self), size)]

    def parts(self, most: int) -> list["Sample"]:
        """Split the examples into at most `most` samples, whose sizes differ by at most one."""
        return [self[rows] for rows in torch.arange(len(self)).tensor_split(min(most, len(self)))]

    def few(self) -> "Sample":
        """Return a smaller sample, for measures that need many passes over their examples."""
        return self[: max(chunk_size(self.inputs.shape[1:]) // 2, 16, len(self) // 8)]


class Landscape:
    """A model's loss, gradient and Hessian as functions of one flat weight vector θ.

    `theta` is a copy of the trainable parameters, or of all parameters if none is trainable, in
    float32 or wider. Use this class inside the context manager `evaluating`.
    """

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        self.model, self.loss = model, loss
        # An override, for when the default batch size does not fit in memory.
        self.batch_size: int | None = None
        named = {
            name: tensor for name, tensor in model.named_parameters() if tensor.is_floating_point()
        }
        if not named or any(map(nn.parameter.is_lazy, named.values())):
            raise InputError(
                "The model has no weights, or has unset ones in lazy layers, so there is nothing "
                "to measure. Give a trained network."
            )
        trainable = {
            name: tensor for name, tensor in named.items() if tensor.requires_grad
        } or named
        self._shapes = {name: tensor.shape for name, tensor in trainable.items()}
        theta = torch.cat([tensor.detach().flatten() for tensor in trainable.values()])
        self.theta = theta.to(torch.promote_types(theta.dtype, torch.float32))
        state = dict((*model.named_parameters(), *model.named_buffers()))
        self._fixed = {
            name: self.placed(tensor.detach().clone())
            for name, tensor in state.items()
            if name not in trainable
        }
        # Map each place that holds a tensor to that tensor's name, listing each place once.
        # `functional_call` could tie shared weights itself, but it then fails to restore those of a
        # layer that is registered under two names.
        names = {id(tensor): name for name, tensor in state.items()}
        self._slots = {
            slot: names[id(tensor)]
            for path, layer in model.named_modules()
            for members in (layer.named_parameters, layer.named_buffers)
            for slot, tensor in members(path, recurse=False, remove_duplicate=False)
        }

    def on_the_cpu(self) -> "Landscape":
        """Return a copy that computes on the CPU.

        The model itself is not moved: each forward pass substitutes the copied tensors for its own.
        """
        moved = copy.copy(self)
        moved.theta = self.theta.cpu()
        moved._fixed = {name: tensor.cpu() for name, tensor in self._fixed.items()}
        return moved

    def placed(self, tensor: Tensor) -> Tensor:
        """Move `tensor` to θ's device, and cast it to θ's dtype if it is floating-point."""
        return tensor.to(self.theta if tensor.is_floating_point() else self.theta.device)

    def layers(self, vector: Tensor) -> dict[str, Tensor]:
        """Split a flat `vector` that is laid out like θ into shaped views, by parameter name."""
        pieces = vector.split([shape.numel() for shape in self._shapes.values()])
        shapes = self._shapes.items()
        return {
            name: piece.view(shape) for (name, shape), piece in zip(shapes, pieces, strict=True)
        }

    def outputs(self, inputs: Tensor, theta: Tensor) -> Any:
        """Run the model on `inputs` with the weights `theta`, and return its outputs."""
        tensors = self._fixed | self.layers(theta)
        state = {slot: tensors[name] for slot, name in self._slots.items()}
        copied = self.placed(inputs).clone()  # A first layer may work in place.
        return torch.func.functional_call(self.model, state, (copied,), tie_weights=False)

    @torch.no_grad()
    def logits(self, sample: Sample, theta: Tensor) -> Tensor:
        """Return the logits [N, classes] at the weights `theta`, in float64 on the CPU."""
        batches = sample.batches(self.batch_size)
        return torch.cat([self.outputs(batch.inputs, theta) for batch in batches]).cpu().double()

    @torch.no_grad()
    def losses(self, sample: Sample, theta: Tensor) -> Tensor:
        """Return each example's loss [N] at the weights `theta`, in float64 on the CPU."""
        batches = sample.batches(self.batch_size)
        return torch.cat([self._losses(batch, theta) for batch in batches]).cpu().double()

    def gradient(self, sample: Sample) -> Tensor:
        """Return the gradient of the mean loss over `sample` at θ, as one flat vector."""
        total = torch.zeros_like(self.theta)
        for batch in sample.batches(self.batch_size):
            theta = self.theta.detach().requires_grad_()
            total += gradient_or_zeros(self._losses(batch, theta).sum(), theta)
        return total.div_(len(sample))

    def hessian(self, sample: Sample) -> Callable[[Tensor], Tensor]:
        """Return a function that maps v to H·v, where H is the Hessian of the mean loss at θ."""
        theta = self.theta.detach().requires_grad_()

        def gradient_of(batch: Sample) -> Tensor:
            with sdpa_kernel(SDPBackend.MATH):  # The fused kernels have no second derivative.
                return gradient_or_zeros(self._losses(batch, theta).sum(), theta, create_graph=True)

        # One batch's graph is kept for all products. Several might not fit in memory.
        first, *others = sample.batches(self.batch_size)
        kept = gradient_of(first)
        _check_twice_differentiable(kept)

        def multiply(vector: Tensor) -> Tensor:
            total = gradient_or_zeros(kept @ vector, theta, retain_graph=True)
            for batch in others:
                total = total + gradient_or_zeros(gradient_of(batch) @ vector, theta)
            return total / len(sample)

        return multiply

    def _losses(self, batch: Sample, theta: Tensor) -> Tensor:
        """Return each example's loss [N] in one batch at the weights `theta`, differentiably."""
        return self.loss(self.outputs(batch.inputs, theta), self.placed(batch.targets))


def gradient_or_zeros(value: Tensor, by: Tensor, **options: Any) -> Tensor:
    """Return the gradient of `value` with respect to `by`, with zeros where it has no effect.

    `options` are passed to `torch.autograd.grad`.
    """
    if not value.requires_grad:
        return torch.zeros_like(by)
    return torch.autograd.grad(value, by, materialize_grads=True, **options)[0]


def _check_twice_differentiable(gradient: Tensor) -> None:
    """Raise `Inapplicable` if the graph of `gradient` has a layer without a second derivative.

    `autograd.grad` would silently skip the curvature of a `once_differentiable` layer.
    """
    waiting, seen = [gradient.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            if node.name() == "torch::autograd::Error":
                raise Inapplicable("A layer of the model has no second derivative.")
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]


def unit_vector(vector: Tensor) -> Tensor:
    """Return `vector` scaled to length 1.

    A zero vector stays zero. If the norm overflows the result is NaN, since zeros would hide that.
    """
    norm = float(vector.norm())
    return vector / (norm or 1) if math.isfinite(norm) else vector * math.nan


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put `model` in evaluation mode with gradients enabled, and restore its state on exit.

    The modules' plain attributes are restored too, since some cache values there that they derive
    from their weights.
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
