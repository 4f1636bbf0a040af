"""Find the sources, such as an augmented picture, that have files in two of the user's splits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import Dataset
from scotopic.data.splits.appearance import Appearance
from scotopic.data.splits.near_copies import connected_components
from scotopic.data.splits.related import USUAL_SET, class_keys, shares_of
from scotopic.data.splits.source_candidates import propose_groups
from scotopic.data.splits.source_evidence import alike_across, confirmed_groups, strongest_first

# The most copies of one picture. Larger matching groups are the frames of a fixed camera.
_MOST_COPIES = 32


class SharedSources(NamedTuple):
    """The training images that share a source with held-out ones, and whether they are copies."""

    mask: NDArray[np.bool_]
    copies: bool


def shared_sources(train: Dataset, held: Dataset) -> SharedSources:
    """Find the training images that come from the same source as an image of the `held` split.

    The files of both splits are grouped by folder, name and capture time. Each split may number its
    files independently, so a grouping only counts if its pairs across the splits look similar.
    """
    paths, count = train.paths() + held.paths(), len(train) + len(held)
    shared, copies = np.zeros(count, bool), False
    if len(paths) < count:
        return SharedSources(shared[: len(train)], copies)
    labels = np.unique(np.append(class_keys(train), class_keys(held)), return_inverse=True)[1]
    appearance, all_ids = Appearance([train, held], labels), np.arange(count)
    candidates = [replace(proposal, explicit=False) for proposal in propose_groups(paths, labels)]
    sets, is_held = all_ids, all_ids >= len(train)
    for candidate in strongest_first(candidates, appearance):
        groups = confirmed_groups(candidate, sets, appearance)
        members = np.flatnonzero(groups >= 0)
        _, firsts, inverse = np.unique(groups[members], return_index=True, return_inverse=True)
        links = np.append(all_ids, members), np.append(sets, members[firsts][inverse])
        merged = connected_components(count, *links)
        if not len(members) or np.median(shares_of(merged, labels)[members]) > USUAL_SET:
            continue
        sets = merged
        in_both = np.intersect1d(groups[is_held], groups[~is_held])
        members = members[np.isin(groups[members], in_both)]
        spanning = replace(candidate, members=members, groups=groups[members])
        alike, matching = alike_across(spanning, is_held, appearance)
        if alike:
            shared[members] = True
            sizes = np.unique(spanning.groups, return_counts=True)[1]
            copies |= matching and bool(np.median(sizes) <= _MOST_COPIES)
    return SharedSources(shared[: len(train)], copies)
