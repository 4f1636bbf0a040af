"""Windows of neighbouring planes, from which a restorer restores the first."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from scotopic.data.deferred import torch
from scotopic.data.io.formats.stacks import Layout

if TYPE_CHECKING:
    from torch import Tensor

AXES = "ZTQ"  # Those along which planes may be neighbours.


def window(places: Tensor, length: int, depth: int) -> Tensor:
    """For `places` [...] on a line of planes: [..., depth], at the distances 0, −1, 1, −2, 2, ...

    A missing neighbour is taken from the other side, or else it is the plane itself.
    """
    steps = torch.tensor([(n + 1) // 2 * (-1) ** n for n in range(depth)])
    found = own = places[..., None]
    for wanted in (own - steps, own + steps):
        found = wanted.where((wanted >= 0) & (wanted < length), found)
    return found


def seen_from(windows: Tensor, depth: int, place: int) -> Tensor:
    """The planes of `windows` [N, depth·C, H, W] as reversed windows of the one at `place`."""
    backwards = depth - 1 - window(torch.tensor(depth // 2), depth, depth)
    order = backwards.argsort()[window(backwards[place], depth, depth)]
    return torch.unflatten(windows, 1, (depth, -1))[:, order].flatten(1, 2)


def with_plane(windows: Tensor, planes: Tensor, place: int = 0) -> Tensor:
    """`windows` [N, depth·C, H, W] with `planes` instead of the one at `place`, and its copies."""
    parts = torch.unflatten(windows, 1, (-1, planes.shape[1]))
    copies = (parts == parts[:, place, None]).flatten(2).all(2)[..., None, None, None]
    return planes[:, None].where(copies, parts).flatten(1, 2)


def axis_in(layout: Layout, wanted: str) -> int | None:
    """Of `layout.leading`: the `wanted` one, or else the best that has several planes."""
    usable = [n for n, (letter, size) in enumerate(layout.leading) if size > 1 and letter in AXES]
    ranks = {n: ((wanted + AXES).index(layout.leading[n][0]), -n) for n in usable}
    return min(usable, key=ranks.__getitem__) if usable and wanted else None


def line_of(layout: Layout, plane: int, wanted: str) -> tuple[range, int]:
    """The planes that differ from `plane` only along that axis, and its place among them."""
    if (axis := axis_in(layout, wanted)) is None:
        return range(plane, plane + 1), 0
    length, *inner = (size for _, size in layout.leading[axis:])
    step = math.prod(inner)
    recorded = layout.recorded or range(math.prod(size for _, size in layout.leading))
    place = recorded[plane] // step % length
    before = min(place, plane // step)
    stop = min(plane + (length - place) * step, len(recorded))
    return range(plane - before * step, stop, step), before
