"""The critic's side of a Wasserstein GAN with gradient penalty (Gulrajani et al., 2017)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from scotopic.errors import InputError

Scorer = Callable[[Tensor], Tensor]


def critic_losses(
    critic: Scorer, fake: Tensor, real: Tensor, shares: Tensor, penalty: float
) -> tuple[Tensor, Tensor]:
    """Return the critic's loss [N] and its estimate [N] of the Wasserstein distance, per example.

    With g the critic and λ the `penalty`, the loss is g(fake) − g(real) + λ·(‖∇g(z)‖ − 1)², and the
    distance is g(real) − g(fake). z lies the fraction `shares` [N] of the way from `real` to
    `fake`.
    """
    of_fake, of_real = scores(critic, torch.cat([fake, real])).chunk(2)
    between = real.lerp(fake, shares.view(-1, *[1] * (real.ndim - 1)))
    return of_fake - of_real + penalty * gradient_penalty(critic, between), of_real - of_fake


def gradient_penalty(critic: Scorer, points: Tensor) -> Tensor:
    """Return the WGAN gradient penalty (‖∇g(z)‖ − 1)² of the critic g, at each z in `points`.

    The penalty's own gradient stays finite where ∇g is zero.
    """
    points = points.detach().requires_grad_()
    (slopes,) = torch.autograd.grad(scores(critic, points).sum(), points, create_graph=True)
    norms: Tensor = torch.linalg.vector_norm(slopes.flatten(1), dim=1)
    return (norms - 1).square()


def scores(critic: Scorer, outputs: Tensor) -> Tensor:
    """Return the critic's score for each example, averaged over patches if it scores those."""
    return critic(outputs).reshape(len(outputs), -1).mean(1)


def check_critic(critic: nn.Module) -> None:
    """Raise InputError if `critic` has a BatchNorm layer, which breaks the gradient penalty."""
    if any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in critic.modules()):
        raise InputError(
            "The critic has BatchNorm, which makes each score depend on the whole batch, and the "
            "gradient penalty holds for one example at a time. Use GroupNorm, LayerNorm or none."
        )
