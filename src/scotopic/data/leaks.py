"""What one split shares with another, which makes the scores too high."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.data.groups import find_column
from scotopic.data.reading import Reading
from scotopic.data.split import Rows
from scotopic.errors import some

R = TypeVar("R", bound=Rows)


def note_leaks(
    splits: Mapping[str, R],
    reading: Reading,
    digests: Callable[[R], NDArray[np.uint64]] = lambda split: split.facts["digest"][:, None],
) -> None:
    """Images with the very same pixels, and units of `--split-by`, that are in two splits.

    `digests` gives [N, k], for examples of k images.
    """
    for (first, earlier), (second, later) in combinations(splits.items(), 2):
        copies = np.any(np.isin(digests(later), digests(earlier)), axis=1)
        if copies.any():
            names = later.names(copies)
            originals = earlier.names(np.any(np.isin(digests(earlier), digests(later)), axis=1))
            message = (
                f"The {first} split has duplicates of {len(names):,} of the {second} images: "
                f"{some(names, 3)} (the same as {some(originals, 3)})."
            )
            remedy = f"They make the {second} scores too high: keep each in one split only."
            reading.note("duplicates", message, remedy, names + originals)
        by = reading.options.split_by
        units = [find_column(split.columns, by) if by else None for split in (earlier, later)]
        if (
            units[0] is not None
            and units[1] is not None
            and (shared := sorted({*units[0].tolist()} & {*units[1].tolist()} - {""}))
        ):
            message = f"The {first} and {second} splits share values of {by}: {some(shared)}."
            remedy = "Move each into one split, or let scotopic cut them: --split-column none."
            reading.note("leak", message, remedy)
