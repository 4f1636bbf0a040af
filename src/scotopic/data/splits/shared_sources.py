"""Find the sources, such as an augmented picture, that have files in two of the user's splits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import Dataset
from scotopic.data.splits.appearance import Appearance
from scotopic.data.splits.near_copies import linked
from scotopic.data.splits.related import USUAL_SET, class_keys, shares_of
from scotopic.data.splits.source_candidates import propose_groups
from scotopic.data.splits.source_evidence import alike_across, confirmed_groups, strongest_first

_MOST_COPIES = 32  # Of one picture. Larger groups that match are a fixed camera's frames.


class SharedSources(NamedTuple):
    """The training images that share a source with held-out ones, and whether they are copies."""

    mask: NDArray[np.bool_]
    copies: bool


def shared_sources(train: Dataset, held: Dataset) -> SharedSources:
    """Group the files of both splits by source, and find the groups that lie in both.

    Each split may number its files on its own, so pairs from across the two must be alike too.
    """
    paths, count = train.paths() + held.paths(), len(train) + len(held)
    shared, copies = np.zeros(count, bool), False
    if len(paths) < count:
        return SharedSources(shared[: len(train)], copies)
    labels = np.unique(np.append(class_keys(train), class_keys(held)), return_inverse=True)[1]
    appearance, everyone = Appearance([train, held], labels), np.arange(count)
    candidates = [replace(found, explicit=False) for found in propose_groups(paths, labels)]
    sets, is_held = everyone, everyone >= len(train)
    for candidate in strongest_first(candidates, appearance):
        groups = confirmed_groups(candidate, sets, appearance)
        members = np.flatnonzero(groups >= 0)
        _, firsts, places = np.unique(groups[members], return_index=True, return_inverse=True)
        links = np.append(everyone, members), np.append(sets, members[firsts][places])
        merged = linked(count, *links)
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
