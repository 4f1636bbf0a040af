"""A sample of a split that keeps every class."""

from scotopic.data.cuts import ranks_in_class
from scotopic.data.split import Split


def sample(split: Split, most: int, seed: int) -> Split:
    """At most that many images, or five for each class. Rare classes keep all of theirs."""
    ranks, _ = ranks_in_class(split.labels, seed, "trial")
    enough = max(5, int((ranks.bincount().cumsum(0) <= most).sum()))
    return split.subset(ranks < enough)
