"""Flag the classes that a good average hides."""

from collections.abc import Mapping, Sequence

from scotopic.errors import some
from scotopic.evaluation.scoring import Scored
from scotopic.evaluation.summary import by_class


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
        f"{name} ({one['value'] * one['count']:.0f} of {one['count']:,})"
        for name, one in lost.items()
    )
    rare = trained and any(3 * trained[name] < max(trained.values()) for name in lost)
    remedy = " Add images of the rare ones, or train with --group label." if rare else ""
    return [
        f"Class collapse: accuracy is {whole:.1%} overall, but these classes are mostly missed: "
        f"{some(counts)}.{remedy}"
    ]
