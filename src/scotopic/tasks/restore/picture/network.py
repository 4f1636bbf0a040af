"""Train a small U-Net on noisy pictures alone, starting from the patch filters' results.

Each example has an estimate of the clean picture as its target, and the same estimate with fresh
noise as its input. The estimates are renewed as the network improves.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from scotopic.devices.device import fast_precision
from scotopic.devices.precision import autocast_in
from scotopic.models.unet import STRIDE, UNet, width_for
from scotopic.tasks.restore.noisy.noise import Noise
from scotopic.tasks.restore.noisy.synthesis import (
    blurred,
    coloured,
    removable_noise,
    shuffled_residuals,
)
from scotopic.tasks.restore.picture.mixture import apply_symmetry
from scotopic.training.muon import Muon

_BATCH, _PATCH = 8, 48
_LEARNING_RATE, _WARM_UP_STEPS = 2e-3, 10
_STEPS_PER_RENEWAL = 8
_LIGHT_BLUR = 4  # The network sees only the detail that a blur with this σ, in pixels, removes.
_UNIT = 4  # The network's input is in units of this many deviations of the noise.
_OWN_SHARE = 0.5  # The network's own output makes up at most this share of an estimate.


class SelfTaughtNetwork(nn.Module):
    """A U-Net that denoises planes [N, C, H, W] with one kind of noise, in their own units."""

    def __init__(self, noise: Noise, seed: int) -> None:
        super().__init__()
        channels = len(noise.levels)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.unet = UNet(channels, width_for(channels), gate=0.5)
        self.unet.to(memory_format=torch.channels_last)
        self.noise, self.symmetries = noise, 4 if noise.correlated else 8

    def forward(self, planes: Tensor, strength: float = 1) -> Tensor:
        """Denoise `planes`, whose noise is `strength` times as large as that of training."""
        height, width = planes.shape[2:]
        padded = F.pad(planes, (0, -width % STRIDE, 0, -height % STRIDE), "replicate")
        light = blurred(padded, _LIGHT_BLUR)
        deviations = torch.from_numpy(self.noise.deviations(light.numpy()))
        unit = strength * _UNIT * deviations.clamp(min=self.noise.std / _UNIT)
        detail = ((padded - light) / unit).contiguous(memory_format=torch.channels_last)
        with autocast_in(fast_precision("cpu"), "cpu"):
            output: Tensor = self.unet(detail)
        return (output * unit + light)[:, :, :height, :width]

    @torch.no_grad()
    def denoise(
        self, plane: Tensor, symmetries: Sequence[int] | None = None, strength: float = 1
    ) -> Tensor:
        """Denoise `plane` [C, H, W], averaging the outputs for flipped and transposed copies of it.

        `symmetries` lists the copies by their numbers in `apply_symmetry`. By default, all that
        suit the noise are used. `strength` is as in `forward`.
        """
        outputs = []
        for symmetry in symmetries or range(self.symmetries):
            output = self(apply_symmetry(plane, symmetry)[None], strength)[0]
            outputs.append(apply_symmetry(output.mT if symmetry & 4 else output, symmetry & 3))
        return torch.stack(outputs).mean(0)


@torch.enable_grad()
def train_network(
    crops: Sequence[Tensor],
    estimates: Sequence[Tensor],
    noise: Noise,
    steps: int,
    seed: int,
    on_progress: Callable[[float], None],
) -> SelfTaughtNetwork:
    """Train a network for `steps` steps on noisy `crops` [C, H, W], and return it.

    `estimates` are denoised versions of the crops, which give the first targets. `on_progress` is
    called with the fraction of the steps that is done.
    """
    network, generator = SelfTaughtNetwork(noise, seed), Generator().manual_seed(seed)
    optimizer = Muon(network, _LEARNING_RATE, 0, narrow=fast_precision("cpu") == "bfloat16")
    examples = [
        _example(crop, estimate, noise, generator)
        for crop, estimate in zip(crops, estimates, strict=True)
    ]
    side = min(_PATCH, *(min(crop.shape[1:]) for crop in crops))
    for step in range(steps):
        renewals, since_renewal = divmod(step, _STEPS_PER_RENEWAL)
        if since_renewal == 0:
            index = renewals % len(crops)
            output = network.denoise(crops[index], [_random_below(network.symmetries, generator)])
            estimate = estimates[index].lerp(output, min(1, 2 * step / steps) * _OWN_SHARE)
            examples[index] = _example(crops[index], estimate, noise, generator)
            on_progress(step / steps)
        batch = [_draw_patch(examples, side, network.symmetries, generator) for _ in range(_BATCH)]
        inputs, targets = torch.stack(batch, 1)
        schedule = min((step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / steps))
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * schedule
        optimizer.zero_grad()
        ((network(inputs) - targets) / noise.std).square().mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
    return network


def _example(crop: Tensor, estimate: Tensor, noise: Noise, generator: Generator) -> Tensor:
    """Make an input and its target [2, C, H, W] from a noisy crop and its denoised estimate."""
    crop, estimate = crop[None], estimate[None]
    deviations = torch.from_numpy(noise.deviations(estimate.numpy()))
    gaussian = torch.randn(crop.shape, generator=generator)
    shifts = torch.rand(crop.shape[:2], generator=generator)
    white = shuffled_residuals((crop - estimate) / deviations, estimate, gaussian, shifts)
    fresh = coloured(white, noise) * deviations
    target = crop - removable_noise(crop, estimate, fresh, deviations)
    return torch.cat([target + fresh, target])


def _draw_patch(
    examples: Sequence[Tensor], side: int, symmetries: int, generator: Generator
) -> Tensor:
    """Cut a random, randomly flipped patch [2, C, side, side] from one of the `examples`."""
    example = examples[_random_below(len(examples), generator)]
    top, left = (_random_below(size - side + 1, generator) for size in example.shape[2:])
    patch = example[:, :, top : top + side, left : left + side]
    return apply_symmetry(patch, _random_below(symmetries, generator))


def _random_below(limit: int, generator: Generator) -> int:
    return int(torch.randint(limit, (), generator=generator))
