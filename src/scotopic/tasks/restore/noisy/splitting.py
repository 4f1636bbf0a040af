"""The splits of noisy images."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups
from scotopic.data.datasets.dataset import SCENE
from scotopic.runs.splits import NO_RECORD, ImageRecord
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.splitting import cut
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles
from scotopic.tasks.restore.noisy.repeats import REPEAT, with_repeats

_FEWEST_SCENES = 10  # With fewer, none can be spared.
_TESTED = 2**22  # Pixels, at most, of images that also train.


def noisy_splits(
    found: Mapping[str, Pairs],
    seed: int,
    context: LoadContext,
    *,
    together: bool,
    stored: ImageRecord = NO_RECORD,
) -> tuple[dict[str, Pairs], bool]:
    """Return the three splits, and whether the test images are held out."""
    NoiseProfiles(found["train"]).sample  # noqa: B018  It refuses images that are too small.
    train, by = _with_repeated_scenes(found["train"], context), context.options.split_by
    scenes = groups.find_column(train.columns, by or SCENE)
    if by or len(found) == 3 or len(train if scenes is None else set(scenes)) >= _FEWEST_SCENES:
        splits = cut({**found, "train": train}, seed, by, context, together=together, stored=stored)
        held_out = True
    else:
        own, held_out = _spread(train), "test" in found
        splits = {"val": own, "test": own, **found, "train": train}
    return splits, held_out


def _with_repeated_scenes(train: Pairs, context: LoadContext) -> Pairs:
    train = with_repeats(train)
    if (sets := train.columns.get(REPEAT)) is None:
        return train
    sizes = Counter(sets[sets != ""].tolist())
    context.choices.append(
        f"{sizes.total():,} frames repeat {len(sizes):,} scene{'s' * (len(sizes) > 1)}, so they "
        "serve as each other's targets."
    )
    scenes = train.columns.get(SCENE, train.facts["digest"].astype(str))
    single = np.bincount(train.inputs.owners)[train.inputs.owners[train.rows]] == 1
    return replace(
        train, columns={**train.columns, SCENE: np.where(single & (sets != ""), sets, scenes)}
    )


def without_blanks(pairs: Pairs) -> Pairs:
    """A plane of one value has no noise, and would score 100 dB. It stays a neighbour."""
    shown = torch.from_numpy(pairs.facts["low"] < pairs.facts["peak"])
    if shown.all() or not shown.any():
        return pairs
    return replace(pairs.subset(shown), around=pairs.rows)


def _spread(whole: Pairs) -> Pairs:
    """Some planes from all over the stacks. They keep their neighbours."""
    pairs = without_blanks(whole)
    count = max(1, _TESTED // min(512**2, pairs.shape[1] * pairs.shape[2]))
    keep = torch.zeros(len(pairs), dtype=torch.bool)
    keep[pairs.sample(count)] = True
    return replace(pairs.subset(keep), around=whole.rows)
