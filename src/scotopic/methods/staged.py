"""Methods that first train a model briefly, by ERM, to learn something of the examples."""

from abc import abstractmethod
from dataclasses import dataclass

from torch import Tensor

from scotopic.methods.base import Method


@dataclass(frozen=True)
class Inferred:
    """For each training example, [N]; and a sentence on what was found."""

    finding: str
    weights: Tensor | None = None
    groups: Tensor | None = None


class Staged(Method):
    """The trainer runs the first stage, calls `infer`, and then trains a fresh model.

    Such a method never sees the data's groups. If it `needs_groups`, they are those it inferred.
    """

    first_epochs: int

    @abstractmethod
    def infer(self, logits: Tensor, labels: Tensor) -> Inferred:
        """From the first model's `logits` [N, classes] for the training examples."""
