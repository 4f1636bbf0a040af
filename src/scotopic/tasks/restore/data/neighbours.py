"""Find whether a stack's neighbouring planes help to restore each other, and along which axis."""

from dataclasses import replace
from statistics import median

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.tone import block_means
from scotopic.tasks.restore.windows import AXES

_SAMPLED_PLANES, _CROP_SIDE = 24, 512
# Neighbours are useful if their coarse content correlates by more than this.
_MIN_SCENE_CORRELATION = 0.15
# If their finest detail correlates by more than this, they share their noise.
_MAX_NOISE_CORRELATION = 0.5


def best_axis(pairs: Pairs) -> tuple[str, bool]:
    """Find the axis along which neighbouring planes are most alike.

    Return its letter, or "" if there are no stacks, and whether the neighbours are worth using.
    They are if they show a similar scene and have independent noise.
    """
    letters = {
        letter for layout in pairs.inputs.stacks for letter, size in layout.leading if size > 1
    }
    correlations = {
        axis: _neighbour_correlations(replace(pairs, axis=axis)) for axis in AXES if axis in letters
    }
    useful = [
        axis
        for axis, (scene, noise) in correlations.items()
        if scene > _MIN_SCENE_CORRELATION and noise < _MAX_NOISE_CORRELATION
    ]
    return max(useful or correlations, key=correlations.__getitem__, default=""), bool(useful)


def spacing_of(pairs: Pairs) -> float | None:
    """Return the median distance between planes along `pairs.axis`, or None if no file has it."""
    spacings = [
        layout.spacing[pairs.axis] for layout in pairs.inputs.stacks if pairs.axis in layout.spacing
    ]
    return median(spacings) if spacings else None


def _neighbour_correlations(pairs: Pairs) -> tuple[float, float]:
    """Return how neighbouring planes correlate in their coarse content and their finest detail."""
    scenes, details = [], []
    for ids in pairs.sample(_SAMPLED_PLANES).split(1):
        if len(pairs.line(int(ids), 1)[0]) > 1:
            both = replace(pairs, depth=2).windows(ids, _CROP_SIDE).unflatten(1, (2, -1))[0]
            blocks = block_means(both) if min(both.shape[2:]) >= 64 else both
            around = F.avg_pool2d(blocks, 5, 1, 2, count_include_pad=False)
            scenes.append((blocks - around).flatten(1))
            details.append(both.diff(dim=2).diff(dim=3).flatten(1))
    return _correlation(scenes), _correlation(details)


def _correlation(parts: list[Tensor]) -> float:
    """Return the correlation within pairs of planes, each given as a tensor [2, pixels].

    It is computed over all pairs together and as the median over the pairs, and the higher is
    returned. One bad plane can spoil the first, and many empty planes spoil the second.
    """
    if not parts:
        return 0
    together, *each = (
        float(F.cosine_similarity(pair[0], pair[1], 0, 1e-20))
        for pair in (torch.cat(parts, 1), *parts)
    )
    return max(together, median(each))
