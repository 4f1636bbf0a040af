"""Each image's score, and the rule by which a task turns a model's outputs into scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Generic, Literal, Self, TypeVar

import torch
from torch import Tensor, nn

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import Grouping
from scotopic.evaluation.intervals import mean_with_interval
from scotopic.methods.losses import Loss
from scotopic.reports.metrics import Metric
from scotopic.runs.conversions import as_group_score, as_subset_score
from scotopic.runs.results import GroupScore, Means, Score, SubsetScore, Summary

_LEAST_IMAGES, _LEAST_UNITS = 20, 5


@dataclass(frozen=True)
class Scored:
    """The results of some images. Each field is [N]."""

    scores: Tensor  # Higher is better.
    losses: Tensor
    labels: Tensor
    units: Tensor | None = None  # Related images share a number.

    def __getitem__(self, chosen: Tensor) -> Self:
        parts = {name: value[chosen] for name, value in vars(self).items() if value is not None}
        return replace(self, **parts)


S = TypeVar("S", bound=Scored)


@dataclass(frozen=True)
class Scorer(Generic[S]):
    """Score a model that gives one vector for each image.

    Attributes:
        metric: How the score is named and written.
        score: Maps outputs and targets to a score [N], of which higher is better.
        loss: Maps outputs and targets to a loss [N].
    """

    metric: Metric
    score: Callable[[Tensor, Tensor], Tensor]
    loss: Loss

    def measure(self, model: nn.Module, views: Sequence[Tensor], targets: Tensor) -> Tensor:
        """Run `model` on the views of one batch, and return a table [k, N] for `collect`."""
        outputs = torch.stack([model(images).cpu() for images in views]).mean(0)
        return torch.stack([self.score(outputs, targets), self.loss(outputs, targets)]).double()

    def collect(self, table: Tensor, dataset: ImageDataset, units: Tensor | None) -> S:
        """Name the rows of the `table` that `measure` gave for a whole dataset."""
        return Scored(table[0], table[1], dataset.labels, units)  # type: ignore[return-value]

    def estimate(self, scored: S) -> Score:
        """Return the mean score with its 95% interval."""
        return mean_score(scored, self.metric)

    def figure(self, scored: S, classes: Sequence[str]) -> SubsetScore:
        """Return what the results hold for each group and slice."""
        return judged(self.estimate(scored))

    def group_score(self, scored: S) -> GroupScore:
        return as_group_score(self.estimate(scored)) | {"loss": float(scored.losses.mean())}

    def completed(
        self, summary: Summary, groups: Mapping[str, S], classes: Sequence[str]
    ) -> Summary:
        """Add the task's own entries to the `summary` of these `groups`."""
        return summary | {"metric": self.metric.key}


def mean_score(scored: Scored, metric: Metric) -> Score:
    """Return the mean score with Student's interval, in which related images count for fewer."""
    score = mean_with_interval(scored.scores, metric.widest, scored.units)
    return score if scored.units is None else score | {"units": len(scored.units.unique())}


def is_too_small(figure: Score) -> bool:
    return figure["count"] < _LEAST_IMAGES or figure.get("units", _LEAST_UNITS) < _LEAST_UNITS


def judged(figure: Score) -> SubsetScore:
    """Add to `figure` whether it rests on too few images, or on too few unrelated sets."""
    return as_subset_score(figure) | {"too_small": is_too_small(figure)}


def divided(scored: S, groups: Grouping) -> dict[str, S]:
    return {name: scored[groups.ids == index] for index, name in enumerate(groups.names)}


def means(
    figures: Mapping[str, Score], trained: Mapping[str, int] | None, kind: Literal["group", "class"]
) -> Means:
    """Average groups or classes: by their test images, alike, and by their training images.

    The last is left out unless all that was trained on has been tested.
    """
    values = [figure["value"] for figure in figures.values()]
    found: Means = {"example": fmean(values, [figure["count"] for figure in figures.values()])}
    found[kind] = fmean(values)
    if trained and all(name in figures for name, count in trained.items() if count):
        found["training_share"] = fmean(values, [trained.get(name, 0) for name in figures])
    return found
