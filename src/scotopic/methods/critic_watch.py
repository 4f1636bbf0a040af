"""Record a critic's statistics, and stop training if it overwhelms the supervised loss."""

import torch
from torch import Tensor, nn

from scotopic.errors import DivergenceError
from scotopic.methods.base import Pass, Passes
from scotopic.methods.gradient import Gradient

_NAMES = ("supervised_gradient", "critic_gradient", "gradient_cosine", "critic_distance")
_MEMORY = 100  # The moving averages span about this many steps.
_WORSE = 2  # The factor by which the supervised loss must have grown for training to stop.


class CriticMonitor(nn.Module):
    """Running statistics of the critic's gradient, which stop a run that it has overwhelmed."""

    sums: Tensor
    first_loss: Tensor
    recent: Tensor  # The supervised loss, and the critic's share of the two gradients' norms.

    def __init__(self) -> None:
        super().__init__()
        # No run is stopped before this step: a critic is erratic at first, and a model may recover.
        self.patience: float = 1000
        self.steps = 0
        self.register_buffer("sums", torch.zeros(1 + len(_NAMES)))
        self.register_buffer("first_loss", torch.zeros(()))
        self.register_buffer("recent", torch.zeros(2))

    def note(
        self, passes: Passes, supervised: Pass, adversarial: Gradient, distance: Tensor
    ) -> None:
        """Add one step to the statistics, and stop training if the critic has taken over.

        `adversarial` is the gradient of the critic's term, and `distance` is its estimate of the
        Wasserstein distance. After `patience` steps, DivergenceError is raised if that gradient has
        lately been larger than the supervised one, and the supervised loss has more than doubled
        since the first step.
        """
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
        """Return the error which says that the critic has overwhelmed the supervised loss."""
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
