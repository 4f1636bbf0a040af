"""Format a comparison's results as rows of text and as a verdict, for every output format."""

from scotopic.errors import abbreviated_list
from scotopic.reports.comparison_results import (
    ArmDifference,
    ArmResults,
    ComparisonResults,
    SeedScores,
    Standings,
)
from scotopic.reports.metrics import ACCURACY, Metric, metric_of
from scotopic.reports.words import duration, group_name, leak_warning

MOST_COLUMNS = 8


def arm_label(name: str, arm: ArmResults) -> str:
    """Return an arm's display name, marked if the arm trains on corrupted images."""
    return f"{name} (trained on corruptions)" if arm["options"]["degrade"] else name


def spread(figure: SeedScores, metric: Metric = ACCURACY) -> str:
    """Format a score as its mean ± its standard deviation over the seeds."""
    deviation = "" if figure["deviation"] is None else f" ± {metric.number(figure['deviation'])}"
    return metric.number(figure["mean"]) + deviation


def groups_of(table: Standings) -> list[str]:
    """Return the names of the groups in a test set's table, or [] if no arm was scored."""
    return list(next(iter(table["rows"].values()))["groups"]) if table["rows"] else []


def score_rows(results: ComparisonResults, test: str, most: int | None = None) -> list[list[str]]:
    """Return the table for the test set `test`: a header, and a row of text for each arm.

    If there are more than `most` groups, only the worst and the mean score are shown.
    """
    table = results["tests"][test]
    groups = groups_of(table)
    groups = [] if most is not None and len(groups) > most else groups
    rows = [["arm", *(group_name(name, table) for name in groups), "worst", "mean", "time"]]
    for name, arm in results["arms"].items():
        if row := table["rows"].get(name):
            figures = [*(row["groups"][group] for group in groups), row["worst"], row["mean"]]
            cells = [
                *(spread(figure, metric_of(results)) for figure in figures),
                "" if arm["train_seconds"] is None else duration(arm["train_seconds"]),
            ]
        else:
            cells = [unfinished(arm), *[""] * (len(groups) + 2)]
        rows.append([arm_label(name, arm), *cells])
    return rows


def unfinished(arm: ArmResults) -> str:
    """Say why an arm has no score, such as "diverged (1 of 3)"."""
    if arm["status"] == "finished":
        return "not scored"
    count = sum(run["status"] == arm["status"] for run in arm["runs"])
    return f"{arm['status']} ({count} of {len(arm['runs'])})"


def lead(difference: ArmDifference, metric: Metric) -> str:
    """Format the difference between two arms, with its 95% interval."""
    value, low, high = (metric.number(difference[key]) for key in ("value", "low", "high"))
    return f"{value} {metric.gap_unit} (95% interval {low} to {high})"


def verdict(results: ComparisonResults, test: str) -> str:
    """Return a sentence on which arm is best on the test set `test`, after any leak warning."""
    return (leak_warning(results) if test == "test" else "") + _winner(results, test)


def _winner(results: ComparisonResults, test: str) -> str:
    """Say which arm is best. It wins only if its lead over every other arm is significant."""
    table = results["tests"][test]
    if not table["ranking"]:
        return "No arm finished, so there is nothing to compare."
    first, *others = table["ranking"]
    metric = metric_of(results)
    score = metric.with_unit(spread(table["rows"][first]["worst"], metric))
    if not others:
        return f"Only {first} has a result: {score} in its worst group."
    leads = [pair for pair in table["differences"] if pair["arms"][0] == first]
    close = [pair for pair in leads if pair["low"] <= 0]
    if close:
        sentence = (
            f"The evidence shows no winner. {first} scores highest in its worst group, {score}, "
            f"but cannot be told from {abbreviated_list(pair['arms'][1] for pair in close)}: it "
            f"leads {close[0]['arms'][1]} by {lead(close[0], metric)}."
        )
    else:
        sentence = (
            f"{first} is best in its worst group, at {score}: ahead of the next, {others[0]}, "
            f"by {lead(leads[0], metric)}."
        )
    if len(results["seeds"]) == 1:
        sentence += " With one seed, the interval leaves out the variation between training runs."
    return sentence
