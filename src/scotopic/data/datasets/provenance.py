"""Read the settings that `scotopic corrupt` records in the manifest of its corrupted copies."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.groups import CORRUPTION, find_column
from scotopic.data.datasets.layouts.listing import Listing
from scotopic.errors import InputError

SOURCE, COPIES_FORMAT = "source", "scotopic_format"
# The format version of the manifest that `corrupt` writes. Run folders are versioned separately.
COPIES_VERSION = 1


def is_corrupted_copy(listing: Listing) -> bool:
    """Return whether `listing` has the columns of a manifest written by `scotopic corrupt`."""
    marks = (SOURCE, CORRUPTION, "ladder", "white_level")
    return all(find_column(listing.columns, name) is not None for name in marks)


def constant_value(listing: Listing, name: str) -> str | None:
    """Return the value that all rows share in the column `name`.

    The result is None if the column is missing or blank, or if its values differ.
    """
    cells = find_column(listing.columns, name)
    values = [] if cells is None else np.unique(cells).tolist()
    return values[0] if len(values) == 1 and values[0] else None


def numbers_in(cell: str, name: str) -> list[float]:
    """Parse a `cell` of the column `name` as non-negative numbers separated by spaces."""
    try:
        numbers = [float(word) for word in cell.split()]
    except ValueError:
        numbers = []
    if not numbers or not all(0 <= number < np.inf for number in numbers):
        raise InputError(f"The column {name} holds {cell!r}. Correct it to numbers, or remove it.")
    return numbers


def adopt_provenance(listings: Iterable[Listing], context: LoadContext) -> None:
    """Update `context.options` from the manifest, if `scotopic corrupt` wrote the data.

    Unless the user chose otherwise, the recorded white level is used, and all copies of one image
    stay in the same split. A manifest in an unknown format is an error.
    """
    first = next(iter(listings))
    if (number := constant_value(first, COPIES_FORMAT)) and numbers_in(number, COPIES_FORMAT) != [
        COPIES_VERSION
    ]:
        raise InputError(
            f"The manifest is in format {number}, and this scotopic reads format {COPIES_VERSION}. "
            "Upgrade scotopic."
        )
    if not is_corrupted_copy(first):
        return
    if context.options.white_level is None and (level := constant_value(first, "white_level")):
        white = numbers_in(level, "white_level")[0] or None
        context.options = replace(context.options, white_level=white)
    sources = find_column(first.columns, SOURCE)
    assert sources is not None
    if context.options.split_by is None and len(np.unique(sources)) < len(sources):
        context.choices.append("Copies of one image stay in one split: --split-by source.")
        context.options = replace(context.options, split_by=SOURCE)


def resolve_copies_white_level(
    trained: float | None, listing: Listing, context: LoadContext
) -> None:
    """Choose the white level at which to evaluate images that `scotopic corrupt` wrote.

    `corrupt` infers the white level from the images that it is given, so it can mistake dim images
    for those of a sensor with fewer bits. If the model's level is higher, it therefore replaces the
    white level in `context.options`. The decision is noted in `context`.

    `trained` is the model's white level, or None if its training files declared their own.
    `listing` lists the corrupted images.
    """
    level = context.options.white_level
    if level is None or level in (trained, 1, 65535) or constant_value(listing, "depth") == "8":
        return
    if trained and level < trained:
        context.options = replace(context.options, white_level=trained)
        context.choices.append(
            f"These copies were corrupted with white at {level:,g}, and are scored at the model's "
            f"{trained:,g}. To get the same severities as in training, run scotopic corrupt with "
            f"--white-level {trained:g}."
        )
    else:
        context.choices.append(
            f"White is taken as {level:,g}, which corrupt found in these images. If they are dim "
            "images from a camera with a higher bit depth, give that camera's maximum value as "
            "--white-level."
        )
