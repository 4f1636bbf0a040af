"""Group-balanced resampling, the simplest way to handle rare groups."""

from scotopic.methods.erm import ERM


class GroupBalanced(ERM):
    """ERM on batches that draw the groups equally often. The trainer draws them."""

    balanced = True
