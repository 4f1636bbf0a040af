"""What the history keeps of a critic, and the alarm for when it swamps the supervised loss."""

import torch
from torch import Tensor, nn

from scotopic.errors import DivergenceError
from scotopic.methods.base import Pass, Passes
from scotopic.methods.gradient import Gradient

_NAMES = ("supervised_gradient", "critic_gradient", "gradient_cosine", "critic_distance")
_MEMORY = 100  # Steps.
_WORSE = 2


class CriticMonitor(nn.Module):
    """Running statistics of the critic's gradient, which stop a run that it has overwhelmed."""

    sums: Tensor
    first_loss: Tensor
    recent: Tensor  # The supervised loss, and the critic's share of the two gradients' norms.

    def __init__(self) -> None:
        super().__init__()
        self.patience: float = 1000  # Steps. A critic's first are wild, and a model may recover.
        self.steps = 0
        self.register_buffer("sums", torch.zeros(1 + len(_NAMES)))
        self.register_buffer("first_loss", torch.zeros(()))
        self.register_buffer("recent", torch.zeros(2))

    def note(
        self, passes: Passes, supervised: Pass, adversarial: Gradient, distance: Tensor
    ) -> None:
        """Record one step, and raise if the critic has overwhelmed the supervised loss."""
        own, other = supervised.gradient.norm(), adversarial.norm()
        cosine = (supervised.gradient.dot(adversarial) / (own * other)).nan_to_num(0, 0, 0)
        self.sums += torch.stack([torch.ones_like(own), own, other, cosine, distance])
        self.steps += 1
        steps, loss = self.steps, supervised.values["loss"].mean()
        if steps == 1:
            self.first_loss.copy_(loss)
        now = torch.stack([loss, (other / (own + other)).nan_to_num(0)]).to(self.recent)
        self.recent.lerp_(now, 1 / min(steps, _MEMORY))
        if steps >= self.patience:
            usual, share = self.recent
            swamped = (share > 0.5) & (_WORSE * self.first_loss < usual) & usual.isfinite()
            passes.require(~swamped, self._swamping)

    def _swamping(self) -> DivergenceError:
        return DivergenceError(
            f"The critic swamps the supervised loss, which is {self.recent[0]:.3g} and was "
            f"{self.first_loss:.3g} before training. Lower --critic-weight: with --balance, "
            "to under 1."
        )

    def get_extra_state(self) -> int:
        return self.steps

    def set_extra_state(self, state: int) -> None:
        self.steps = state

    def means(self) -> dict[str, float]:
        """Return the mean of each statistic over the steps since the last call, and reset it."""
        count, *sums = self.sums.tolist()
        self.sums.zero_()
        return {name: total / max(1, count) for name, total in zip(_NAMES, sums, strict=True)}
