"""Tabulate accuracy by corruption, with the mean errors that robustness papers report."""

from collections.abc import Container
from statistics import fmean

from scotopic.data.datasets.groups import CORRUPTION, SEVERITY, find_column, severities
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.scores import S
from scotopic.options.corruptions import EXTRA, STANDARD
from scotopic.runs.results import Corruptions, CorruptionScores, FullSummary, MeanError


def by_corruption(
    test: FullSummary, eval_set: ImageEvalSet[S], seen: Container[str] | None
) -> Corruptions | None:
    """Tabulate the scores of `test` by corruption, or return None if there was no corruption.

    `seen` holds the corruptions that the model trained on, if they are known.
    An error is 1 − accuracy, averaged over the severities; it is not divided by AlexNet's.
    Where the files bring corruptions of their own, those are scored, and no simulated ones.
    """
    column = find_column(eval_set.split.columns, CORRUPTION)
    real = column is not None and eval_set.by in ((CORRUPTION, SEVERITY), (SEVERITY,))
    if real and column is not None:
        groups, names = test["groups"], column[severities(eval_set.split).numpy() > 0].tolist()
    else:
        groups = test.get("simulated", {}) if eval_set.by else test["groups"]
        names = list(eval_set.suite.corrupters) if eval_set.suite else []
    rows: dict[str, dict[str, float]] = {}
    for group, figures in groups.items():
        name, _, severity = group.rpartition("/")
        if severity != "0" and names:
            rows.setdefault(name or names[0], {})[severity] = figures["value"]
    if not rows:
        return None
    table: dict[str, CorruptionScores] = {
        name: {
            "accuracy": rows[name],
            "error": 1 - fmean(rows[name].values()),
            "set": "standard" if name in STANDARD else "extra" if name in EXTRA else "other",
            "seen": None if seen is None else name in seen,
        }
        for name in dict.fromkeys((*STANDARD, *EXTRA, *rows))
        if name in rows
    }
    means: dict[str, MeanError] = {}
    for title, members in (("standard", STANDARD), ("extra", EXTRA)):
        if errors := [1 - fmean(rows[name].values()) for name in members if name in rows]:
            means[title] = {"error": fmean(errors), "count": len(errors), "of": len(members)}
    return {"each": table, "means": means, "simulated": not real}
