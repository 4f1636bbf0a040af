"""Warn of accuracy at chance, a wrong class order, and classes that a good average hides."""

from collections.abc import Mapping, Sequence

import numpy as np

from scotopic.errors import some
from scotopic.evaluation.intervals import accuracy
from scotopic.evaluation.labels import Answers, by_class
from scotopic.evaluation.scores import Scored

_NO_SKILL, _LITTLE_SKILL = 0.05, 0.25  # Of the way from chance to a perfect score.
_ENOUGH_PER_CLASS = 10  # With fewer, some renaming of the outputs fits by luck.


def chance_notes(answers: Answers, classes: Sequence[str], remedy: str) -> list[str]:
    """Chance is what the same predictions would score if they were dealt out at random."""
    true, said = (
        one.bincount(minlength=len(classes)).double() / len(one)
        for one in (answers.labels, answers.predicted)
    )
    chance = float(true @ said) if (true > 0).sum() > 1 else 1 / len(classes)
    found = accuracy(answers.scores, answers.units)
    skill = (found["value"] - chance) / (1 - chance)
    notes = _order_notes(answers, classes, found["value"])
    if skill < _NO_SKILL or (found["low"] <= chance and skill < _LITTLE_SKILL):
        notes.append(
            f"Accuracy on the images as given is {found['value']:.1%}, and chance gives "
            f"{chance:.1%}. The preprocessing may not be what the model was trained with: {remedy}"
        )
    return notes


def _order_notes(answers: Answers, classes: Sequence[str], value: float) -> list[str]:
    """Whether the outputs, under other names, would put most of the mistakes right."""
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
        f"output {some(f'{classes[a]} read as {classes[b]}' for a, b in moved)}."
    ]


def collapse_notes(
    scored: Scored, classes: Sequence[str], trained: Mapping[str, int] | None
) -> list[str]:
    """A class has collapsed if it scores under half the whole's accuracy, and not by chance.

    `trained` counts the training images of each class, where that is known.
    """
    whole = float(scored.scores.mean())
    lost = {
        name: one
        for name, one in by_class(scored, classes).items()
        if one["value"] < whole / 2 and one["high"] < whole and one["count"] > 1
    }
    if not lost:
        return []
    counts = (
        f"{one['value'] * one['count']:.0f} of {one['count']:,} for {name}"
        for name, one in lost.items()
    )
    rare = trained and any(3 * trained[name] < max(trained.values()) for name in lost)
    remedy = " Add images of the rare ones, or train with --group label." if rare else ""
    return [
        f"Accuracy is {whole:.1%} overall, but few images of some classes were recognised: "
        f"{some(counts)}.{remedy}"
    ]
