"""Run a model over a split: in its real groups, or at every simulated severity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite
from scotopic.data.groups import Grouping, grouping, severities
from scotopic.data.split import Split
from scotopic.tasks import classify

ALL = "all"


@dataclass(frozen=True)
class Scored:
    """One group's examples, each [N]."""

    scores: Tensor
    losses: Tensor
    labels: Tensor


@dataclass(frozen=True)
class Exam:
    """A split as given, divided by the columns `by`; or without any, whole in each simulated group.

    Its noise is the same for every method and epoch.
    """

    split: Split
    suite: Suite | None
    seed: int
    name: str
    by: tuple[str, ...] = ()

    @cached_property
    def groups(self) -> Grouping | None:
        return grouping(self.split, self.by) if self.by else None

    def simulated(self) -> "Exam | None":
        """The severities beside the real groups, on the images that are not dark already."""
        bright = severities(self.split) == 0
        if not self.by or self.suite is None or not bright.any():
            return None
        return replace(self, split=self.split.subset(bright), by=())

    def versions(self, ids: Tensor) -> Iterator[tuple[str, Tensor]]:
        """The images `ids` in each simulated group, under its name; or only as they are.

        A corruption's noise is the same whichever others are scored beside it.
        """
        images = self.split.images(ids)
        if self.by or self.suite is None:
            yield ALL, images
            return
        for name, (corrupter, severity) in self.suite.groups.items():
            streams = Streams.of(ids, self.seed, self.name, severity)
            yield name, corrupter(images, torch.full_like(ids, severity), streams)

    @torch.no_grad()
    def score(self, model: nn.Module) -> dict[str, Scored]:
        """Leaves `model` in evaluation mode."""
        model.eval()
        device, labels = next(model.parameters()).device, self.split.labels
        parts: dict[str, list[Tensor]] = {}
        for ids in self.split.chunks():
            truth = labels[ids].to(device)
            for version, images in self.versions(ids):
                logits = model(images.to(device))
                both = torch.stack([classify.score(logits, truth), classify.loss(logits, truth)])
                parts.setdefault(version, []).append(both)
        whole = {name: torch.cat(both, 1).cpu().double() for name, both in parts.items()}
        if self.groups is None:
            return {name: Scored(one[0], one[1], labels) for name, one in whole.items()}
        masks = {name: self.groups.ids == index for index, name in enumerate(self.groups.names)}
        scores, losses = whole[ALL]
        return {name: Scored(scores[one], losses[one], labels[one]) for name, one in masks.items()}
