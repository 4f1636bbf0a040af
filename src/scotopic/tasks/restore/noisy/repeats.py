"""Group the frames that the user has declared to be repeated exposures of one scene."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath
from statistics import median

import numpy as np
import torch

from scotopic.data.context import LoadContext
from scotopic.data.datasets import groups
from scotopic.data.datasets.dataset import SCENE
from scotopic.errors import InputError
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles

# The column that names each frame's set of repeats. It is empty for a frame without one.
REPEAT = " repeat"

_CHECKED_SETS, _CHECKED_SIDE = 16, 512
# Warn if two repeats differ by more than this times the power that their noise explains.
_MOST_DIFFERENCE = 2


def with_repeats(pairs: Pairs, context: LoadContext) -> Pairs:
    """Return `pairs` with a column `REPEAT` that groups the repeated exposures of each scene.

    A group is the frames of a stack along time, or along its other axis if it has no time. Files of
    one plane form a group if they share their size and their folder, or their `--split-by` value.
    Such a group also becomes one scene, so that it stays in one split. Raise an `InputError` if
    there are no repeats.
    """
    sets = _sets_of_repeats(pairs, context.options.split_by)
    if not sets:
        raise InputError(
            "--repeats needs several frames of a scene: a stack, or files of one size in one "
            "folder. These images have neither, so remove --repeats."
        )
    names = np.full(len(pairs), "", "U20")
    for members in sets:
        names[members] = str(pairs.facts["digest"][members].min())
    scenes = "1 scene" if len(sets) == 1 else f"{len(sets):,} scenes"
    context.choices.append(
        f"{sum(map(len, sets)):,} frames are repeated exposures of {scenes}, so they serve as "
        "each other's targets."
    )
    _warn_of_differences(pairs, sets, context)
    existing_scenes = pairs.columns.get(SCENE, pairs.facts["digest"].astype(str))
    is_single = np.bincount(pairs.inputs.owners)[pairs.inputs.owners[pairs.rows]] == 1
    scene = np.where(is_single & (names != ""), names, existing_scenes)
    return pairs.with_columns({REPEAT: names, SCENE: scene})


def _sets_of_repeats(pairs: Pairs, by: str | None) -> list[list[int]]:
    """Group the frames that repeat one scene, and return the indices of each group of two or more.

    Single-plane files are grouped by their size and by the column `by`, or by their folder if it is
    None. Blank frames are left out.
    """
    over_time, lengths = replace(pairs, axis="TQ"), np.bincount(pairs.inputs.owners)
    units = groups.find_column(pairs.columns, by) if by else None
    shapes, facts = pairs.shapes.tolist(), pairs.facts
    sets: dict[object, list[int]] = defaultdict(list)
    for index in pairs.rows.argsort().tolist():
        if facts["low"][index] == facts["peak"][index]:
            continue
        if lengths[pairs.inputs.owners[pairs.rows[index]]] > 1:
            sets[over_time.first_in_line(index)].append(index)
        else:
            unit = PurePath(pairs.name(index)).parent if units is None else units[index]
            sets[unit, *shapes[index]].append(index)
    return [members for members in sets.values() if len(members) > 1]


def _warn_of_differences(pairs: Pairs, sets: list[list[int]], context: LoadContext) -> None:
    """Add a warning to `context` if supposed repeats differ by far more than their noise.

    `sets` holds the image indices of each group of repeats, whose first and last frames are
    compared.
    """
    profiles, ratios = NoiseProfiles(pairs), []
    for first, *_, last in sets[:: -(-len(sets) // _CHECKED_SETS)]:
        frames = pairs.images(torch.tensor([first, last]), _CHECKED_SIDE)[0]
        noise = max(profiles[first].std ** 2 + profiles[last].std ** 2, 1e-30)
        ratios.append(float(frames.diff(dim=0).square().mean()) / noise)
    if median(ratios) > _MOST_DIFFERENCE:
        context.note(
            "repeats",
            "The frames of a scene differ by much more than their noise, and with --repeats the "
            "model learns to erase those differences.",
            "Put each scene in a folder of its own, or drop --repeats.",
        )
