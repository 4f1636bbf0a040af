"""The random choices of training: example order, corruptions, shifts and held-out probe images.

Probe images are those on which a method measures each group's loss to update its group weights.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite
from scotopic.data.splits.holdout import ranks_in_class
from scotopic.options.corruptions import SEVERITIES

# The most probe images for each group. The group weights average the draws of several epochs.
PROBES = 128

_PROBE_SHARE, _MIN_GROUP_SIZE = 0.1, 10


def set_aside(groups: Tensor, seed: int, units: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Hold out about a tenth of each group as probe images, for measuring the groups' losses.

    `groups` [N] gives each image's group, and at most `PROBES` are drawn from each. Returns two
    masks [N]: the probe images, and the images left to train on. A group that is too small to spare
    any is used for both. Images with the same number in `units` [N], such as the frames of one
    sequence, are held out together, unless that would take over half of a group.
    """
    ranks, sizes = ranks_in_class(groups, seed, "probes")
    held = (ranks < (sizes * _PROBE_SHARE).round().clamp(max=PROBES)) & (sizes >= _MIN_GROUP_SIZE)
    if units is not None:
        whole = _hold_out_whole_units(groups, held, units, seed)
        if (2 * groups[whole].bincount(minlength=int(groups.max()) + 1) <= groups.bincount()).all():
            held = whole
    return held | (sizes < _MIN_GROUP_SIZE), torch.logical_not(held)


def _hold_out_whole_units(groups: Tensor, held: Tensor, units: Tensor, seed: int) -> Tensor:
    """Choose images to hold out, keeping together those with the same number in `units` [N].

    Returns a mask [N] with at least as many images of each of the `groups` as the mask `held`.
    """
    order = Streams.of(units.unique(return_inverse=True)[1], seed, "probes").shuffled()
    firsts = [
        order[groups[order] == group][: int(held[groups == group].sum())]
        for group in groups.unique()
    ]
    return torch.isin(units, units[torch.cat(firsts)])


def shifted(images: Tensor, share: float, streams: Streams) -> Tensor:
    """Translate each of `images` [N, C, H, W] at random, by up to the fraction `share` of a side.

    The gap at the edge is filled by mirroring.
    """
    count, _, height, width = images.shape
    down, across = round(share * height), round(share * width)
    padded = F.pad(images, (across, across, down, down), mode="reflect")
    choices = torch.tensor([2 * down + 1, 2 * across + 1])
    top, left = (streams.uniform(2).double() * choices).long().unbind(1)
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(count), :, top, left].contiguous()


def poisson_severities(labels: Tensor, seed: int) -> Tensor:
    """Assign each image a severity [N], distributed within each class like a truncated Poisson(1).

    Each class is spread evenly over the unit interval from a random offset. So every count is
    within one of its share, and small classes do not all round the rarest severity down to none.
    """
    shares = torch.tensor([1 / math.factorial(k) for k in range(SEVERITIES)], dtype=torch.float64)
    ranks, sizes = ranks_in_class(labels, seed, "mix")
    offsets = Streams.of(labels, seed, "mix", "offset").uniform().double()
    return torch.bucketize((ranks + offsets) / sizes, shares.cumsum(0)[:-1] / shares.sum())


def draw_corruptions(suite: Suite, streams: Streams, tilt: float) -> tuple[Tensor, Tensor]:
    """Draw each example's corruption, as an index into `suite`, and its severity. Both are [N].

    With the probability `tilt` the severity is the highest. Otherwise it is uniform.
    """
    even = (streams.fork("severity").uniform() * SEVERITIES).long()
    severities = even.where(streams.fork("tilt").uniform() >= tilt, SEVERITIES - 1)
    return suite.draw(streams.fork("corruption")), severities


def epoch_order(
    order: Tensor, groups: Tensor, streams: Streams, *, balanced: bool
) -> tuple[Tensor, Tensor]:
    """Return the example indices of an epoch, and the index of the random stream for each draw.

    `order` holds the shuffled examples. If `balanced`, they are drawn from the `groups` in turn,
    and an example that is drawn again gets another stream, and therefore new noise.
    """
    return (
        (_round_robin(order, groups, streams), torch.arange(len(order)))
        if balanced
        else (order, order)
    )


def _round_robin(order: Tensor, groups: Tensor, streams: Streams) -> Tensor:
    """Draw as many examples as `order` has, from each group in turn, restarting exhausted groups.

    The groups are shuffled in each round, because a batch may be shorter than a round, and groups
    with neighbouring names often share a class.
    """
    members = [order[groups[order] == group] for group in groups[order].unique()]
    rounds = torch.arange(math.ceil(len(order) / len(members)))
    drawn = torch.stack([ids[rounds % len(ids)] for ids in members], 1)
    turns = streams[:1].fork("turns").uniform(*drawn.shape)[0].argsort(dim=1, stable=True)
    return drawn.gather(1, turns).flatten()[: len(order)]
