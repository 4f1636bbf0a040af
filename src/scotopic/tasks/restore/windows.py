"""Select the neighbouring planes of a stack that a model uses to restore one plane.

A *line* is the sequence of a stack's planes along one axis, such as depth. A *window* is the plane
to restore followed by its nearest neighbours on that line, concatenated along the channels.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from scotopic.data.deferred import torch
from scotopic.data.io.formats.stacks import Layout

if TYPE_CHECKING:
    from torch import Tensor

AXES = "ZTQ"  # The axes along which planes may be neighbours: depth, time and an unnamed axis.


def window(places: Tensor, length: int, depth: int) -> Tensor:
    """Return the indices [..., depth] of the planes in the window around each of `places` [...].

    `places` are positions on a line of `length` planes. The indices lie at the offsets 0, −1, 1,
    −2, 2, ... A neighbour beyond the end of the line is replaced by the one on the other side, or
    if that is missing too, by the plane itself.
    """
    steps = torch.tensor([(n + 1) // 2 * (-1) ** n for n in range(depth)])
    indices = centres = places[..., None]
    for candidates in (centres - steps, centres + steps):
        indices = candidates.where((candidates >= 0) & (candidates < length), indices)
    return indices


def recentre_windows(windows: Tensor, depth: int, place: int) -> Tensor:
    """Reorder `windows` [N, depth·C, H, W] so that they are centred on the plane at `place`.

    The direction of the line is reversed as well. Only the planes that a window already has are
    used, so missing neighbours are replaced as in `window`.
    """
    backwards = depth - 1 - window(torch.tensor(depth // 2), depth, depth)
    order = backwards.argsort()[window(backwards[place], depth, depth)]
    return torch.unflatten(windows, 1, (depth, -1))[:, order].flatten(1, 2)


def with_plane(windows: Tensor, planes: Tensor, place: int = 0) -> Tensor:
    """Return `windows` [N, depth·C, H, W] with the plane at `place` replaced by `planes`.

    Copies of that plane, which stand in for missing neighbours, are replaced too. `planes` is
    [N, C, H, W].
    """
    parts = torch.unflatten(windows, 1, (-1, planes.shape[1]))
    copies = (parts == parts[:, place, None]).flatten(2).all(2)[..., None, None, None]
    return planes[:, None].where(copies, parts).flatten(1, 2)


def neighbour_axis(layout: Layout, wanted: str) -> int | None:
    """Choose the axis along which planes are neighbours, and return its index in `layout.leading`.

    The axis with the letter `wanted` is preferred, then those of `AXES` in order. It must have
    several planes. Return None if there is no such axis, or if `wanted` is empty.
    """
    usable = [n for n, (letter, size) in enumerate(layout.leading) if size > 1 and letter in AXES]
    ranks = {n: ((wanted + AXES).index(layout.leading[n][0]), -n) for n in usable}
    return min(usable, key=ranks.__getitem__) if usable and wanted else None


def planes_in_line(layout: Layout, plane: int, wanted: str) -> tuple[range, int]:
    """Return the indices of the series of planes that holds `plane`, and its position in it.

    The series runs along one axis of the stack, such as depth or time. That is the axis with the
    letter `wanted`, or else the best that `neighbour_axis` finds. If there is none, the series
    holds `plane` alone.
    """
    if (axis := neighbour_axis(layout, wanted)) is None:
        return range(plane, plane + 1), 0
    length, *inner = (size for _, size in layout.leading[axis:])
    step = math.prod(inner)
    recorded = layout.recorded or range(math.prod(size for _, size in layout.leading))
    place = recorded[plane] // step % length
    before = min(place, plane // step)
    stop = min(plane + (length - place) * step, len(recorded))
    return range(plane - before * step, stop, step), before
