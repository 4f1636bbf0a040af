"""Networks, by name."""

from collections.abc import Callable, Sequence
from functools import partial

from torch import nn

from scotopic.models import backbones, dinov2
from scotopic.models.factories import imported_factory
from scotopic.models.fast import fast
from scotopic.models.small import small
from scotopic.models.wrn import wide_resnet
from scotopic.options.models import FAST, SMALL, depth_and_width, is_backbone, is_dinov2, names_code

# From one image's (C, H, W) and the number of outputs to a network.
Factory = Callable[[Sequence[int], int], nn.Module]


def factory_for(name: str) -> Factory:
    """A factory of untrained networks. For `package.module:factory` this imports that module."""
    if name == SMALL:
        return small
    if name == FAST:
        return fast
    if is_dinov2(name):
        return partial(dinov2.untrained, name)
    if is_backbone(name):
        return partial(backbones.backbone, backbones.full_name(name))
    if names_code(name):
        return imported_factory(name)
    depth, width = depth_and_width(name)
    return partial(wide_resnet, depth=depth, width=width)
