"""From per-example scores to the figures that results and histories hold."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from scotopic.data.split import Split
from scotopic.evaluation.intervals import accuracy
from scotopic.evaluation.scoring import Scored
from scotopic.options.train import Selection


def summarise(scored: Mapping[str, Scored], split: Split) -> dict[str, Any]:
    """`mean` is over the groups. `macro` is too, with every class counting alike in each."""
    groups = {
        name: {**accuracy(one.scores), "loss": float(one.losses.mean())}
        for name, one in scored.items()
    }
    # Of equally bad groups, the last is named: the most severe.
    worst = min(reversed(groups), key=lambda name: groups[name]["value"])
    recalls = [by_class(one, split).values() for one in scored.values()]
    return {
        "worst": groups[worst]["value"],
        "worst_group": worst,
        "mean": fmean(group["value"] for group in groups.values()),
        "macro": fmean(recall["value"] for group in recalls for recall in group),
        "groups": groups,
    }


def by_class(scored: Scored, split: Split) -> dict[str, dict[str, float]]:
    """The accuracy within each class that has images."""
    return {
        name: accuracy(scored.scores[split.labels == label])
        for label, (name, count) in enumerate(split.counts().items())
        if count
    }


def selected_epoch(history: Sequence[Mapping[str, Any]], select: Selection) -> int:
    """The epoch with the best validation score. Of equals the latest, which has trained most."""
    if select == "last":
        return int(history[-1]["epoch"])
    return int(max(reversed(history), key=lambda entry: entry["val"][select])["epoch"])
