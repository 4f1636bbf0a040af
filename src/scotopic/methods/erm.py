"""Empirical risk minimization."""

from scotopic.methods.base import Method, Passes
from scotopic.methods.gradient import Gradient


class ERM(Method):
    """Plain training: descend the mean loss."""

    def gradient(self, passes: Passes) -> Gradient:
        return passes.mean_loss().gradient
