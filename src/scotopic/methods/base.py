"""The interface between a training method and the `Step` that runs it.

A method asks for forward and backward passes over the batch, and combines their gradients. It never
calls the model, `backward` or the optimizer itself. It always sees the global batch of N examples,
even with gradient accumulation or several processes (ranks).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from torch import Tensor, nn

from scotopic.data.batch import Batch
from scotopic.methods.gradient import Gradient

# Per-example values, each [N, ...]: "loss", and whatever the method's `measure` adds.
Values = Mapping[str, Tensor]

# The search space of a method's options, by name: a list of values, or a range (low, high) that
# is sampled on a logarithmic scale.
Search = Mapping[str, tuple[float, float] | list[bool | int | float | str]]

# A value that a method adds to the history.
Recorded = float | str | Sequence[float] | None


@dataclass(frozen=True)
class Pass:
    """The gradient and the detached per-example values from one forward and backward pass."""

    gradient: Gradient
    values: Values


class Passes(Protocol):
    """The forward and backward passes that a method can request on the current batch.

    With a `shift` ε, a pass runs at θ + ε and then restores θ.
    """

    @property
    def groups(self) -> Tensor:
        """Return each example's group, as int64 [N]. All are 0 unless the method `needs_groups`."""

    @property
    def parameters(self) -> Gradient:
        """Return the model's parameters θ, detached. Do not change them."""

    def mean_loss(self, shift: Gradient | None = None) -> Pass:
        """Compute the gradient of the mean of the per-example losses ℓᵢ."""

    def weighted_loss(self, weights: Tensor, shift: Gradient | None = None) -> Pass:
        """Compute the gradient of Σ wᵢ·ℓᵢ, for constant `weights` [N]."""

    def risk(self, risk: Callable[[Values], Tensor], shift: Gradient | None = None) -> Pass:
        """Compute the gradient of `risk`, any scalar function of the per-example values.

        `risk` is called exactly once. With gradient accumulation this costs an extra forward pass,
        which `mean_loss` and `weighted_loss` do not.
        """

    def sampled_gradient(self, share: float) -> Gradient:
        """Compute the gradient of the mean loss on a fraction `share` of the batch's examples.

        With a share below 1, BatchNorm's running statistics are not updated.
        """

    def mean_of(self, loss: Callable[[Tensor, Tensor], Tensor]) -> Pass:
        """Compute the gradient of the mean of another per-example `loss(outputs, targets)`."""

    def outputs(self) -> tuple[Tensor, Batch]:
        """Return this process's model outputs, without gradients, and its part of the batch.

        This is for a method that trains a second network on them, such as a critic.
        """

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Sum each tensor over all processes, in place, as a second network's gradients need."""

    def require(self, holds: Tensor, error: Callable[[], Exception]) -> None:
        """Undo the step and raise `error()` unless the boolean tensor `holds` is true.

        On a GPU the check is deferred to the end of the step, to avoid waiting for the device.
        """


class Method(nn.Module, ABC):
    """The base class of training methods, which turn a batch into the gradient to descend.

    A method's state is its `state_dict`, which the step saves, and restores after a failed step.
    State that is neither a buffer nor a submodule, such as an optimizer, goes in `get_extra_state`.

    The trainer supplies these constructor parameters if they exist: `groups` (the number of
    groups), `sizes` (the number of training images in each), `steps` (the length of the whole run)
    and `outputs` (the shape of one example's output). It never passes `network`. Any other
    parameters are the method's own options, and need defaults. Their annotations give the command
    line its flags, checks and help.
    """

    needs_groups: ClassVar[bool] = False  # Whether the method needs each example's group.
    needs_logits: ClassVar[str] = ""  # If the method suits only classifiers, the reason why.
    balanced: ClassVar[bool] = False  # Whether the trainer draws the groups equally often.
    search: ClassVar[Search] = {}  # What `scotopic compare --search` tries.
    remedy: ClassVar[str] = "Lower the learning rate (--lr)"  # The advice if training diverges.
    groups: int = 1  # The number of groups.

    @abstractmethod
    def gradient(self, passes: Passes) -> Gradient:
        """Return the gradient that the optimizer should descend."""

    def measure(self, outputs: Sequence[Tensor], batch: Batch) -> Values:
        """Compute per-example values that the method needs besides the loss, by name.

        `batch` is one micro-batch, and `outputs` holds the model's outputs for each version of its
        images (`batch.views`), usually one. The values are added to each pass's `values`.
        """
        return {}

    def record(self) -> Mapping[str, Recorded]:
        """Return the values to add to the training history. This is called after each epoch."""
        return {}
