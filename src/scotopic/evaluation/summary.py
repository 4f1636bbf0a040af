"""From per-example scores to the figures that results and histories hold."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import torch

from scotopic.evaluation.intervals import accuracy
from scotopic.evaluation.scoring import Exam, Scored


def summarise(scored: Mapping[str, Scored], exam: Exam) -> dict[str, Any]:
    """`mean` is over the groups, and `macro` over the classes."""
    groups = {
        name: {**accuracy(one.scores, one.units), "loss": float(one.losses.mean())}
        for name, one in scored.items()
    }
    # Of equally bad groups, the last is named: the most severe.
    worst = min(reversed(groups), key=lambda name: groups[name]["value"])
    recalls = by_class(pooled(scored), exam.split.classes).values()
    return {
        "worst": groups[worst]["value"],
        "worst_group": worst,
        "mean": fmean(group["value"] for group in groups.values()),
        "macro": fmean(recall["value"] for recall in recalls),
        "images": len(exam.split),
        "by": list(exam.by),
        "groups": groups,
    }


def pooled(scored: Mapping[str, Scored]) -> Scored:
    parts = [(one.scores, one.losses, one.labels) for one in scored.values()]
    return Scored(*map(torch.cat, zip(*parts, strict=True)))


def by_class(scored: Scored, classes: Sequence[str]) -> dict[str, dict[str, float]]:
    """The accuracy within each class that has images."""
    labels = scored.labels.unique().tolist()
    shares = ((classes[n], scored.share(scored.scores, scored.labels == n)) for n in labels)
    return {name: share for name, share in shares if share}
