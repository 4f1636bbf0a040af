"""Find repeated frames: those of one scene that differ by their noise and by nothing else."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.noisy.draws import blurred, coloured
from scotopic.tasks.restore.noisy.noise import Noise
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles

REPEAT = " repeat"  # A column that names each frame's set, and is empty for a frame without one.

_SIDE, _MOST_FILES, _CANDIDATES = 512, 4096, 2
_CLOSE = 0.7  # The correlation of thumbnails that is worth a closer look.


def with_repeats(pairs: Pairs) -> Pairs:
    """A line of a stack counts only if all of it stands still."""
    book, names = NoiseProfiles(pairs), np.full(len(pairs), "", "U20")
    lines = defaultdict(list)
    for index in pairs.rows.argsort().tolist():
        lines[pairs.first_in_line(index)].append(index)
    single = [line[0] for line in lines.values() if len(line) == 1]
    sets = [line for line in lines.values() if len(line) > 1 and _stands_still(pairs, line, book)]
    for members in sets + _among_files(pairs, sorted(single)[:_MOST_FILES], book):
        names[members] = str(pairs.facts["digest"][members].min())
    return replace(pairs, columns={**pairs.columns, REPEAT: names}) if any(names) else pairs


def _stands_still(pairs: Pairs, line: list[int], book: NoiseProfiles) -> bool:
    others = {line[round(share * (len(line) - 1))] for share in np.linspace(0, 1, 8)} | {line[1]}
    return all(_repeats(pairs, line[0], other, book) for other in others - {line[0]})


def _among_files(pairs: Pairs, single: list[int], book: NoiseProfiles) -> list[list[int]]:
    """Each file is held against the first frames of the sets that look most like it."""
    sets: list[list[int]] = []
    firsts = torch.empty(len(single), 144)
    for index in single:
        small = F.adaptive_avg_pool2d(_image(pairs, index).mean(0, keepdim=True), 12).flatten()
        firsts[len(sets)] = look = F.normalize(small - small.mean(), dim=0, eps=1e-20)
        likeness, nearest = (firsts[: len(sets)] @ look).topk(min(_CANDIDATES, len(sets)))
        close = (sets[number] for number in nearest[likeness > _CLOSE].tolist())
        if found := next((one for one in close if _repeats(pairs, one[0], index, book)), None):
            found.append(index)
        else:
            sets.append([index])
    return [members for members in sets if len(members) > 1]


def _image(pairs: Pairs, index: int) -> Tensor:
    return pairs.images(torch.tensor([index]), _SIDE)[0][0]


def _repeats(pairs: Pairs, first: int, second: int, book: NoiseProfiles) -> bool:
    shapes = pairs.inputs.shapes[pairs.rows[[first, second]]]
    alike = (shapes[0] == shapes[1]).all()
    return bool(alike) and differ_by_noise(_image(pairs, first), _image(pairs, second), book[first])


def differ_by_noise(first: Tensor, second: Tensor, noise: Noise) -> bool:
    """Whether the difference of two frames [C, H, W] is as strong as `noise` at every scale.

    A copy differs by less. Motion and bleaching add coarse power, be it in one place.
    """
    light = blurred((first + second) / 2, 2)
    deviations = torch.from_numpy(noise.deviations(light.numpy())).clamp(min=noise.std / 2)
    own = (first - second) / 2**0.5 / deviations
    white = torch.randn(own.shape, generator=torch.Generator().manual_seed(0))
    usual = coloured(white, noise)
    power = float(own.square().mean())
    if not 0.3 < power < 2:
        return False
    for sigma in (1.5, 4):
        ours, theirs = (blurred(one, sigma).abs() for one in (own / power**0.5, usual))
        chance = 6 * sigma / own[0].numel() ** 0.5
        spread = ours.square().mean().sqrt() / theirs.square().mean().sqrt()
        if spread > 1.1 + chance + 0.4 * noise.correlated or ours.max() > 2 * theirs.max():
            return False
    return True
