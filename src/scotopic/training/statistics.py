"""Remove the bias of BatchNorm's running statistics towards their initial values, 0 and 1.

After n batches, the initial values still have the weight (1 − momentum)ⁿ. In a run of a few dozen
steps that swamps the true variances, and the model scores near chance however well it has learnt.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

SETTLED = 100  # After this many steps, the weight of the initial values is under 0.00003.


@contextmanager
def unbiased_statistics(model: nn.Module) -> Iterator[None]:
    """Correct the bias of the updates that the block makes to BatchNorm's running statistics.

    The updates are scaled so that the weights of the batches so far sum to 1, like Adam's bias
    correction. Changing `momentum` would do the same, but would make a compiled model recompile at
    every step.
    """
    layers = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    before = [{name: buffer.clone() for name, buffer in layer.named_buffers()} for layer in layers]
    yield
    for layer, earlier in zip(layers, before, strict=True):
        if layer.momentum and earlier:
            now = dict(layer.named_buffers())
            batches = now["num_batches_tracked"].clamp(min=1)
            share = 1 - (1 - layer.momentum) ** batches.to(now["running_mean"].dtype)
            for name in ("running_mean", "running_var"):
                now[name].copy_(torch.lerp(earlier[name], now[name], 1 / share))
