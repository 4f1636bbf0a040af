"""Match input files to their targets by name, and check the matches by comparing the pictures."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from scotopic.data.deferred import F, torch
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.stacks import open_stacks
from scotopic.data.names import normalize_unicode
from scotopic.data.pixels.arrays import to_unit
from scotopic.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

Pair = tuple[Path, Path]
# Maps the names of the inputs, or of the targets, to keys that an input shares with its target.
Keys = Callable[[Sequence[str]], Sequence[str]]

_WORDS = re.compile(r"[^\W\d_]+|\d+|/")
_EXPOSURE = re.compile(r"[-_][\d.]+m?s$")
_SAMPLED_PAIRS, _THUMBNAIL_SIDE = 16, 24
# Thresholds on the correlation of thumbnails: for an input and its target, for the same when there
# are few other pairs to compare with, and for two targets that show the same scene.
_RELATED, _CLOSE, _SAME = 0.3, 0.7, 0.9
# How often an input must be closer to its own target than to another one for the pairs to be
# confirmed, and the rate below which they are rejected.
_MOSTLY, _BY_CHANCE = 0.85, 0.7


def match_by_name(inputs: dict[Path, str], targets: dict[Path, str]) -> list[Pair]:
    """Pair each input file with its target by name, and return the (input, target) pairs.

    Both arguments map a file to its name from `names_under`. Several ways of comparing names are
    tried, and the one that pairs the most files is used.
    """
    rules = (list, _without_exposure, _without_shared_ends, _without_shared_words)
    return max((_matched(inputs, targets, rule) for rule in rules), key=len)


def names_under(folder: Path, files: Sequence[Path]) -> dict[Path, str]:
    """Map each of `files` to its normalised path within `folder`, without the suffix."""
    return {
        file: normalize_unicode(file.relative_to(folder).with_suffix("").as_posix())
        for file in files
    }


def _matched(inputs: dict[Path, str], targets: dict[Path, str], keys: Keys) -> list[Pair]:
    """Pair the inputs and targets whose names have the same key under the function `keys`.

    If several files share a key or a name, their suffixes must agree too. An input without exactly
    one match is left out.
    """
    by_key = defaultdict(list)
    for file, key in zip(targets, keys([*targets.values()]), strict=True):
        by_key[key].append(file)
    input_keys, pairs = keys([*inputs.values()]), []
    name_counts = Counter(inputs.values())
    for file, key in zip(inputs, input_keys, strict=True):
        candidates = by_key.get(key, [])
        if len(candidates) > 1 or name_counts[inputs[file]] > 1:
            candidates = [target for target in candidates if target.suffix == file.suffix]
        pairs += [(file, candidates[0])] if len(candidates) == 1 else []
    return pairs


def _without_exposure(names: Sequence[str]) -> list[str]:
    """Strip a trailing exposure time from each name, so that `7_0.1s` matches `7_10s`."""
    return [_EXPOSURE.sub("", name) for name in names]


def _without_shared_ends(names: Sequence[str]) -> list[str]:
    """Strip the words and numbers that all names begin or end with, as in `7_iso3200`."""
    word_lists = [_WORDS.findall(name) for name in names]
    for end in (0, -1) if len(word_lists) > 1 else ():
        while all(words[1:] and words[end] == word_lists[0][end] for words in word_lists):
            word_lists = [words[1:] if end == 0 else words[:-1] for words in word_lists]
    return [" ".join(words) for words in word_lists]


def _without_shared_words(names: Sequence[str]) -> list[str]:
    """Strip the words that occur anywhere in all of the names, as in `7_noisy_srgb_2`."""
    word_lists = [_WORDS.findall(name) for name in names]
    shared = {word for word in word_lists[0] if word.isalpha()}.intersection(*word_lists)
    return [" ".join(word for word in words if word not in shared) for words in word_lists]


def show_same_scene(pairs: Sequence[Pair]) -> bool | None:
    """Return whether each input shows the same scene as its target, judging by thumbnails.

    A sample of the pairs is compared with mismatched pairs. Return None if the pictures are
    inconclusive or cannot be read.
    """
    distinct, thumbnails = list({target: (source, target) for source, target in pairs}.values()), []
    for pair in distinct[:: max(1, len(distinct) // _SAMPLED_PAIRS)][:_SAMPLED_PAIRS]:
        with suppress(InputError):  # An unreadable file is reported later, when the data is read.
            thumbnails.append(torch.stack([_thumbnail(file) for file in pair]))
    if not thumbnails:
        return None
    inputs, targets = torch.stack(thumbnails, 1)
    likeness, others = inputs @ targets.T, ~torch.eye(len(thumbnails), dtype=torch.bool)
    matched = likeness.diagonal()
    if len(thumbnails) < 4:
        return True if matched.min() > _CLOSE else False if matched.max() < _RELATED else None
    nearer = (matched[:, None] > likeness)[others].float().mean()
    if nearer >= _MOSTLY and matched.median() > _RELATED:
        return True
    varied = targets.any() and (targets @ targets.T)[others].median() < _SAME
    return False if matched.median() < _RELATED or (varied and nearer < _BY_CHANCE) else None


def _thumbnail(file: Path) -> Tensor:
    """Return a flattened grey thumbnail of the first plane of `file`.

    It has zero mean and unit norm, so that it does not depend on the exposure.
    """
    with open_stacks(ImageFile(str(file)), None)[0].reader() as read:
        grey = to_unit(read(0)).nan_to_num(0, 0, 0).mean(0, keepdim=True)
    small = F.adaptive_avg_pool2d(grey, _THUMBNAIL_SIDE).flatten()
    return F.normalize(small - small.mean(), dim=0)
