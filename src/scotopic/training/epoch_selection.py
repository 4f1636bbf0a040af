"""Choose the epoch to keep, from validation scores."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from scotopic.errors import abbreviated_list
from scotopic.evaluation.eval_set import EvalSet
from scotopic.options.train import TrainOptions
from scotopic.runs.results import Epoch, Summary


def selected_epoch(history: Sequence[Epoch], options: TrainOptions) -> int:
    """Return the number (from 1) of the epoch whose weights to keep, given the `history` so far.

    This is the epoch with the best validation score, and ties go to the latest. With --select last
    or too few validation images, it is the latest epoch. With --probe and --select last, the choice
    is between the linear probe (epoch 1) and the final epoch.

    Epochs in a method's warm-up are excluded, because its penalty has not begun there. If the
    scores are only estimates, just the last third of the epochs is considered, because an estimate
    can flatter a model that has not converged.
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
    """Choose between the linear probe (epoch 1) and the final epoch, and return its number.

    The probe is kept while training is unfinished, and afterwards unless the final epoch has a
    higher mean validation score. With too few validation images to tell, the final epoch is kept.
    """
    if len(history) < options.epochs:
        return 1
    if history[-1]["val"]["images"] < options.min_group_size:  # Too few to judge.
        return options.epochs
    return options.epochs if history[-1]["val"]["mean"] > history[0]["val"]["mean"] else 1


def probe_verdict(history: Sequence[Epoch], selected: int) -> str:
    """Return a note that compares the linear probe with the last epoch, and says which is kept."""
    probe, last = (history[index]["val"]["mean"] for index in (0, -1))
    return (
        f"On the validation images the linear probe scored {probe:.1%}, and the last epoch "
        f"{last:.1%}. The model is {'the probe' if selected == 1 else f'that of epoch {selected}'}."
    )


def is_selecting(images: int, options: TrainOptions) -> bool:
    """Return whether validation scores choose the epoch, given this many validation `images`."""
    return options.select != "last" and images >= options.min_group_size


def validation_score(summary: Summary, options: TrainOptions) -> float:
    """Return the score by which --select ranks epochs, or 0 if no selection takes place.

    It is the worst group's score, the mean over the groups, or for `macro` the mean over the
    classes. Groups smaller than --min-group-size are ignored. If all are that small, the score is
    their mean weighted by size.
    """
    if not is_selecting(summary["images"], options):
        return 0
    if options.select == "macro":
        return float(summary["macro"])
    groups = summary["groups"].values()
    large = [group["value"] for group in groups if group["count"] >= options.min_group_size]
    if not large:
        return fmean([group["value"] for group in groups], [group["count"] for group in groups])
    return float(min(large) if options.select == "worst" else fmean(large))


def selection_notes(eval_set: EvalSet[Any], options: TrainOptions) -> list[str]:
    """Return notes on the validation groups that are too small to help choose the epoch."""
    min_size, images = options.min_group_size, len(eval_set.split)
    if options.select == "last":
        return []
    if images < min_size:
        return [
            f"{images} validation images are too few to choose an epoch, so the last is kept. "
            f"Choosing one needs at least {min_size} (--min-group-size)."
        ]
    counts = eval_set.groups.counts() if eval_set.groups and options.select != "macro" else {}
    small = [f"{name} ({count})" for name, count in counts.items() if count < min_size]
    if not small:
        return []
    if len(small) == len(counts):
        return [
            f"No group has {min_size} validation images (--min-group-size), so their overall "
            "score chooses the epoch."
        ]
    return [
        f"These groups have under {min_size} validation images (--min-group-size), and do not "
        f"choose the epoch: {abbreviated_list(small)}."
    ]
