"""Warn about accuracy at chance level, a wrong class order, and classes that the mean hides."""

from collections.abc import Mapping, Sequence

import numpy as np

from scotopic.errors import abbreviated_list
from scotopic.evaluation.intervals import accuracy
from scotopic.evaluation.labels import Answers, by_class
from scotopic.evaluation.scores import Scored

_NO_SKILL, _LITTLE_SKILL = 0.05, 0.25  # Fractions of the way from chance to a perfect score.
_ENOUGH_PER_CLASS = 10  # With fewer images, some reordering of the outputs fits by luck.


def chance_notes(answers: Answers, classes: Sequence[str], remedy: str) -> list[str]:
    """Return warnings if the accuracy is near chance, or if the class order looks wrong.

    Chance is what the same predictions would score if they were shuffled between the images.
    `remedy` ends the warning, and names the options to check. `answers` holds the model's
    predictions and the true labels, as indices into `classes`.
    """
    label_shares, predicted_shares = (
        indices.bincount(minlength=len(classes)).double() / len(indices)
        for indices in (answers.labels, answers.predicted)
    )
    chance = (
        float(label_shares @ predicted_shares) if (label_shares > 0).sum() > 1 else 1 / len(classes)
    )
    score = accuracy(answers.scores, answers.units)
    skill = (score["value"] - chance) / (1 - chance)
    notes = _order_notes(answers, classes, score["value"])
    if skill < _NO_SKILL or (score["low"] <= chance and skill < _LITTLE_SKILL):
        notes.append(
            f"Accuracy on the images as given is {score['value']:.1%}, and chance gives "
            f"{chance:.1%}. The preprocessing may not be what the model was trained with: {remedy}"
        )
    return notes


def _order_notes(answers: Answers, classes: Sequence[str], value: float) -> list[str]:
    """Return a warning if reordering the outputs would correct most of the mistakes.

    `value` is the accuracy with the current order.
    """
    if len(answers.labels) < _ENOUGH_PER_CLASS * len(classes):
        return []
    from scipy.optimize import linear_sum_assignment  # It takes a moment to import.

    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (answers.predicted.numpy(), answers.labels.numpy()), 1)
    outputs, labels = linear_sum_assignment(counts, maximize=True)
    best = counts[outputs, labels].sum() / counts.sum()
    moved = [(a, b) for a, b in zip(outputs, labels, strict=True) if a != b and counts[a, b]]
    if 1 - best >= (1 - value) / 2 or len(moved) < 2:
        return []
    return [
        f"The class order may be wrong: accuracy would be {best:.1%}, not {value:.1%}, with the "
        f"output {abbreviated_list(f'{classes[a]} read as {classes[b]}' for a, b in moved)}."
    ]


def collapse_notes(
    scored: Scored, classes: Sequence[str], trained: Mapping[str, int] | None
) -> list[str]:
    """Return a warning about classes that the model almost never recognises.

    Such a class scores under half the overall accuracy, and significantly below it. `trained`
    counts the training images of each class, where that is known. `scored` holds each image's label
    and whether it was predicted correctly. The list is empty if there is no such class.
    """
    overall = float(scored.scores.mean())
    collapsed = {
        name: recall
        for name, recall in by_class(scored, classes).items()
        if recall["value"] < overall / 2 and recall["high"] < overall and recall["count"] > 1
    }
    if not collapsed:
        return []
    counts = (
        f"{recall['value'] * recall['count']:.0f} of {recall['count']:,} for {name}"
        for name, recall in collapsed.items()
    )
    rare = trained and any(3 * trained[name] < max(trained.values()) for name in collapsed)
    remedy = " Add images of the rare ones, or train with --group label." if rare else ""
    return [
        f"Accuracy is {overall:.1%} overall, but few images of some classes were recognised: "
        f"{abbreviated_list(counts)}.{remedy}"
    ]
