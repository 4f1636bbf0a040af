"""What one split shares with another, which makes the scores too high."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from scotopic.data.groups import find_column
from scotopic.data.reading import Reading
from scotopic.data.split import Rows
from scotopic.errors import some


def note_leaks(splits: Mapping[str, Rows], reading: Reading) -> None:
    """Images with the very same pixels, and units of `--split-by`, that are in two splits."""
    for (first, earlier), (second, later) in combinations(splits.items(), 2):
        copies = np.isin(later.facts["digest"], earlier.facts["digest"])
        if copies.any():
            names = later.names(copies)
            originals = earlier.names(np.isin(earlier.facts["digest"], later.facts["digest"]))
            message = (
                f"The {first} split has duplicates of {len(names):,} of the {second} images: "
                f"{some(names, 3)} (the same as {some(originals, 3)})."
            )
            remedy = f"They make the {second} scores too high: keep one copy of each."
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
