"""Just Train Twice (Liu et al., 2021)."""

from typing import ClassVar

import torch
from torch import Tensor

from scotopic.methods.base import Search
from scotopic.methods.erm import ERM
from scotopic.methods.staged import Inferred, Staged
from scotopic.options.checks import validate_option
from scotopic.options.methods import FirstEpochs, Upweight


class JTT(Staged, ERM):
    """Just Train Twice: train again, with more weight on the examples that a first model got wrong.

    The first model trains for `first_epochs`, and its errors get `upweight` times the weight of the
    other examples. The weights are scaled to a mean of 1, which matches repeating the errors that
    many times.
    """

    needs_logits = "it weights the examples that a first model mislabels"
    search: ClassVar[Search] = {"upweight": (2.0, 100.0), "first_epochs": [1, 2, 3, 5]}

    def __init__(self, upweight: Upweight = 20.0, first_epochs: FirstEpochs = 2) -> None:
        super().__init__()
        self.upweight = validate_option("upweight", Upweight, upweight)
        self.first_epochs = validate_option("first_epochs", FirstEpochs, first_epochs)

    def infer(self, logits: Tensor, labels: Tensor) -> Inferred:
        """Return a weight for each training example, which is higher if `logits` mislabel it."""
        wrong = logits.argmax(1) != labels
        weights = torch.where(wrong, self.upweight, 1.0)
        finding = f"The first stage mislabels {int(wrong.sum()):,} of {len(wrong):,} images"
        if not wrong.any():
            finding += ", so the second is plain ERM (lower --first-epochs)"
        return Inferred(f"{finding}.", weights=weights / weights.mean())
