"""Empirical risk minimization."""

from scotopic.methods.base import Method, Passes
from scotopic.methods.gradient import Gradient


class ERM(Method):
    """Empirical risk minimization, or plain training: descend the mean loss."""

    def gradient(self, passes: Passes) -> Gradient:
        """Return the gradient of the batch's mean loss."""
        return passes.mean_loss().gradient
