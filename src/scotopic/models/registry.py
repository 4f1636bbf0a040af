"""Look up a network architecture by its name."""

from collections.abc import Callable, Sequence
from functools import partial

from torch import nn

from scotopic.models import backbones, dinov2
from scotopic.models.factories import import_network_factory
from scotopic.models.fast import fast
from scotopic.models.small import small
from scotopic.models.wrn import wide_resnet
from scotopic.options.models import (
    FAST,
    SMALL,
    depth_and_width,
    is_dinov2,
    is_import_path,
    is_timm_model,
)

# A function that builds a network from one image's shape (C, H, W) and the number of outputs.
Factory = Callable[[Sequence[int], int], nn.Module]


def factory_for(name: str) -> Factory:
    """Return the function that builds an untrained network of the architecture `name`.

    For a name of the form `package.module:factory`, this imports the user's module.
    """
    if name == SMALL:
        return small
    if name == FAST:
        return fast
    if is_dinov2(name):
        return partial(dinov2.untrained, name)
    if is_timm_model(name):
        return partial(backbones.backbone, backbones.full_name(name))
    if is_import_path(name):
        return import_network_factory(name)
    depth, width = depth_and_width(name)
    return partial(wide_resnet, depth=depth, width=width)
