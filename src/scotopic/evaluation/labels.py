"""Score a classifier: accuracy, and the measures that long-tailed data is judged by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

import torch
from torch import Tensor, nn

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.intervals import accuracy
from scotopic.evaluation.scores import Scored, Scorer, means
from scotopic.methods.losses import cross_entropy
from scotopic.models.calibrator import assess_views, trust_of
from scotopic.models.trust import USUAL_PRECISION
from scotopic.reports.metrics import ACCURACY
from scotopic.runs.results import ClassMeasures, DetailedScore, Score, SubsetScore, Summary

TOP = 5


@dataclass(frozen=True, kw_only=True)
class Answers(Scored):
    """A classifier's result for each image. A score is 1 for a correct label, and 0 otherwise."""

    rows: Tensor  # Each image's row in the store that holds the split's pixels.
    predicted: Tensor
    confidences: Tensor
    in_top: Tensor  # Whether the label is among the likeliest five.
    watched: Tensor  # The probability of the scorer's `watched_class`.
    reasons: Tensor | None = None  # Why a label is not trusted, as `Trust.reasons` gives it.

    def share(self, hits: Tensor, among: Tensor) -> Score | None:
        """Return the mean of `hits` [N] within the mask `among` [N], or None if that is empty."""
        return _share(self, hits, among)


@dataclass(frozen=True)
class LabelScorer(Scorer[Answers]):
    """A scorer for classifiers, which also records the probability of `watched_class`.

    It keeps only a few values for each image, since all logits of many classes might not fit in
    memory.
    """

    watched_class: int = 0

    def measure(self, model: nn.Module, views: Sequence[Tensor], targets: Tensor) -> Tensor:
        """Classify one batch, and return a table [k, N] with a column for each image.

        `views` are crops of the same images, whose results are combined. The rows are: whether the
        label is correct, the loss, the predicted class, its probability, whether the label is in
        the top five, and the probability of `watched_class`. A calibrated model adds the reason to
        doubt the label.
        """
        logits, doubts = assess_views(model, views)
        probabilities = getattr(model, "probabilities", partial(torch.softmax, dim=1))(
            logits.double()
        )
        scores, likeliest = self.score(logits, targets), logits.topk(min(TOP, logits.shape[1]))[1]
        in_top = (likeliest == targets[:, None]).any(1) | (scores == 1)
        rows = [scores, self.loss(logits, targets), logits.argmax(1), probabilities.amax(1), in_top]
        rows.append(probabilities[:, self.watched_class])
        if (trust := trust_of(model)) and doubts is not None:
            reasons = trust.reasons(probabilities.amax(1), doubts, USUAL_PRECISION)
            rows.append(torch.from_numpy(reasons))
        return torch.stack([row.double() for row in rows])

    def collect(self, table: Tensor, dataset: ImageDataset, units: Tensor | None) -> Answers:
        """Convert the `table` that `measure` gave for the whole `dataset` into `Answers`.

        `units` [N] holds an id that related images share, or is None.
        """
        scores, losses, predicted, confidences, in_top, watched, *reasons = table
        return Answers(
            scores,
            losses,
            dataset.labels,
            units,
            rows=torch.from_numpy(dataset.rows),
            predicted=predicted.long(),
            confidences=confidences,
            in_top=in_top,
            watched=watched,
            reasons=reasons[0].long() if reasons else None,
        )

    def estimate(self, scored: Answers) -> Score:
        """Return the accuracy, with Wilson's 95% interval."""
        return accuracy(scored.scores, scored.units)

    def figure(self, scored: Answers, classes: Sequence[str]) -> SubsetScore:
        """Return the accuracy with its interval, macro-F1, and top-5 given over five classes."""
        figure = super().figure(scored, classes)
        figure["macro_f1"] = float(_f1(scored, len(classes)).nanmean())
        if len(classes) > TOP:
            figure["top5"] = accuracy(scored.in_top, scored.units)
        return figure

    def completed(
        self, summary: Summary, groups: Mapping[str, Answers], classes: Sequence[str]
    ) -> Summary:
        """Return `summary` with `macro` added: the mean per-class accuracy of all `groups`."""
        parts = [(group.scores, group.losses, group.labels) for group in groups.values()]
        recalls = by_class(Scored(*map(torch.cat, zip(*parts, strict=True))), classes).values()
        return summary | {"macro": fmean(recall["value"] for recall in recalls)}


def _hits(logits: Tensor, labels: Tensor) -> Tensor:
    """Return 1 for each correct prediction, and 0 for each wrong one."""
    return (logits.argmax(1) == labels).float()


LABELS = LabelScorer(ACCURACY, _hits, cross_entropy)


@dataclass(frozen=True)
class LabelEvalSet(ImageEvalSet[Answers]):
    """A held-out split that is scored by classification accuracy."""

    scorer: Scorer[Answers] = field(default=LABELS, kw_only=True)


def by_class(scored: Scored, classes: Sequence[str]) -> dict[str, Score]:
    """Return the accuracy within each class that has images."""
    labels = scored.labels.unique().tolist()
    shares = ((classes[n], _share(scored, scored.scores, scored.labels == n)) for n in labels)
    return {name: share for name, share in shares if share}


def _share(scored: Scored, hits: Tensor, among: Tensor) -> Score | None:
    """Return the mean of `hits` [N] within the mask `among` [N], or None if that is empty."""
    units = None if scored.units is None else scored.units[among]
    return accuracy(hits[among], units) if among.any() else None


def measures(
    answers: Answers, classes: Sequence[str], trained: Mapping[str, int] | None
) -> DetailedScore:
    """Return the accuracy, each class's precision, recall and F1, and the confusion matrix.

    `trained` counts each class's training images, where that is known.
    A class that is never predicted has no precision, and one without images no recall.
    """
    f1 = _f1(answers, len(classes))
    per_class: dict[str, ClassMeasures] = {
        classes[label]: {
            "precision": answers.share(answers.scores, answers.predicted == label),
            "recall": answers.share(answers.scores, answers.labels == label),
            "f1": float(f1[label]),
        }
        for label in f1.isfinite().nonzero()[:, 0].tolist()
    }
    recalls = {name: row["recall"] for name, row in per_class.items() if row["recall"] is not None}
    confusion: dict[str, dict[str, int]] = {}
    pairs, counts = (answers.labels * len(classes) + answers.predicted).unique(return_counts=True)
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        label, predicted = divmod(pair, len(classes))
        confusion.setdefault(classes[label], {})[classes[predicted]] = count
    return {
        **LABELS.figure(answers, classes),
        "class_means": means(recalls, trained, "class"),
        "classes": per_class,
        "confusion": confusion,
    }


def _f1(answers: Answers, classes: int) -> torch.Tensor:
    """Return each class's F1, with NaN for those that neither occur nor are predicted."""
    right = answers.labels.bincount(answers.scores, classes)
    named = answers.labels.bincount(minlength=classes) + answers.predicted.bincount(None, classes)
    return 2 * right / named
