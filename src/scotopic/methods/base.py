"""The contract between a method, which states mathematics, and the step, which runs it.

A method asks for passes over the batch and combines their gradients. It never calls the model,
`backward` or the optimizer, and it sees the global batch of N examples whatever the accumulation
or the number of ranks.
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

# For some of a method's options: (low, high), to draw on a logarithmic scale, or a list of values.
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
        """Compute the gradient of the mean of ℓᵢ."""

    def weighted_loss(self, weights: Tensor, shift: Gradient | None = None) -> Pass:
        """Compute the gradient of Σ wᵢ·ℓᵢ, for constant `weights` [N]."""

    def risk(self, risk: Callable[[Values], Tensor], shift: Gradient | None = None) -> Pass:
        """Compute the gradient of any scalar function of the values, which is called once.

        Under accumulation this costs an extra forward pass, which the linear forms above do not.
        """

    def sampled_gradient(self, share: float) -> Gradient:
        """Compute the gradient of the mean loss on a `share` of the batch.

        With a share below 1, BatchNorm's running statistics are not updated.
        """

    def mean_of(self, loss: Callable[[Tensor, Tensor], Tensor]) -> Pass:
        """Compute the gradient of the mean of another per-example `loss(outputs, targets)`."""

    def outputs(self) -> tuple[Tensor, Batch]:
        """Return this rank's outputs, without gradients, and its batch, for a second network."""

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Sum each tensor over all processes, in place, as a second network's gradients need."""

    def require(self, holds: Tensor, error: Callable[[], Exception]) -> None:
        """Undo the step and raise `error()` unless `holds`, without waiting for the device now."""


class Method(nn.Module, ABC):
    """A training method.

    Its state is its `state_dict`, which the step saves and rolls back.
    State that is no buffer or submodule, such as an optimizer, goes in `get_extra_state`.

    The trainer fills in the constructor's `groups` (their number), `sizes` (their training
    images), `steps` (of the whole run) and `outputs` (the shape of one example's), and leaves
    `network` alone. Its other parameters are the method's own options, and need defaults. Their
    annotations give the command line its flags, checks and help.
    """

    needs_groups: ClassVar[bool] = False  # If so, `groups` is their number.
    needs_logits: ClassVar[str] = ""  # Why it suits only classifiers, if so.
    balanced: ClassVar[bool] = False  # Whether the trainer draws the groups equally often.
    search: ClassVar[Search] = {}  # What `scotopic compare --search` tries.
    remedy: ClassVar[str] = "Lower the learning rate (--lr)"  # For when training diverges.
    groups: int = 1

    @abstractmethod
    def gradient(self, passes: Passes) -> Gradient:
        """Return the gradient that the optimizer should descend."""

    def measure(self, outputs: Sequence[Tensor], batch: Batch) -> Values:
        """Return further per-example values, from each view's outputs for part of the batch."""
        return {}

    def record(self) -> Mapping[str, Recorded]:
        """Return what the history should keep of the method's state after each epoch."""
        return {}
