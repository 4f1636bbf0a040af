"""Supervised learning with a WGAN-GP critic: adversarial regularization, equations 2 and 3."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.corruptions.streams import Streams
from scotopic.data.batch import to_device
from scotopic.errors import InputError
from scotopic.methods.base import Method, Passes, Search
from scotopic.methods.critic_watch import CriticMonitor
from scotopic.methods.gradient import Gradient
from scotopic.methods.wasserstein import check_critic, critic_losses, scores
from scotopic.models.critics import critic_for
from scotopic.models.layout import without_autocast
from scotopic.options.checks import validate_option
from scotopic.options.methods import (
    Balance,
    CriticOptimizer,
    CriticRate,
    CriticSteps,
    CriticWeight,
    CriticWidth,
    GradientPenalty,
)


class Critic(Method):
    """Adversarial regularization: add a loss from a learned critic to the supervised loss.

    The critic g learns to tell the model's outputs f(x) from the targets y. In each step,

        g descends  E g(f(x)) − E g(y) + λ·E(‖∇g(z)‖ − 1)², with z between y and f(x), and
        f descends  E ℓ(f(x), y) − w·E g(f(x)).

    w is `critic_weight`, and λ is `gradient_penalty`. With `balance`, the gradient of the critic's
    term is rescaled to w times the norm of the supervised gradient.

    To use a built-in critic, give `outputs`, the shape of one example's output: (classes,) or
    (C, H, W). Or give your own critic as `network`. If the targets are class numbers, g sees the
    softmax of f(x) and the one-hot label.
    """

    search: ClassVar[Search] = {"critic_weight": (0.01, 1.0), "critic_lr": (1e-4, 3e-3)}
    remedy = "Lower --critic-weight, --critic-lr or the learning rate"

    def __init__(
        self,
        outputs: Sequence[int] | None = None,
        network: nn.Module | None = None,
        *,
        critic_weight: CriticWeight = 0.1,
        balance: Balance = True,
        critic_steps: CriticSteps = 1,
        critic_width: CriticWidth = 16,
        critic_optimizer: CriticOptimizer = "adam",
        critic_lr: CriticRate = 1e-3,
        gradient_penalty: GradientPenalty = 1.0,
    ) -> None:
        super().__init__()
        self.weight = validate_option("critic_weight", CriticWeight, critic_weight)
        self.balance = validate_option("balance", Balance, balance)
        self.steps = validate_option("critic_steps", CriticSteps, critic_steps)
        self.penalty = validate_option("gradient_penalty", GradientPenalty, gradient_penalty)
        width = validate_option("critic_width", CriticWidth, critic_width)
        if network is None:
            if not isinstance(outputs, Sequence) or len(outputs) not in (1, 3):
                raise InputError("Critic needs outputs=(classes,) or (C, H, W), or a network.")
            network = critic_for(outputs, width)
        check_critic(network)
        self.network, self.watch = network, CriticMonitor()
        self._optimizer = _optimizer(
            validate_option("critic_optimizer", CriticOptimizer, critic_optimizer),
            list(network.parameters()),
            validate_option("critic_lr", CriticRate, critic_lr),
        )

    def gradient(self, passes: Passes) -> Gradient:
        """Update the critic, and return the sum of the supervised and adversarial gradients."""
        supervised = passes.mean_loss()
        distance = self._train_critic(passes)

        def adversarial_loss(outputs: Tensor, targets: Tensor) -> Tensor:
            with without_autocast(outputs):
                return -scores(self.network, self._as_seen(outputs, targets)[0])

        # ∇ −E g(f(x)), at the weight w or at w times the supervised gradient's norm
        self.network.requires_grad_(False)
        try:
            adversarial = passes.mean_of(adversarial_loss).gradient
        finally:
            self.network.requires_grad_(True)
        if self.balance:
            adversarial = adversarial.with_norm(self.weight * supervised.gradient.norm())
        else:
            adversarial = adversarial * self.weight
        self.watch.note(passes, supervised, adversarial, distance)
        return supervised.gradient + adversarial

    def _train_critic(self, passes: Passes) -> Tensor:
        """Take the critic's optimizer steps on this batch, by the paper's equation 2.

        Returns its last estimate of the Wasserstein distance, E g(y) − E g(f(x)).
        """
        outputs, batch = passes.outputs()
        fake, real = self._as_seen(outputs, batch.targets)
        assert batch.ids is not None
        shares = Streams.of(batch.ids, "critic", self.watch.steps).uniform(self.steps)
        shares = to_device(shares.to(fake.dtype), fake.device)
        parameters, count = list(self.network.parameters()), len(passes.groups)
        for step in range(self.steps):
            with without_autocast(fake):
                losses, gaps = critic_losses(
                    self.network, fake, real, shares[:, step], self.penalty
                )
            slopes = torch.autograd.grad(losses.sum() / count, parameters, materialize_grads=True)
            distance = gaps.detach().sum() / count
            passes.add_up([*slopes, distance])
            for parameter, slope in zip(parameters, slopes, strict=True):
                parameter.grad = slope
            self._optimizer.step()
        return distance

    def _as_seen(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Convert outputs and targets to the critic's inputs.

        For class labels these are the softmax and one-hot vectors. Other targets are only cast.
        """
        outputs = outputs.to(self.watch.sums.dtype)
        if targets.is_floating_point():
            return outputs, targets.to(outputs)
        return outputs.softmax(1), F.one_hot(targets.long(), outputs.shape[1]).to(outputs)

    def record(self) -> dict[str, float]:
        """Return the critic's mean statistics since the last call, and reset them."""
        return self.watch.means()

    def get_extra_state(self) -> dict[int, Any]:
        """Return the state of the critic's optimizer, for the method's `state_dict`."""
        state: dict[int, Any] = self._optimizer.state_dict()["state"]
        return state

    def set_extra_state(self, state: dict[int, Any]) -> None:
        """Restore the state of the critic's optimizer, keeping its current learning rate."""
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})


def _optimizer(name: str, parameters: list[nn.Parameter], rate: float) -> torch.optim.Optimizer:
    """Build the critic's optimizer `name` (adam, rmsprop or sgd), with the learning `rate`."""
    if name == "adam":
        return torch.optim.Adam(parameters, rate, betas=(0.5, 0.9), foreach=True)
    return (torch.optim.RMSprop if name == "rmsprop" else torch.optim.SGD)(parameters, rate)
