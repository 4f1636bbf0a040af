"""Build the optimizer, and compute its learning-rate schedule."""

import math
from typing import TypedDict

import torch
from torch import nn
from torch.optim.optimizer import StateDict

from scotopic.options import clipping
from scotopic.options.models import FAST, is_import_path
from scotopic.options.train import Schedule, TrainOptions
from scotopic.training.muon import Muon


class _Kernel(TypedDict, total=False):
    """The keyword that selects an implementation of a torch optimizer."""

    foreach: bool
    fused: bool


def build_optimizer(model: nn.Module, options: TrainOptions) -> torch.optim.Optimizer:
    """Build the optimizer, with a fused kernel unless the model is the user's own.

    Fused SGD needs the same parameters in every step, which a user's model may not use.
    """
    parameters, decay = model.parameters(), options.weight_decay
    kernel: _Kernel = {"foreach": True} if is_import_path(options.model) else {"fused": True}
    if options.optimizer == "muon":
        narrow, scale_free = options.precision == "bfloat16", options.model == FAST
        return Muon(model, options.lr, decay, narrow=narrow, scale_free=scale_free)
    if options.optimizer == "adamw":
        return torch.optim.AdamW(parameters, options.lr, weight_decay=decay, **kernel)
    return torch.optim.SGD(
        parameters, options.lr, options.momentum or 0, weight_decay=decay, **kernel
    )


def restore_optimizer(optimizer: torch.optim.Optimizer, state: StateDict) -> None:
    """Load `state`, and give each moment its parameter's memory layout again.

    A checkpoint stores tensors contiguously, and fused optimizers do not check that layouts agree.
    """
    optimizer.load_state_dict(state)
    for parameter, moments in optimizer.state.items():
        for name, moment in moments.items():
            if isinstance(moment, torch.Tensor) and moment.shape == parameter.shape:
                moments[name] = torch.empty_like(parameter).copy_(moment)


def rate_and_clip(options: TrainOptions, step: int, steps: int) -> tuple[float, float | None]:
    """Return the learning rate and the gradient clipping threshold at `step` (from 0) of `steps`.

    The `convex` and `nonconvex` schedules come from the theorems on clipped SGD. There,
    `options.lr` and `options.clip` are the values at the first step (convex), or of a run of one
    step (nonconvex), so that the theorems' unknown constants cancel.
    """
    if options.tail_index is None or options.clip is None:
        return options.lr * rate_factor(options.schedule, step, steps), options.clip
    alpha = options.tail_index
    if options.schedule == "convex":
        factor = clipping.convex_rate(step + 1, 1) / clipping.convex_rate(1, 1)
        return options.lr * factor, clipping.convex_threshold(step + 1, 1, alpha, options.clip)
    factor = clipping.smooth_rate(steps, 1, 1, alpha, 1)
    return options.lr * factor, clipping.smooth_threshold(factor, 1, alpha, options.clip)


def rate_factor(schedule: Schedule, step: int, steps: int) -> float:
    """Return the learning rate at `step` (from 0) of `steps`, as a fraction of the peak rate.

    `paper` multiplies the rate by 0.2 at 30, 60 and 80% of training. `cosine` and `linear` warm up
    over the first 5%.
    """
    if schedule == "constant":
        return 1
    if schedule == "paper":
        return 0.2 ** sum(100 * step >= percent * steps for percent in (30, 60, 80))
    warm_up = math.ceil(steps / 20)
    if step < warm_up:
        return (step + 1) / warm_up
    if schedule == "linear":
        return (steps - step) / (steps - warm_up)
    return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2
