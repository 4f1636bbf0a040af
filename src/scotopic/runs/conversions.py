"""Convert parts of the results to wider TypedDict types, which allow more keys.

Strict mypy lets one TypedDict be unpacked into another only if each optional key of the new one is
accounted for. So each function here also unpacks an empty dictionary that declares those keys. That
adds nothing at run time, and unlike a cast it leaves every key checked.
"""

from scotopic.runs.results import (
    Audit,
    ClassDetails,
    DetailedScore,
    FullSummary,
    FurtherScores,
    GroupScore,
    Outcome,
    RestorationMeasures,
    RunFacts,
    Score,
    SubsetMeasures,
    SubsetScore,
    Summary,
    Supplements,
)


def as_subset_score(score: Score) -> SubsetScore:
    """Return a copy of `score`, typed so that the measures of a subset can be added."""
    return {**score, **SubsetMeasures()}


def as_group_score(score: Score) -> GroupScore:
    """Return a copy of `score`, typed so that the measures of a group can be added."""
    return {**score, **SubsetMeasures(), **RestorationMeasures()}


def as_detailed_score(score: SubsetScore) -> DetailedScore:
    """Return a copy of `score`, typed so that per-class measures can be added."""
    return {**score, **ClassDetails()}


def as_full_summary(summary: Summary) -> FullSummary:
    """Return a copy of `summary`, typed so that the test's further scores can be added."""
    return {**summary, **FurtherScores()}


def as_outcome(facts: RunFacts, test: FullSummary, audit: Audit | None = None) -> Outcome:
    """Merge the `facts` of a run or an evaluation, its `test` scores and any `audit` entries."""
    return {**facts, **(audit or Audit()), "test": test, **Supplements()}
