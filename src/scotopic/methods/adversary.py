"""The base class of methods that give more weight to the groups with a higher loss."""

import torch
from torch import Tensor

from scotopic.errors import InputError
from scotopic.methods.groups import Grouped, group_averaging_matrix
from scotopic.options.checks import validate_option
from scotopic.options.methods import Adversary, Rate
from scotopic.options.train import PROBE

_POWER = 2  # The probing adversary's weights tend to the groups' losses raised to this power.


class GroupAdversary(Grouped):
    """A method that keeps a weight ω_s for each group s, and raises it with the group's loss.

    `eta` is the step size η of the weights. `adversary` selects where the losses come from:

    With `published`, they are those of the training batch, as in the papers. There a rare group is
    often either absent or memorised.

    With `probe`, they are measured on examples that are not trained on, and are passed to
    `observe`. The weights then tend to the normalised squares of those losses. Each of a group's
    n_s examples in a batch gets the weight ω_s/√n_s. With ω_s/n_s a handful of examples would
    dominate the batch, and with ω_s a rare group would have almost no influence.
    """

    log_weights: Tensor
    observed: Tensor

    def __init__(self, groups: int, eta: float, adversary: Adversary = "published") -> None:
        super().__init__(groups)
        self.eta = validate_option("eta", Rate, eta)
        # Logarithms, because a product of exponentials underflows and never recovers.
        self.register_buffer("log_weights", torch.zeros(self.groups))
        self.probing = validate_option("adversary", Adversary, adversary) == PROBE
        if self.probing:
            self.register_buffer("observed", torch.ones(self.groups))

    def observe(self, losses: Tensor) -> None:
        """Tell the probing adversary each group's mean loss on examples that are not trained on.

        `losses` has one value for each group, which is 0 if the group has no such examples.
        """
        losses = torch.as_tensor(losses).detach()
        if not self.probing or losses.shape != (self.groups,) or not (losses >= 0).all():
            raise InputError(
                f"observe needs adversary='probe', and a loss of 0 or more for each of "
                f"{self.groups} groups."
            )
        self.observed.copy_(losses)

    @property
    def weights(self) -> Tensor:
        """Return the group weights ω, which sum to 1."""
        return self.log_weights.softmax(0)

    def ascend(self, group_losses: Tensor, margins: Tensor | float = 0) -> None:
        """Move the group weights towards the groups with a high loss, in place.

        The update is ω_s ← ω_s·exp(η·L_s), and is then normalised. When probing, `group_losses` is
        ignored: L_s comes from `observe`, and the update is ω_s^(1−η)·L_s^(2η). `margins` are added
        to the losses first.
        """
        if self.probing:
            losses = self.observed + margins
            floor = (losses.max() / 1000).clamp(min=torch.finfo(losses.dtype).tiny)
            raised = self.log_weights.lerp(_POWER * losses.maximum(floor).log(), min(1, self.eta))
        else:
            raised = self.log_weights + self.eta * (group_losses.detach() + margins)
        self.log_weights.copy_(raised.log_softmax(0))

    def example_weights(self, groups: Tensor) -> Tensor:
        """Return a weight for each example of a batch, given their `groups` [N].

        An example of group s gets ω_s/n_s, so that the weighted loss is Σ ω_s·L_s. When probing,
        its weight is proportional to ω_s/√n_s.
        """
        membership = group_averaging_matrix(groups, self.groups, self.weights)
        if self.probing:
            return (self.log_weights[groups] + membership.sum(0).log() / 2).softmax(0)
        return (self.weights[:, None] * membership).sum(0)

    def record(self) -> dict[str, list[float]]:
        """Return the group weights for the history, and the observed losses when probing."""
        probed = {"probe_losses": self.observed.tolist()} if self.probing else {}
        return {"group_weights": self.weights.tolist(), **probed}
