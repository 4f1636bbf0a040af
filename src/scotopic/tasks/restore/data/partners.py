"""Which file is which one's target: by their names, and as their pictures confirm."""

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
from scotopic.data.names import tidy
from scotopic.data.pixels.arrays import to_unit
from scotopic.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

Pair = tuple[Path, Path]
Keys = Callable[[Sequence[str]], Sequence[str]]  # From one side's names to what partners share.

_WORDS = re.compile(r"[^\W\d_]+|\d+|/")
_EXPOSURE = re.compile(r"[-_][\d.]+m?s$")
_SAMPLE, _SIDE = 16, 24
# Correlations of thumbnails: of partners, of partners with few others to compare, and of one scene.
_RELATED, _CLOSE, _SAME = 0.3, 0.7, 0.9
_MOSTLY, _BY_CHANCE = 0.85, 0.7  # How often a partner is nearer than another target.


def partners(inputs: dict[Path, str], targets: dict[Path, str]) -> list[Pair]:
    """From each file's name within its side, by the rule that pairs the most."""
    rules = (list, _without_exposure, _without_shared_ends, _without_shared_words)
    return max((_matched(inputs, targets, rule) for rule in rules), key=len)


def names_under(folder: Path, files: Sequence[Path]) -> dict[Path, str]:
    return {file: tidy(file.relative_to(folder).with_suffix("").as_posix()) for file in files}


def _matched(inputs: dict[Path, str], targets: dict[Path, str], keys: Keys) -> list[Pair]:
    """Where several targets share a key, the file types must agree too."""
    by_key = defaultdict(list)
    for file, key in zip(targets, keys([*targets.values()]), strict=True):
        by_key[key].append(file)
    own, pairs = keys([*inputs.values()]), []
    namesakes = Counter(inputs.values())
    for file, key in zip(inputs, own, strict=True):
        found = by_key.get(key, [])
        if len(found) > 1 or namesakes[inputs[file]] > 1:
            found = [one for one in found if one.suffix == file.suffix]
        pairs += [(file, found[0])] if len(found) == 1 else []
    return pairs


def _without_exposure(names: Sequence[str]) -> list[str]:
    """`7_0.1s` and `7_0.04s` are both of `7_10s`."""
    return [_EXPOSURE.sub("", name) for name in names]


def _without_shared_ends(names: Sequence[str]) -> list[str]:
    """Less the words and numbers that all begin or end with, as in `7_iso3200`."""
    split = [_WORDS.findall(name) for name in names]
    for end in (0, -1) if len(split) > 1 else ():
        while all(one[1:] and one[end] == split[0][end] for one in split):
            split = [one[1:] if end == 0 else one[:-1] for one in split]
    return [" ".join(one) for one in split]


def _without_shared_words(names: Sequence[str]) -> list[str]:
    """Less the words that all have anywhere, as in `7_noisy_srgb_2`."""
    split = [_WORDS.findall(name) for name in names]
    shared = {word for word in split[0] if word.isalpha()}.intersection(*split)
    return [" ".join(word for word in one if word not in shared) for one in split]


def show_one_scene(pairs: Sequence[Pair]) -> bool | None:
    """Whether partners look more alike than other files do. None if the pictures do not tell."""
    distinct, found = list({target: (one, target) for one, target in pairs}.values()), []
    for pair in distinct[:: max(1, len(distinct) // _SAMPLE)][:_SAMPLE]:
        with suppress(InputError):  # Reading the data will name the file.
            found.append(torch.stack([_thumbnail(file) for file in pair]))
    if not found:
        return None
    inputs, targets = torch.stack(found, 1)
    likeness, others = inputs @ targets.T, ~torch.eye(len(found), dtype=torch.bool)
    own = likeness.diagonal()
    if len(found) < 4:
        return True if own.min() > _CLOSE else False if own.max() < _RELATED else None
    nearer = (own[:, None] > likeness)[others].float().mean()
    if nearer >= _MOSTLY and own.median() > _RELATED:
        return True
    varied = targets.any() and (targets @ targets.T)[others].median() < _SAME
    return False if own.median() < _RELATED or (varied and nearer < _BY_CHANCE) else None


def _thumbnail(file: Path) -> Tensor:
    """Grey, less its mean and of length 1, so that no exposure changes it."""
    with open_stacks(ImageFile(str(file)), None)[0].reader() as read:
        grey = to_unit(read(0)).nan_to_num(0, 0, 0).mean(0, keepdim=True)
    small = F.adaptive_avg_pool2d(grey, _SIDE).flatten()
    return F.normalize(small - small.mean(), dim=0)
