"""Run a model over a split at every severity."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from scotopic.corruptions.base import SEVERITIES, Corrupter
from scotopic.corruptions.streams import Streams
from scotopic.data.split import Split
from scotopic.tasks import classify


@dataclass(frozen=True)
class Scored:
    """One group's examples, each [N]."""

    scores: Tensor
    losses: Tensor


@dataclass(frozen=True)
class Exam:
    """A split, taken whole at each severity. Its noise is the same for every method and epoch."""

    split: Split
    corrupter: Corrupter[Any] | None
    seed: int
    name: str

    def versions(self, ids: Tensor) -> Iterator[tuple[str, Tensor]]:
        """Each group's name, and the images `ids` as that group has them."""
        images = self.split.images(ids)
        if self.corrupter is None:
            yield "all", images
            return
        for severity in range(SEVERITIES):
            streams = Streams.of(ids, self.seed, self.name, severity)
            yield str(severity), self.corrupter(images, torch.full_like(ids, severity), streams)

    @torch.no_grad()
    def score(self, model: nn.Module) -> dict[str, Scored]:
        """Leaves `model` in evaluation mode."""
        model.eval()
        device = next(model.parameters()).device
        parts: dict[str, list[Tensor]] = {}
        for ids in self.split.chunks():
            labels = self.split.labels[ids].to(device)
            for group, images in self.versions(ids):
                logits = model(images.to(device))
                both = torch.stack([classify.score(logits, labels), classify.loss(logits, labels)])
                parts.setdefault(group, []).append(both)
        return {group: Scored(*torch.cat(both, 1).cpu().double()) for group, both in parts.items()}
