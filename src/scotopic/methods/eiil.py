"""Environment inference for invariant learning (Creager et al., 2021)."""

from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor

from scotopic.methods.base import Search
from scotopic.methods.groupdro import GroupDRO
from scotopic.methods.irm import scale_slopes
from scotopic.methods.staged import Inferred, Staged
from scotopic.options.checks import validate_option
from scotopic.options.methods import FirstEpochs, Rate


class EIIL(Staged, GroupDRO):
    """Environment inference for invariant learning: infer two groups, and run GroupDRO on them.

    After `first_epochs` of plain training, the examples are split so that IRM's penalty is
    greatest. Let dᵢ be the slope of example i's loss with respect to a scale on its logits. The
    penalty sums the squares of each group's total dᵢ, so the split is by the sign of dᵢ. If all dᵢ
    have the same sign, that leaves a group empty. We then split at the median loss.
    """

    needs_logits = "it splits the examples by the slope of cross-entropy"
    search: ClassVar[Search] = {"eta": (0.001, 0.1), "first_epochs": [1, 2, 3, 5]}

    def __init__(self, eta: Rate = 0.01, first_epochs: FirstEpochs = 2) -> None:
        super().__init__(groups=2, eta=eta)
        self.first_epochs = validate_option("first_epochs", FirstEpochs, first_epochs)

    def infer(self, logits: Tensor, labels: Tensor) -> Inferred:
        """Assign each training example to group 0 (easy) or 1 (hard), by the first model's fit."""
        groups = (scale_slopes(logits, labels) > 0).long()
        easy, hard = groups.bincount(minlength=2).tolist()
        if easy and hard:
            return Inferred(
                f"The inferred groups have {easy:,} and {hard:,} images.", groups=groups
            )
        ranks = F.cross_entropy(logits, labels, reduction="none").argsort(stable=True).argsort()
        return Inferred(
            f"The first stage fits {'all' if easy else 'none'} of the training images, so EIIL's "
            "own split would leave a group empty. The groups are instead the halves with the "
            "lower and the higher loss.",
            groups=(ranks >= len(ranks) // 2).long(),
        )
