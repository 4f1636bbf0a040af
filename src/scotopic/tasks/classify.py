"""Classification: logits [N, classes] against labels [N]."""

import torch.nn.functional as F
from torch import Tensor

METRIC = "accuracy"


def loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Each example's cross-entropy, [N]."""
    return F.cross_entropy(logits, labels, reduction="none")


def score(logits: Tensor, labels: Tensor) -> Tensor:
    """1 for each example that is labelled rightly and 0 for the others, [N]."""
    return (logits.argmax(1) == labels).float()
