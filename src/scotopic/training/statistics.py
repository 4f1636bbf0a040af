"""BatchNorm's running statistics, without the 0 and 1 that they start from.

That start keeps a share (1 − momentum)ⁿ after n batches. In a run of a few dozen steps it swamps
the true variances, and the model scores near chance however well it has learnt.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

SETTLED = 100  # The steps after which the start's share is under 0.00003.


@contextmanager
def unbiased_statistics(model: nn.Module) -> Iterator[None]:
    """Scale the block's updates so that the batches' weights sum to 1, as Adam does its moments'.

    Changing `momentum` would do the same, but make a compiled model compile again at every step.
    """
    layers = [one for one in model.modules() if isinstance(one, nn.BatchNorm2d)]
    before = [{name: one.clone() for name, one in layer.named_buffers()} for layer in layers]
    yield
    for layer, earlier in zip(layers, before, strict=True):
        if layer.momentum and earlier:
            now = dict(layer.named_buffers())
            batches = now["num_batches_tracked"].clamp(min=1)
            share = 1 - (1 - layer.momentum) ** batches.to(now["running_mean"].dtype)
            for name in ("running_mean", "running_var"):
                now[name].copy_(torch.lerp(earlier[name], now[name], 1 / share))
