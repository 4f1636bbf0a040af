"""Test whether proposed groups of files are more alike than other images of their classes.

Pairs are drawn from each group and ranked against random images of the same class. Random pairs
have a mean rank of 1/2 and a variance of 1/12, which gives a z-test for the naming scheme as a
whole. So crops of one photograph are joined even if each pair is only slightly alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scotopic.data.splits.appearance import Appearance
from scotopic.data.splits.near_copies import Ids
from scotopic.data.splits.source_candidates import TIMES, Candidate

_PAIRS_PER_GROUP, _PAIRS_PER_CANDIDATE = 32, 1000
# The z-scores that a candidate needs to be selected from the many, and then to be confirmed.
_Z_TO_SELECT, _Z_TO_CONFIRM = 3.7, 2.5
_WEAKEST_RANK = 0.44  # A mean rank nearer to chance is ignored, however significant it is.
# Each is a number of pairs and a limit on the mean rank. A group with that many pairs must also
# meet the limit by itself. The test is stricter for plain words, which are often counters.
_OWN_TEST, _OWN_TEST_OF_WORDS = (_PAIRS_PER_GROUP, _WEAKEST_RANK), (5, 0.3)
_FEWEST_FOR_T_TEST = 4  # The fewest groups for which the t-test is applied.
# The fewest pairs with which a group is accepted although its naming scheme is not.
_FEWEST_MATCHES = 3


@dataclass(frozen=True)
class _Evidence:
    """Measurements of the groups that were tested, with a row for each group."""

    groups: Ids
    pairs: Ids  # The number of independent pairs.
    ranks: NDArray[np.float64]  # The mean rank in layout and in colour.
    matches: NDArray[np.float64]  # The fraction of pairs that pass the ratio test.

    def mean_rank(self) -> float:
        """Return how alike the groups' images are, where 0 is most alike and 0.5 is chance.

        A pair's rank is the fraction of random images that are closer than its partner. Ranks are
        averaged for layout and for colour, and the lower of the two means is returned.
        """
        return float(np.average(self.ranks, 0, np.sqrt(self.pairs)).min())

    def supports_scheme(self, least_z: float, *, words_only: bool) -> bool:
        """Return whether the groups as a whole are more similar than chance, by a z-test.

        `least_z` is the z-score to reach. The result is also true if most pairs are
        near-duplicates.

        A word followed by a counter may only mark a camera or a website, whose pictures differ a
        little from the rest. With `words_only`, each group therefore counts as one observation.
        """
        if not len(self.groups):
            return False
        observations = np.ones(len(self.pairs)) if words_only else self.pairs
        z = np.sqrt(12 * observations) @ (0.5 - self.ranks) / np.sqrt(len(self.groups))
        significant = z.max() >= least_z and self.mean_rank() <= _WEAKEST_RANK
        return bool(significant or self.matches.mean() > 0.5)

    def is_consistent(self) -> bool:
        """Return whether a t-test finds the groups' mean ranks to be below chance.

        The test is valid however the pairs within a group depend on each other. It detects a few
        large groups, such as slides, whose rows of tiles have already been joined.
        """
        if len(self.groups) < _FEWEST_FOR_T_TEST or self.mean_rank() > _WEAKEST_RANK:
            return False
        from scipy import special  # It is slow to import, and most datasets never get here.

        errors = self.ranks.std(0, ddof=1).clip(min=1e-6) / np.sqrt(len(self.groups))
        t = ((self.ranks.mean(0) - 0.5) / errors).min()
        return bool(special.stdtr(len(self.groups) - 1, t) <= special.ndtr(-_Z_TO_CONFIRM))

    def self_evident(self) -> Ids:
        """Return the ids of the groups in which most tested pairs are nearly the same picture."""
        return self.groups[(self.matches > 0.5) & (self.pairs >= _FEWEST_MATCHES)]


def strongest_first(candidates: Sequence[Candidate], appearance: Appearance) -> list[Candidate]:
    """Drop the proposed groupings whose images do not look alike, and sort the rest by evidence.

    The most similar come first. Groupings by capture time follow, and then those with explicit
    names such as `clip3`, which are kept untested. Both may overlap the groups before them.
    """
    unjoined, ranked = np.arange(len(appearance.labels)), []
    for candidate in candidates:
        if candidate.explicit:
            ranked.append(((2, -float(len(np.unique(candidate.groups)))), candidate))
            continue
        evidence = _measure(candidate, unjoined, appearance)
        supported = evidence.supports_scheme(_Z_TO_SELECT, words_only=candidate.words_only)
        if supported or len(evidence.self_evident()):
            ranked.append(((int(candidate.reason == TIMES), evidence.mean_rank()), candidate))
    return [candidate for _, candidate in sorted(ranked, key=lambda entry: entry[0])]


def confirmed_groups(candidate: Candidate, sets: Ids, appearance: Appearance) -> Ids:
    """Return each image's group under `candidate`, or -1 where the pixels confirm no group.

    `sets` [N] gives the sets of related images found so far. Only pairs from different sets count
    as evidence. For names such as `RIDE_FRAME_BOX`, the similarity of the crops of one frame is
    therefore not taken as evidence for grouping by the first part of the name.
    """
    keep = np.ones(len(candidate.members), bool)
    if not candidate.explicit:
        fewest, weakest = _OWN_TEST_OF_WORDS if candidate.words_only else _OWN_TEST
        evidence = _measure(candidate, sets, appearance, seed=1, always_from=fewest)
        supported = evidence.supports_scheme(_Z_TO_CONFIRM, words_only=candidate.words_only)
        if supported or (not candidate.words_only and evidence.is_consistent()):
            unlike = (evidence.pairs >= fewest) & (evidence.ranks.min(1) > weakest)
            keep = ~np.isin(candidate.groups, evidence.groups[unlike])
            if candidate.reason != TIMES and evidence.matches.mean() <= 0.5:
                keep &= ~_cuts_across(candidate, sets)
        else:
            keep = np.isin(candidate.groups, evidence.self_evident())
    groups = np.full(len(sets), -1)
    groups[candidate.members[keep]] = candidate.groups[keep]
    return groups


def alike_across(
    candidate: Candidate, sides: NDArray[np.bool_], appearance: Appearance
) -> tuple[bool, bool]:
    """Test whether images of the same group look alike across two `sides`, such as two splits.

    The groups are those of `candidate`, and the mask `sides` [N] gives each image's side. Return
    whether such pairs are more alike than chance, and whether most are nearly the same picture.
    """
    evidence = _measure(candidate, sides.astype(np.intp), appearance)
    alike = evidence.supports_scheme(_Z_TO_SELECT, words_only=candidate.words_only)
    return alike, alike and bool(evidence.matches.mean() > 0.5)


def _cuts_across(candidate: Candidate, sets: Ids) -> NDArray[np.bool_]:
    """Return a mask of the candidate's members whose group holds only part of an existing set.

    Sources are nested: a video holds whole frames, and a frame holds all its crops. A group that
    takes one file from each of many sources, such as every `_dark` copy or every first crop, is a
    condition and not a source.
    """
    member_sets = sets[candidate.members]
    _, cells, sizes = np.unique(
        candidate.groups * len(sets) + member_sets, return_inverse=True, return_counts=True
    )
    partial = sizes[cells] < np.bincount(sets)[member_sets]
    return np.isin(candidate.groups, candidate.groups[partial])


def _measure(
    candidate: Candidate,
    sets: Ids,
    appearance: Appearance,
    seed: int = 0,
    always_from: float = np.inf,
) -> _Evidence:
    """Measure the similarity of image pairs within a random sample of the candidate's groups.

    Groups with at least `always_from` pairs are always included. Pairs within one of the `sets` are
    not used. Another `seed` draws other pairs, so that a lucky draw does not confirm itself.
    """
    first, second, groups = _draw_pairs(candidate, sets, seed, always_from)
    if not len(groups):
        return _Evidence(groups, groups, np.zeros((0, 2)), np.zeros(0))
    group_of = np.full(len(sets), -1)
    group_of[candidate.members] = candidate.groups
    ranks, matches, valid = appearance.compare(first, second, group_of)
    tested, inverse, pairs = np.unique(groups[valid], return_inverse=True, return_counts=True)
    layout, colour, matched = (
        np.bincount(inverse, values[valid]) / pairs for values in (*ranks.T, matches)
    )
    # Images of one set may be near-duplicates, so a group of k sets has k - 1 independent pairs.
    cells = np.unique(candidate.groups * len(sets) + sets[candidate.members])
    independent = np.minimum(pairs, np.bincount(cells // len(sets))[tested] - 1)
    return _Evidence(tested, independent, np.column_stack([layout, colour]), matched)


def _draw_pairs(
    candidate: Candidate, sets: Ids, seed: int, always_from: float
) -> tuple[Ids, Ids, Ids]:
    """Draw pairs of images that are in the same group of `candidate`, but in different `sets`.

    Return three arrays: each pair's first image, its second image and its group.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(candidate.members))
    order = order[candidate.groups[order].argsort(kind="stable")]
    members, groups = candidate.members[order], candidate.groups[order]
    firsts = np.flatnonzero((np.diff(groups) == 0) & (np.diff(sets[members]) != 0))

    _, starts, inverse, counts = np.unique(
        groups[firsts], return_index=True, return_inverse=True, return_counts=True
    )
    counts = counts.clip(max=_PAIRS_PER_GROUP)
    group_order = rng.permutation(len(counts))
    sampled = counts >= always_from
    sampled[group_order[counts[group_order].cumsum() <= _PAIRS_PER_CANDIDATE]] = True
    positions = np.arange(len(firsts)) - starts[inverse]
    firsts = firsts[sampled[inverse] & (positions < _PAIRS_PER_GROUP)]
    return members[firsts], members[firsts + 1], groups[firsts]
