"""Networks, by name."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from torch import nn

from scotopic.errors import InputError, suggest
from scotopic.models.small import small
from scotopic.models.wrn import wide_resnet

# From one image's (C, H, W) and the number of outputs to a network.
Factory = Callable[[Sequence[int], int], nn.Module]


def factory_for(name: str) -> Factory:
    if name == "small":
        return small
    match = re.fullmatch(r"wrn-([0-9]{1,4})-([0-9]{1,2})", name)
    if not match:
        raise InputError(f"--model cannot be {name!r}. {suggest(name, ['small', 'wrn-28-2'])}")
    depth, width = map(int, match.groups())
    if depth < 10 or depth % 6 != 4 or width < 1:
        raise InputError(
            f"--model cannot be {name!r}. In wrn-D-W the depth D is 10, 16, 22, 28 and so on, "
            "and the width W is at least 1."
        )
    return partial(wide_resnet, depth=depth, width=width)
