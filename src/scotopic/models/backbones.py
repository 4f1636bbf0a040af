"""Networks from the timm library, which are named `timm:NAME`.

timm takes seconds to import, so it is imported only when such a network is requested.
"""

import logging
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import nn

from scotopic.errors import InputError, suggest
from scotopic.models.layout import set_memory_format
from scotopic.options.models import TIMM
from scotopic.options.models import is_timm_model as is_timm_model

log = logging.getLogger(__name__)

_STRIDE = 32  # The factor by which these networks downsample an image.
_LEAST_SIDE = 3 * _STRIDE


def full_name(name: str) -> str:
    """Return a timm model's name with the tag of its weights, as `timm:ARCHITECTURE.TAG`.

    The tag is made explicit because timm's default tag changes between releases.
    """
    config = config_of(name)
    return f"{TIMM}{config.architecture}.{config.tag}" if config and config.tag else name


def _timm_name(name: str) -> str:
    """Return `name` without its `timm:` prefix, and renamed if timm has deprecated it."""
    import timm

    architecture, _, tag = name.removeprefix(TIMM).partition(".")
    current: str = timm.models.get_deprecated_models().get(architecture) or architecture
    return f"{current.partition('.')[0]}.{tag}" if tag else current


def config_of(name: str) -> Any:
    """Return timm's configuration of the pretrained weights for the model `name`.

    Only names in timm's registry are accepted. Others, including hub names and paths, raise
    InputError.
    """
    import timm

    current = _timm_name(name)
    known = timm.list_models(include_tags="." in current)
    if current in known:
        return timm.models.get_pretrained_cfg(current)
    advice = suggest(current, known)
    if not advice.startswith("Did"):
        advice = "timm.list_models(pretrained=True) gives the names."
    raise InputError(f"--model cannot be {name!r}: timm has no such model. {advice}")


@cache
def input_size(name: str, channels: int, height: int, width: int) -> tuple[int, int]:
    """Choose the size (H, W) at which the network `name` should see images of the given size.

    Small images are enlarged first. The result is the first of these that the network accepts in a
    trial forward pass: that size, that size rounded up to a multiple of 32, or the published size.
    """
    config = config_of(name)
    factor = max(1, _LEAST_SIDE / math.sqrt(height * width))
    height, width = round(height * factor), round(width * factor)
    sizes = [(height, width), (height + -height % _STRIDE, width + -width % _STRIDE)]
    if config:
        published = (config.input_size[1], config.input_size[2])
        sizes = [published] if config.fixed_input_size else [*sizes, published]
    with torch.random.fork_rng([]), torch.no_grad():
        network = backbone(name, (channels,), 2).eval()
        set_memory_format(network, torch.channels_last)
        for size in dict.fromkeys(sizes):
            try:
                network(torch.zeros(1, channels, *size).clone(memory_format=torch.channels_last))
            except Exception as error:  # Each architecture has checks of its own.
                cause = f"{size[1]}×{size[0]} pixels ({type(error).__name__}: {error})"
                continue
            if size != sizes[0]:
                message = "%s does not take %s×%s pixels, so it sees images stretched to %s×%s."
                log.info(message, name, width, height, size[1], size[0])
            return size
    raise InputError(f"{name} fails on {channels}-channel images of {cause}. Choose another model.")


def has_batch_norm(name: str) -> bool:
    """Return whether the timm network `name` has a BatchNorm2d layer. This builds the network."""
    with torch.random.fork_rng([]):
        modules = backbone(name, (3,), 2).modules()
    return any(isinstance(module, nn.BatchNorm2d) for module in modules)


def backbone(name: str, shape: Sequence[int], outputs: int) -> nn.Module:
    """Build the timm network `name` with random weights, for images of `shape` (C, H, W)."""
    try:
        return create_timm_model(name, shape, outputs)
    except Exception as error:
        raise InputError(
            f"timm cannot make {name} for {shape[0]}-channel images ({type(error).__name__}: "
            f"{error}). Upgrade timm, or choose another model."
        ) from None


def create_timm_model(name: str, shape: Sequence[int], outputs: int, **keywords: Any) -> nn.Module:
    """Call `timm.create_model` for images of `shape`, leaving its errors to the caller."""
    import timm

    network: nn.Module = timm.create_model(
        _timm_name(name), in_chans=shape[0], num_classes=outputs, **keywords
    )
    return network
