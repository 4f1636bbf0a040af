"""Scores by corruption, and the mean errors that the literature quotes."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from scotopic.corruptions.suite import expanded
from scotopic.corruptions.table import EXTRA, STANDARD
from scotopic.data.groups import CORRUPTION, SEVERITY
from scotopic.evaluation.scoring import Exam


def by_corruption(
    test: Mapping[str, Any], exam: Exam, training: Mapping[str, Any]
) -> dict[str, Any] | None:
    """`test` is a summary, and `training` the options of the run that made the model.

    An error is 1 − accuracy, averaged over severities 1 to 5; it is not divided by AlexNet's.
    Where the files bring corruptions of their own, those are scored, and no simulated ones.
    """
    rows: dict[str, dict[str, float]] = {}
    real = exam.by == (CORRUPTION, SEVERITY)
    groups = test["groups"] if real or not exam.by else test.get("simulated", {})
    for group, figures in groups.items():
        name, _, severity = group.rpartition("/")
        if severity != "0" and (name or exam.suite):
            name = name or next(iter(exam.suite.corrupters if exam.suite else ()))
            rows.setdefault(name, {})[severity] = figures["value"]
    if not rows:
        return None
    applied = training["degrade"] or training["mix"] != "none"
    seen = expanded(training["corruption"]) if applied else ()
    table = {
        name: {
            "accuracy": rows[name],
            "error": 1 - fmean(rows[name].values()),
            "set": "standard" if name in STANDARD else "extra" if name in EXTRA else "other",
            "seen": name in seen,
        }
        for name in dict.fromkeys((*STANDARD, *EXTRA, *rows))
        if name in rows
    }
    means = {}
    for title, members in (("standard", STANDARD), ("extra", EXTRA)):
        if errors := [1 - fmean(rows[name].values()) for name in members if name in rows]:
            means[title] = {"error": fmean(errors), "count": len(errors), "of": len(members)}
    return {"each": table, "means": means, "simulated": not real}
