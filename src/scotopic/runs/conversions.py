"""Copy a part of the results into a type that has room for more keys.

Strict mypy lets one TypedDict be unpacked into another only if each optional key of the new one is
accounted for. So each function here also unpacks an empty dictionary that declares those keys. That
adds nothing at run time, and unlike a cast it leaves every key checked.
"""

from scotopic.runs.results import (
    Audit,
    ClassDetails,
    DetailedScore,
    Facts,
    FullSummary,
    FurtherScores,
    GroupScore,
    Outcome,
    RestorationMeasures,
    Score,
    SubsetMeasures,
    SubsetScore,
    Summary,
    Supplements,
)


def as_subset_score(score: Score) -> SubsetScore:
    return {**score, **SubsetMeasures()}


def as_group_score(score: Score) -> GroupScore:
    return {**score, **SubsetMeasures(), **RestorationMeasures()}


def as_detailed_score(score: SubsetScore) -> DetailedScore:
    return {**score, **ClassDetails()}


def as_full_summary(summary: Summary) -> FullSummary:
    return {**summary, **FurtherScores()}


def as_outcome(facts: Facts, test: FullSummary, audit: Audit | None = None) -> Outcome:
    """Join the `facts` of a run or of an evaluation with the scores of its `test`."""
    return {**facts, **(audit or Audit()), "test": test, **Supplements()}
