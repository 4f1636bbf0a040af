"""The splits of noisy images."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups
from scotopic.data.datasets.dataset import SCENE
from scotopic.runs.splits import NO_RECORD, ImageRecord
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.splitting import cut
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles
from scotopic.tasks.restore.noisy.repeats import with_repeats

_FEWEST_SCENES = 10  # With fewer, none can be spared.
_TESTED = 2**22  # Pixels, at most, of images that also train.


def noisy_splits(
    found: Mapping[str, Pairs],
    seed: int,
    context: LoadContext,
    *,
    together: bool,
    repeats: bool,
    stored: ImageRecord = NO_RECORD,
) -> tuple[dict[str, Pairs], bool]:
    """Return the three splits, and whether the test images are held out."""
    NoiseProfiles(found["train"]).sample  # noqa: B018  It refuses images that are too small.
    train = with_repeats(found["train"], context) if repeats else found["train"]
    by = context.options.split_by
    scenes = groups.find_column(train.columns, by or SCENE)
    has_enough = len(train if scenes is None else set(scenes)) >= _FEWEST_SCENES
    if by or len(found) == 3 or (has_enough and not _trained_on_all(train, stored)):
        splits = cut({**found, "train": train}, seed, by, context, together=together, stored=stored)
        held_out = True
    else:
        own, held_out = _spread(train), "test" in found
        splits = {"val": own, "test": own, **found, "train": train}
    return splits, held_out


def _trained_on_all(train: Pairs, stored: ImageRecord) -> bool:
    """Tell whether the run with the record `stored` held none of these images out."""
    ids = train.ids[train.ids != 0]
    return stored.seen is not None and bool(np.isin(ids, stored.seen.trained).all())


def without_blanks(pairs: Pairs) -> Pairs:
    """Drop the planes without any measurement, which would score 100 dB. They stay neighbours."""
    measured = [not pairs.inputs.unmeasured(row).all() for row in pairs.rows.tolist()]
    return _shown(pairs, torch.tensor(measured) & _varies(pairs))


def _varies(pairs: Pairs) -> Tensor:
    return torch.from_numpy(pairs.facts["low"] < pairs.facts["peak"])


def _shown(pairs: Pairs, shown: Tensor) -> Pairs:
    """Keep the planes marked `shown`, or all if none is. The others stay their neighbours."""
    if shown.all() or not shown.any():
        return pairs
    return replace(pairs.subset(shown), around=pairs.rows if pairs.around is None else pairs.around)


def _spread(whole: Pairs) -> Pairs:
    """Some planes from all over the stacks. They keep their neighbours."""
    pairs = _shown(whole, _varies(whole))
    count = max(1, _TESTED // min(512**2, pairs.shape[1] * pairs.shape[2]))
    keep = torch.zeros(len(pairs), dtype=torch.bool)
    keep[pairs.sample(count)] = True
    return replace(pairs.subset(keep), around=whole.rows)
