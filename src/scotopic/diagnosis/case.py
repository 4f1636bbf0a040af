"""A model paired with the examples of one group, and checks on the form of its outputs."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import hash_key
from scotopic.diagnosis.landscape import Inapplicable, Landscape, Sample
from scotopic.models.layout import MemoryFormatModule


@dataclass(frozen=True)
class Case:
    """One model on one group's examples, with cached results that several measures share."""

    landscape: Landscape
    sample: Sample
    seed: int

    @cached_property
    def losses(self) -> Tensor:
        """Return each example's loss [N] at the trained weights."""
        return self.landscape.losses(self.sample, self.landscape.theta)

    @cached_property
    def gradient(self) -> Tensor:
        """Return the gradient of the mean loss at the trained weights, as one flat vector."""
        return self.landscape.gradient(self.sample)

    @cached_property
    def logits(self) -> Tensor:
        """Return the logits [N, classes]. Raise `Inapplicable` unless the model is a classifier."""
        landscape, targets = self.landscape, self.sample.targets
        few = self.sample.inputs[: min(2, landscape.batch_size or 2)]
        with torch.no_grad():
            trial = landscape.outputs(few, landscape.theta)
        if not are_logits(trial):
            raise Inapplicable(
                f"It needs logits [N, classes], and the model gives {describe_shape(trial)}."
            )
        if are_probabilities(trial, landscape.model):
            raise Inapplicable("It needs logits, and the model gives probabilities.")
        if not are_labels(targets):
            raise Inapplicable(
                f"It needs class numbers [N], and the targets are {describe_shape(targets)}."
            )
        return landscape.logits(self.sample, landscape.theta)

    def generator(self, purpose: str) -> torch.Generator:
        """Return a random generator that is seeded from the diagnosis's seed and `purpose`.

        It is the same for every group and model, so all are measured along the same random
        directions.
        """
        return torch.Generator().manual_seed(hash_key(self.seed, "diagnose", purpose))


def are_logits(outputs: object) -> bool:
    """Return whether `outputs` is a tensor [N, classes] with at least two classes."""
    return isinstance(outputs, Tensor) and outputs.ndim == 2 and outputs.shape[1] > 1


def are_probabilities(outputs: Tensor, model: nn.Module) -> bool:
    """Return whether `outputs` [N, classes] look like the result of a softmax.

    This is always False for a model that scotopic trained, since training treated its outputs as
    logits whatever their values.
    """
    sum_to_one = (outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-3).all()
    return bool(sum_to_one) and not isinstance(model, MemoryFormatModule)


def are_labels(targets: Tensor) -> bool:
    """Return whether `targets` are class indices: integers of shape [N]."""
    return targets.ndim == 1 and not targets.is_floating_point()


def describe_shape(batch: object) -> str:
    """Describe the shape of `batch` for a message, such as "[N, 3]", or else name its type."""
    if not isinstance(batch, Tensor):
        return f"a {type(batch).__name__}"
    return f"[{', '.join(['N', *map(str, batch.shape[1:])])}]" if batch.ndim else "one number"
