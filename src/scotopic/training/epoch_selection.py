"""Choose the epoch to keep, from validation scores."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from scotopic.errors import some
from scotopic.evaluation.eval_set import EvalSet
from scotopic.options.train import TrainOptions
from scotopic.runs.results import Epoch, Summary


def selected_epoch(history: Sequence[Epoch], options: TrainOptions) -> int:
    """The epoch with the best validation score. Of equals the latest, which has trained most.

    An estimate can flatter an unsettled model, so it chooses only within the last third. Before
    its penalty begins, a method's model is not that method's.
    """
    if options.probe and options.select == "last":
        return _probe_or_last(history, options)
    history = [entry for entry in history if not entry.get("warming_up")] or history[-1:]
    if history[-1]["val"].get("estimated"):
        late = [entry for entry in history if entry["epoch"] > 2 * options.epochs // 3]
        history = late or history[-1:]
    return int(
        max(reversed(history), key=lambda entry: validation_score(entry["val"], options))["epoch"]
    )


def _probe_or_last(history: Sequence[Epoch], options: TrainOptions) -> int:
    """Keep the probe of the first epoch, unless the finished training has beaten it."""
    if len(history) < options.epochs:
        return 1
    if history[-1]["val"]["images"] < options.min_group_size:  # Too few to judge.
        return options.epochs
    return options.epochs if history[-1]["val"]["mean"] > history[0]["val"]["mean"] else 1


def probe_verdict(history: Sequence[Epoch], selected: int) -> str:
    """Say whether the epochs after a linear probe have replaced it."""
    probe, last = (history[index]["val"]["mean"] for index in (0, -1))
    return (
        f"On the validation images the linear probe scored {probe:.1%}, and the last epoch "
        f"{last:.1%}. The model is {'the probe' if selected == 1 else f'that of epoch {selected}'}."
    )


def is_selecting(images: int, options: TrainOptions) -> bool:
    return options.select != "last" and images >= options.min_group_size


def validation_score(summary: Summary, options: TrainOptions) -> float:
    if not is_selecting(summary["images"], options):
        return 0
    if options.select == "macro":
        return float(summary["macro"])
    groups = summary["groups"].values()
    large = [one["value"] for one in groups if one["count"] >= options.min_group_size]
    if not large:
        return fmean([one["value"] for one in groups], [one["count"] for one in groups])
    return float(min(large) if options.select == "worst" else fmean(large))


def selection_notes(eval_set: EvalSet[Any], options: TrainOptions) -> list[str]:
    """What the minimum group size takes out of the choice."""
    least, images = options.min_group_size, len(eval_set.split)
    if options.select == "last":
        return []
    if images < least:
        return [
            f"{images} validation images are too few to choose an epoch, so the last is kept. "
            f"--min-group-size is {least}."
        ]
    counts = eval_set.groups.counts() if eval_set.groups and options.select != "macro" else {}
    small = [f"{name} ({count})" for name, count in counts.items() if count < least]
    if not small:
        return []
    if len(small) == len(counts):
        return [
            f"No group has {least} validation images (--min-group-size), so their overall "
            "score chooses the epoch."
        ]
    return [
        f"These groups have under {least} validation images (--min-group-size), and do not "
        f"choose the epoch: {some(small)}."
    ]
