"""Which pairs show one scene, and so belong in one split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

FEWEST = 3  # Units, for three splits.


def scenes_of(files: NDArray[np.intp], sides: Sequence[NDArray[Any]]) -> NDArray[np.str_] | None:
    """A name [N] for each pair's scene, made of its pixels alone; None if each has its own.

    `files` [N] number the pairs' files, and `sides` are the facts [N] of inputs and targets. A
    scene is a stack, with all that shares a frame with it; or if too few would remain, the stack.
    """
    units = _joined(files, sides)
    if len(np.unique(units)) < FEWEST:
        units = files
    if len(np.unique(units)) == len(units):
        return None
    sums = np.zeros(units.max() + 1, np.uint64)
    np.add.at(sums, units, sides[0]["digest"])
    return sums[units].astype(str)


def _joined(files: NDArray[np.intp], sides: Sequence[NDArray[Any]]) -> NDArray[np.intp]:
    """Blank frames join nothing: many stacks begin with one."""
    facts, owners = np.concatenate(sides), np.tile(files, len(sides))
    shown = facts["low"] < facts["peak"]
    _, firsts, frames = np.unique(facts["digest"][shown], return_index=True, return_inverse=True)
    links = owners[shown], owners[shown][firsts][frames]
    if (links[0] == links[1]).all():
        return files
    from scipy.sparse import coo_array, csgraph  # They take a moment to import.

    graph = coo_array((np.ones(len(frames)), links), shape=(files.max() + 1,) * 2)
    components: NDArray[np.intp] = csgraph.connected_components(graph, directed=False)[1]
    return components[files]
