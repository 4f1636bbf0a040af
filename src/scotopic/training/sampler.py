"""The random choices of an epoch: its order, its corruptions and shifts, and the probes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite
from scotopic.data.splits.holdout import ranks_in_class
from scotopic.options.corruptions import SEVERITIES

PROBES = 128  # For each group. The adversary's weights average several epochs' draws.

_SHARE, _FEWEST = 0.1, 10


def set_aside(groups: Tensor, seed: int, units: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Masks [N] of the probes, and of the images that are left to train on.

    The probes are a tenth of each group. A group that cannot spare one serves for both.
    Images that share one of the `units` [N] go together, unless that takes most of a group.
    """
    ranks, sizes = ranks_in_class(groups, seed, "probes")
    held = (ranks < (sizes * _SHARE).round().clamp(max=PROBES)) & (sizes >= _FEWEST)
    if units is not None:
        whole = _in_whole_units(groups, held, units, seed)
        if (2 * groups[whole].bincount(minlength=int(groups.max()) + 1) <= groups.bincount()).all():
            held = whole
    return held | (sizes < _FEWEST), torch.logical_not(held)


def _in_whole_units(groups: Tensor, held: Tensor, units: Tensor, seed: int) -> Tensor:
    """At least as many of each group as `held` has."""
    order = Streams.of(units.unique(return_inverse=True)[1], seed, "probes").shuffled()
    firsts = [
        order[groups[order] == group][: int(held[groups == group].sum())]
        for group in groups.unique()
    ]
    return torch.isin(units, units[torch.cat(firsts)])


def shifted(images: Tensor, share: float, streams: Streams) -> Tensor:
    """Each of `images` [N, C, H, W], moved by up to `share` of each side; edges are mirrored."""
    count, _, height, width = images.shape
    down, across = round(share * height), round(share * width)
    padded = F.pad(images, (across, across, down, down), mode="reflect")
    choices = torch.tensor([2 * down + 1, 2 * across + 1])
    top, left = (streams.uniform(2).double() * choices).long().unbind(1)
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(count), :, top, left].contiguous()


def poisson_severities(labels: Tensor, seed: int) -> Tensor:
    """A severity for each image [N], with shares proportional to Poisson(1) within each class.

    Each class is spread evenly over the unit interval from a random offset. So every count is
    within one of its share, and small classes do not all round the rarest severity down to none.
    """
    shares = torch.tensor([1 / math.factorial(k) for k in range(SEVERITIES)], dtype=torch.float64)
    ranks, sizes = ranks_in_class(labels, seed, "mix")
    offsets = Streams.of(labels, seed, "mix", "offset").uniform().double()
    return torch.bucketize((ranks + offsets) / sizes, shares.cumsum(0)[:-1] / shares.sum())


def draw_corruptions(suite: Suite, streams: Streams, tilt: float) -> tuple[Tensor, Tensor]:
    """Each example's kind of corruption and severity, [N]. A share `tilt` get the highest."""
    even = (streams.fork("severity").uniform() * SEVERITIES).long()
    severities = even.where(streams.fork("tilt").uniform() >= tilt, SEVERITIES - 1)
    return suite.draw(streams.fork("corruption")), severities


def epoch_order(
    order: Tensor, groups: Tensor, streams: Streams, *, balanced: bool
) -> tuple[Tensor, Tensor]:
    """The examples of an epoch, and the stream of each: one that is drawn again gets new noise."""
    return (
        (_in_turn(order, groups, streams), torch.arange(len(order))) if balanced else (order, order)
    )


def _in_turn(order: Tensor, groups: Tensor, streams: Streams) -> Tensor:
    """As many ids as `order` has, from each group in turn. A group that runs out starts again.

    Each round has an order of its own: a batch may be shorter than a round, and groups with
    neighbouring names often share a class.
    """
    members = [order[groups[order] == group] for group in groups[order].unique()]
    rounds = torch.arange(math.ceil(len(order) / len(members)))
    drawn = torch.stack([ids[rounds % len(ids)] for ids in members], 1)
    turns = streams[:1].fork("turns").uniform(*drawn.shape)[0].argsort(dim=1, stable=True)
    return drawn.gather(1, turns).flatten()[: len(order)]
