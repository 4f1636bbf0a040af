"""Divide noisy images without targets into train, validation and test splits."""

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
from scotopic.tasks.restore.data.splitting import split_pairs
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles
from scotopic.tasks.restore.noisy.repeats import with_repeats

_FEWEST_SCENES = 10  # With fewer scenes, all are needed for training.
_MOST_SCORED_PIXELS = 2**22  # The most pixels that are scored when the scored images also train.


def noisy_splits(
    original_splits: Mapping[str, Pairs],
    seed: int,
    context: LoadContext,
    *,
    together: bool,
    repeats: bool,
    stored: ImageRecord = NO_RECORD,
) -> tuple[dict[str, Pairs], bool]:
    """Make the three splits, and return them with whether the test images are held out.

    With too few scenes to spare any, all images are used for training, and a sample of them also
    serves for the missing splits. With `repeats`, repeated frames are grouped first. The other
    arguments are as in `split_pairs`.
    """
    # Measuring the noise raises an error if the images are too small.
    NoiseProfiles(original_splits["train"]).sample  # noqa: B018
    train = with_repeats(original_splits["train"], context) if repeats else original_splits["train"]
    by = context.options.split_by
    scenes = groups.find_column(train.columns, by or SCENE)
    has_enough = len(train if scenes is None else set(scenes)) >= _FEWEST_SCENES
    if by or len(original_splits) == 3 or (has_enough and not _trained_on_all(train, stored)):
        splits = split_pairs(
            {**original_splits, "train": train}, seed, by, context, together=together, stored=stored
        )
        held_out = True
    else:
        sample, held_out = _scoring_sample(train), "test" in original_splits
        splits = {"val": sample, "test": sample, **original_splits, "train": train}
    return splits, held_out


def _trained_on_all(train: Pairs, stored: ImageRecord) -> bool:
    """Return whether the run with the record `stored` trained on all of these images."""
    ids = train.ids[train.ids != 0]
    return stored.seen is not None and bool(np.isin(ids, stored.seen.trained).all())


def without_blanks(pairs: Pairs) -> Pairs:
    """Leave out the planes that are constant or wholly unmeasured, which would score 100 dB.

    They can still serve as neighbours. If all planes are blank, all are kept.
    """
    measured = [not pairs.inputs.unmeasured(row).all() for row in pairs.rows.tolist()]
    return _keep_planes(pairs, torch.tensor(measured) & _varies(pairs))


def _varies(pairs: Pairs) -> Tensor:
    """Return a mask [N] of the planes that are not constant."""
    return torch.from_numpy(pairs.facts["low"] < pairs.facts["peak"])


def _keep_planes(pairs: Pairs, keep: Tensor) -> Pairs:
    """Keep the planes marked in `keep`, or all if none is. The others can still be neighbours."""
    if keep.all() or not keep.any():
        return pairs
    return replace(pairs.subset(keep), around=pairs.rows if pairs.around is None else pairs.around)


def _scoring_sample(whole: Pairs) -> Pairs:
    """Return an evenly spaced sample of the planes of `whole` that are not blank, for scoring.

    All planes of `whole` can still serve as their neighbours.
    """
    pairs = _keep_planes(whole, _varies(whole))
    count = max(1, _MOST_SCORED_PIXELS // min(512**2, pairs.shape[1] * pairs.shape[2]))
    keep = torch.zeros(len(pairs), dtype=torch.bool)
    keep[pairs.sample(count)] = True
    return replace(pairs.subset(keep), around=whole.rows)
