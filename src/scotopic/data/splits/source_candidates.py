"""Propose groups of files that may come from one source, from their paths and capture times.

Nothing here looks at pixels, and most proposals are wrong. `source_evidence` tests them.
"""

import os
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.splits.capture_times import exif_times, times_in_names
from scotopic.data.splits.near_copies import Ids

FOLDERS, NAMES, TIMES = "their folders", "their names", "their capture times"

Tokens = tuple[str, ...]

# A hexadecimal hash, a number or a word.
_TOKEN = re.compile(r"(?<![^\W_])[0-9a-f]{8,}(?![^\W_])|\d+|[^\W\d_]+")
_IDENTIFIER = re.compile(r"\d|^[a-f]{8,}$")
_NAMED_UNIT = re.compile(r"(?<![a-z])(sequence|seq|burst|clip|video|track|patient)[\W_]?\d", re.I)
_MOST_TOKENS = 8  # The most tokens that are kept, or dropped, at either end of a name.
_FOLDER_LEVELS = 3
_BURST_GAPS = (10, 60)  # Seconds between consecutive frames.


@dataclass(frozen=True)
class Candidate:
    """One way to group some of the files, such as "by the first two parts of the name".

    Attributes:
        reason: What the files of a group share, in words for the user.
        members: The indices of the files that are in a group of two or more.
        groups: The group of each of the `members`.
        words_only: The groups are named by plain words, as counters such as `images (12)` are.
        explicit: The names say what the groups are, as `clip3` and `patient12` do.
        unique_ids: Each group has a numbered name that no other folder repeats, as `slide3` may.
    """

    reason: str
    members: Ids
    groups: Ids
    words_only: bool = False
    explicit: bool = False
    unique_ids: bool = False


def propose_groups(paths: Sequence[str], labels: Ids) -> Iterator[Candidate]:
    """Yield each distinct grouping of the files that their folders, names or times suggest.

    `labels` [N] gives each file's class.
    """
    # Paths stay text, since a `Path` for each file would take most of the time.
    folders, _, names = zip(*(path.rpartition(os.sep) for path in paths), strict=True)
    stems = [name.rpartition(".")[0] or name for name in names]
    proposed = set()
    for candidate in (
        *_by_folder(folders),
        *_by_name(stems, factorize(folders), labels),
        *_by_time(times_in_names(stems)),
        *_by_time(exif_times(paths)),
    ):
        _, firsts, inverse = np.unique(candidate.groups, return_index=True, return_inverse=True)
        content = candidate.members.tobytes(), firsts[inverse].tobytes()
        identity = hash((content, candidate.words_only, candidate.explicit))
        if len(candidate.members) and identity not in proposed:
            proposed.add(identity)
            yield candidate


