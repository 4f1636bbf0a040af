"""One model on one group's examples, with the passes that several measures share."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import key_of
from scotopic.diagnosis.landscape import Inapplicable, Landscape, Sample
from scotopic.models.layout import LaidOut


@dataclass(frozen=True)
class Case:
    landscape: Landscape
    sample: Sample
    seed: int

    @cached_property
    def losses(self) -> Tensor:
        return self.landscape.losses(self.sample, self.landscape.theta)

    @cached_property
    def gradient(self) -> Tensor:
        return self.landscape.gradient(self.sample)

    @cached_property
    def logits(self) -> Tensor:
        """[N, classes]. Raises `Inapplicable` unless the model is a classifier."""
        landscape, targets = self.landscape, self.sample.targets
        few = self.sample.inputs[: min(2, landscape.batch_size or 2)]
        with torch.no_grad():
            trial = landscape.outputs(few, landscape.theta)
        if not are_logits(trial):
            raise Inapplicable(f"It needs logits [N, classes], and the model gives {form(trial)}.")
        if are_probabilities(trial, landscape.model):
            raise Inapplicable("It needs logits, and the model gives probabilities.")
        if not are_labels(targets):
            raise Inapplicable(f"It needs class numbers [N], and the targets are {form(targets)}.")
        return landscape.logits(self.sample, landscape.theta)

    def generator(self, purpose: str) -> torch.Generator:
        """The same for every group and model, so that they meet the same random directions."""
        return torch.Generator().manual_seed(key_of(self.seed, "diagnose", purpose))


def are_logits(outputs: object) -> bool:
    return isinstance(outputs, Tensor) and outputs.ndim == 2 and outputs.shape[1] > 1


def are_probabilities(outputs: Tensor, model: nn.Module) -> bool:
    """Of `outputs` [N, classes]. A run was trained on its outputs as logits, whatever they are."""
    sum_to_one = (outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-3).all()
    return bool(sum_to_one) and not isinstance(model, LaidOut)


def are_labels(targets: Tensor) -> bool:
    return targets.ndim == 1 and not targets.is_floating_point()


def form(batch: object) -> str:
    if not isinstance(batch, Tensor):
        return f"a {type(batch).__name__}"
    return f"[{', '.join(['N', *map(str, batch.shape[1:])])}]" if batch.ndim else "one number"
