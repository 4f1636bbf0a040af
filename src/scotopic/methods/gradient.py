"""A vector in parameter space, so that methods can write g₁ + g₂ and ρ·g/‖g‖."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Gradient:
    """A gradient or other vector in parameter space, with a tensor for each trainable parameter."""

    tensors: Sequence[Tensor]

    def __add__(self, other: "Gradient") -> "Gradient":
        return Gradient(torch._foreach_add(list(self.tensors), list(other.tensors)))

    def __mul__(self, factor: "Tensor | float | Gradient") -> "Gradient":
        """Multiply by a number, or elementwise by another `Gradient`."""
        if isinstance(factor, Gradient):
            return Gradient(torch._foreach_mul(list(self.tensors), list(factor.tensors)))
        return Gradient(torch._foreach_mul(list(self.tensors), factor))

    def norm(self) -> Tensor:
        """Return the Euclidean norm of all the tensors taken as one vector."""
        return torch.nn.utils.get_total_norm(self.tensors)

    def dot(self, other: "Gradient") -> Tensor:
        """Return the inner product with `other`, summed over all the tensors."""
        return torch.stack([product.sum() for product in (self * other).tensors]).sum()

    def with_norm(self, length: Tensor | float) -> "Gradient":
        """Return a copy that is rescaled to the norm `length`. A zero vector stays zero."""
        norm = self.norm()
        return self * torch.where(norm > 0, length / norm, 0)