def factorize(values: Iterable[Hashable]) -> Ids:
    """Replace each value by an integer code, numbering distinct values by first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.intp)


def _by_folder(folders: Sequence[str]) -> Iterator[Candidate]:
    """Yield groupings by each enclosing folder, and by the innermost folder's name alone.

    The latter joins folders of the same name in different classes.
    """
    folder_ids, distinct = factorize(folders), list(dict.fromkeys(folders))
    inner = factorize(folder.rpartition(os.sep)[2] for folder in distinct)[folder_ids]
    for level in range(_FOLDER_LEVELS):
        parents, _, names = zip(*(folder.rpartition(os.sep) for folder in distinct), strict=True)
        groups = factorize(distinct)[folder_ids]
        # Outer folders may lie above the dataset, where a name says nothing about its files.
        named = np.array([level == 0 and bool(_NAMED_UNIT.search(name)) for name in names])[
            folder_ids
        ]
        shared = _is_shared(groups)
        for explicit in (False, True):
            members = np.flatnonzero(shared & (named == explicit))
            yield Candidate(FOLDERS, members, groups[members], explicit=explicit)
        distinct = list(parents)
    members = np.flatnonzero(_is_shared(inner))
    yield Candidate(FOLDERS, members, inner[members])


def _by_name(stems: Sequence[str], folders: Ids, labels: Ids) -> Iterator[Candidate]:
    """Yield groupings by part of the file name: another file's name, or the first or last tokens.

    `stems` are the names without suffixes. `folders` and `labels` number each file's folder and
    class.
    """
    names: list[Tokens] = [tuple(_TOKEN.findall(stem.casefold())) for stem in stems]
    whole = factorize(names)
    reused = np.bincount(whole[np.unique(_combine(whole, folders), return_index=True)[1]]) > 1
    is_identifier = {token: bool(_IDENTIFIER.search(token)) for token in set().union(*names)}

    def candidates(keys: Sequence[Tokens], fixed: slice) -> Iterator[Candidate]:
        """Yield groupings of the files by their `keys`, one for each naming scheme.

        Each key is the part of a file's name that a group shares. A scheme is a pattern of words
        and numbers in the tokens that the slice `fixed` selects. A dataset may mix schemes, and
        evidence for one says nothing about another.
        """
        groups = factorize(keys)
        _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
        patterns: dict[tuple[bool, bool, tuple[bool, ...]], int] = {}
        pattern_of = np.full(len(firsts), -1)
        for first in firsts[sizes > 1].tolist():
            if key := keys[first]:
                words_only = not any(map(is_identifier.__getitem__, key))
                explicit = bool(_NAMED_UNIT.search(" ".join(key)))
                shape = tuple(map(is_identifier.__getitem__, names[first][fixed]))
                pattern = words_only, explicit, shape
                pattern_of[groups[first]] = patterns.setdefault(pattern, len(patterns))
        # Where folders repeat a name, each folder or class may have a numbering of its own.
        local = (np.bincount(groups, reused[whole]) > 0)[groups]
        scopes = [folders, labels, np.zeros_like(labels)] if local.any() else [folders]
        for scope in scopes if patterns else ():
            scoped = _combine(groups, np.where(local, scope, 0))
            shared = np.where(_is_shared(scoped), pattern_of[groups], -1)
            for (words_only, explicit, _), number in patterns.items():
                members = np.flatnonzero(shared == number)
                trusted = explicit and scope is folders
                unique = not words_only and not local[members].any()
                yield Candidate(NAMES, members, scoped[members], words_only, trusted, unique)

    yield from candidates(names, slice(0))
    yield from candidates(_originals(names), slice(0))
    lengths = set(map(len, names))
    for count in range(1, min(max(lengths), _MOST_TOKENS + 1)):
        head, tail = slice(count), slice(-count, None)
        yield from candidates([name[head] for name in names], head)
        yield from candidates([name[tail] for name in names], tail)
        if len(lengths) > 1 or max(lengths) > _MOST_TOKENS:
            yield from candidates([name[:-count] for name in names], tail)
            yield from candidates([name[count:] for name in names], head)


def _originals(names: Sequence[Tokens]) -> list[Tokens]:
    """Replace each name that contains another file's name, as `aug_3_img7` does, by that name."""
    original: dict[Tokens, Tokens] = {}
    lengths = sorted(set(map(len, names)) - {0}, reverse=True)
    for name in sorted(set(names), key=len):
        parts = (
            name[start : start + length]
            for length in lengths
            if length < len(name)
            for start in range(len(name) - length + 1)
        )
        original[name] = next((original[part] for part in parts if part in original), name)
    return [original[name] for name in names]


def _by_time(captures: NDArray[Any]) -> Iterator[Candidate]:
    """Yield groupings into bursts of frames with close capture times, per camera and overall."""
    timed = np.flatnonzero(~np.isnan(captures["seconds"]))
    if len(timed) < 2:
        return
    seconds = captures["seconds"][timed]
    for cameras in (captures["camera"][timed], np.zeros(len(timed), np.int64)):
        order = np.lexsort((seconds, cameras))
        for gap in _BURST_GAPS:
            breaks = (np.diff(seconds[order]) > gap) | (np.diff(cameras[order]) != 0)
            groups = np.empty(len(timed), np.intp)
            groups[order] = np.append(0, breaks.cumsum())
            shared = _is_shared(groups)
            yield Candidate(TIMES, timed[shared], groups[shared])


def _combine(first: Ids, second: Ids) -> Ids:
    """Return an integer code for each pair `first[i]` and `second[i]`. Equal pairs share a code."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _is_shared(groups: Ids) -> NDArray[np.bool_]:
    """Return a mask of the items whose group has at least two members."""
    return np.asarray(np.bincount(groups)[groups] > 1)
