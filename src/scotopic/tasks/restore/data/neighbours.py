"""Whether a stack's neighbouring planes help to restore each other, and along which axis."""

from dataclasses import replace
from statistics import median

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.tone import pooled
from scotopic.tasks.restore.windows import AXES

_SAMPLE, _SIDE = 24, 512
_ALIKE = 0.15  # The least correlation of two neighbours' scenes.
_SHARED = 0.5  # Where their finest detail correlates more, they share their noise.


def best_axis(pairs: Pairs) -> tuple[str, bool]:
    """The axis with the most alike neighbours, or ""; and whether they are worth using."""
    letters = {letter for one in pairs.inputs.stacks for letter, size in one.leading if size > 1}
    found = {one: _likeness(replace(pairs, axis=one)) for one in AXES if one in letters}
    useful = [one for one, (scene, noise) in found.items() if scene > _ALIKE and noise < _SHARED]
    return max(useful or found, key=found.__getitem__, default=""), bool(useful)


def spacing_of(pairs: Pairs) -> float | None:
    known = [one.spacing[pairs.axis] for one in pairs.inputs.stacks if pairs.axis in one.spacing]
    return median(known) if known else None


def _likeness(pairs: Pairs) -> tuple[float, float]:
    """The correlations of the planes' scenes, and of their finest detail."""
    scenes, details = [], []
    for ids in pairs.sample(_SAMPLE).split(1):
        if len(pairs.line(int(ids), 1)[0]) > 1:
            both = replace(pairs, depth=2).windows(ids, _SIDE).unflatten(1, (2, -1))[0]
            blocks = pooled(both) if min(both.shape[2:]) >= 64 else both
            around = F.avg_pool2d(blocks, 5, 1, 2, count_include_pad=False)
            scenes.append((blocks - around).flatten(1))
            details.append(both.diff(dim=2).diff(dim=3).flatten(1))
    return _correlation(scenes), _correlation(details)


def _correlation(parts: list[Tensor]) -> float:
    """Correlate pairs of planes [2, pixels]: all together, or by their median if that is higher.

    One bad plane can outweigh the rest in the first, and many empty planes do so in the second.
    """
    if not parts:
        return 0
    together, *each = (
        float(F.cosine_similarity(pair[0], pair[1], 0, 1e-20))
        for pair in (torch.cat(parts, 1), *parts)
    )
    return max(together, median(each))
