"""The base class of two-stage methods, which weight or group the examples by a first model."""

from abc import abstractmethod
from dataclasses import dataclass

from torch import Tensor

from scotopic.methods.base import Method


@dataclass(frozen=True)
class Inferred:
    """The result of a first stage: a weight or a group for each training example.

    `finding` describes the result to the user in a sentence.
    """

    finding: str
    weights: Tensor | None = None
    groups: Tensor | None = None


class Staged(Method):
    """The base class of methods that train twice, such as JTT and EIIL.

    The trainer runs a short first stage with ERM, calls `infer`, and then trains a fresh model.
    Such a method never sees the data's groups. If it `needs_groups`, it gets those it inferred.
    """

    first_epochs: int

    @abstractmethod
    def infer(self, logits: Tensor, labels: Tensor) -> Inferred:
        """Infer weights or groups from the first model's `logits` for the training examples."""
