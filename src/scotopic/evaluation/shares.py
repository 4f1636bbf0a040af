"""How the training images were divided, for the means that weigh by training share."""

from typing import Any

from scotopic.corruptions.suite import expanded
from scotopic.data.feeding.training_set import poisson_severities
from scotopic.data.groups import grouping, scoring_columns
from scotopic.data.split import Split
from scotopic.options.train import TrainOptions


def training_counts(train: Split, options: TrainOptions) -> dict[str, Any]:
    """The images of each of the `classes`; and of the `groups` that the columns `by` make.

    Without columns the groups are the frozen severities of --mix poisson, if there are any.
    """
    by, groups = scoring_columns(train, options.groups), {}
    if by:
        groups = grouping(train, by).counts()
    elif options.mix == "poisson" and len(expanded(options.corruption)) == 1:
        counts = poisson_severities(train.labels, options.benchmark_seed).bincount().tolist()
        groups = {str(severity): count for severity, count in enumerate(counts)}
    return {"classes": train.counts(), "by": list(by), "groups": groups}
