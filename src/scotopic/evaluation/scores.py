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
    """The score, the loss and the label of each of N images. Indexing selects images."""

    scores: Tensor  # Higher is better.
    losses: Tensor
    labels: Tensor
    units: Tensor | None = None  # Ids that related images, such as a burst's frames, share.

    def __getitem__(self, chosen: Tensor) -> Self:
        parts = {name: value[chosen] for name, value in vars(self).items() if value is not None}
        return replace(self, **parts)


S = TypeVar("S", bound=Scored)


@dataclass(frozen=True)
class Scorer(Generic[S]):
    """The rule that scores a model which gives one output vector for each image.

    Attributes:
        metric: How the score is named and written.
        score: Maps outputs and targets to a score [N], of which higher is better.
        loss: Maps outputs and targets to a loss [N].
    """

    metric: Metric
    score: Callable[[Tensor, Tensor], Tensor]
    loss: Loss

    def measure(self, model: nn.Module, views: Sequence[Tensor], targets: Tensor) -> Tensor:
        """Run `model` on one batch, and return a table [k, N] of k values for each image.

        `views` are crops of the same images, whose outputs are averaged. `collect` reads the table.
        """
        outputs = torch.stack([model(images).cpu() for images in views]).mean(0)
        return torch.stack([self.score(outputs, targets), self.loss(outputs, targets)]).double()

    def collect(self, table: Tensor, dataset: ImageDataset, units: Tensor | None) -> S:
        """Convert the `table` that `measure` gave for a whole dataset into per-image results.

        `units` [N] holds an id that related images share, or is None.
        """
        return Scored(table[0], table[1], dataset.labels, units)  # type: ignore[return-value]

    def estimate(self, scored: S) -> Score:
        """Return the mean score with its 95% interval."""
        return mean_score(scored, self.metric)

    def figure(self, scored: S, classes: Sequence[str]) -> SubsetScore:
        """Return the mean score with its interval, and whether the sample is too small to judge.

        This is what `results.json` stores for a group or a slice. A subclass may add measures that
        need the names of the `classes`.
        """
        return with_size_flag(self.estimate(scored))

    def group_score(self, scored: S) -> GroupScore:
        """Return a group's mean score with its interval, and its mean loss."""
        return as_group_score(self.estimate(scored)) | {"loss": float(scored.losses.mean())}

    def completed(
        self, summary: Summary, groups: Mapping[str, S], classes: Sequence[str]
    ) -> Summary:
        """Return a copy of the `summary` of `groups`, with the task's own entries added.

        By default, that is the name of the metric.
        """
        return summary | {"metric": self.metric.key}


def mean_score(scored: Scored, metric: Metric) -> Score:
    """Return the mean score with Student's interval, in which related images count for fewer."""
    score = mean_with_interval(scored.scores, metric.widest, scored.units)
    return score if scored.units is None else score | {"units": len(scored.units.unique())}


def is_too_small(figure: Score) -> bool:
    """Return whether a score rests on too few images to be reliable.

    It needs 20 images. If some are related, they must come from at least five independent sources,
    such as patients or bursts.
    """
    return figure["count"] < _LEAST_IMAGES or figure.get("units", _LEAST_UNITS) < _LEAST_UNITS


def with_size_flag(figure: Score) -> SubsetScore:
    """Return the score `figure` with the flag `too_small`, which marks an unreliable sample."""
    return as_subset_score(figure) | {"too_small": is_too_small(figure)}


def split_by_group(scored: S, groups: Grouping) -> dict[str, S]:
    """Split per-image results by group, and return them by the groups' names."""
    return {name: scored[groups.ids == index] for index, name in enumerate(groups.names)}


def means(
    figures: Mapping[str, Score], trained: Mapping[str, int] | None, kind: Literal["group", "class"]
) -> Means:
    """Return three means of the scores `figures` of groups or classes, weighted differently.

    `example` weights each by its test images, the entry named `kind` weights all equally, and
    `training_share` weights each by its count in `trained`. The last is left out unless everything
    that was trained on has test images.
    """
    values = [figure["value"] for figure in figures.values()]
    averages: Means = {"example": fmean(values, [figure["count"] for figure in figures.values()])}
    averages[kind] = fmean(values)
    if trained and all(name in figures for name, count in trained.items() if count):
        averages["training_share"] = fmean(values, [trained.get(name, 0) for name in figures])
    return averages
