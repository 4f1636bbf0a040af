"""Identify the path, label and split columns of a table, and parse their cells."""

import re
from collections.abc import Sequence, Set

from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.names import (
    SPLIT_NAMES,
    SPLITS,
    column_key,
    custom_split_names,
    find_similar_names,
    normalize_unicode,
)
from scotopic.errors import InputError, OptionMismatchError, abbreviated_list
from scotopic.options.checks import flag
from scotopic.options.data import NONE, DataOptions

# The common column names for each option, in tiers. A later tier is tried only if no name of an
# earlier one is present.
_COMMON = {
    "path_column": (
        "path filepath filename file imagepath imgpath imagefile imagefilename imgfilename "
        "imagename imgname fname relativepath paths filepaths filenames files",
        "image img images photo picture",
        "imageid imgid id name",
    ),
    "label_column": (
        "label labels class classes classname labelname category target",
        "classid labelid categoryid y",
    ),
    "split_column": ("split", "subset partition set dataset datasplit usage phase"),
}


def header_score(cells: Sequence[str], options: DataOptions) -> int:
    """Score a row as a header: one point each if its `cells` name a path and a label column."""
    keys = set(map(column_key, cells))
    score = 0
    for option in ("path_column", "label_column"):
        requested = getattr(options, option)
        score += bool(
            keys & ({column_key(requested)} if requested else {*" ".join(_COMMON[option]).split()})
        )
    return score


def is_reserved(name: str, *options: str) -> bool:
    """Return whether `name` is one of the usual names of a path, label or split column.

    Only unambiguous names count, so `filename` does and `id` does not. `options`, such as
    "label_column", restrict the check to some of the three kinds.
    """
    return any(column_key(name) in _COMMON[option][0].split() for option in options or _COMMON)


def find(table: Table, option: str, options: DataOptions) -> int | None:
    """Return the index of the table's path, label or split column, or None if it has none.

    `option` is "path_column", "label_column" or "split_column". The user's choice in `options`
    comes first, and then common column names. Several candidates with different contents are an
    error.
    """
    requested = getattr(options, option)
    if (
        table.export_format
        and option != "split_column"
        and (requested is None or option == "path_column")
    ):
        return ("path_column", "label_column").index(option)
    if requested is not None:
        return None if requested == NONE else table.named(requested, flag(option))
    for rank, tier in enumerate(_COMMON[option]):
        matches = table.matching(tier.split())
        if option == "split_column" and rank:  # These words have other meanings too.
            names = {*SPLIT_NAMES, *custom_split_names(options)}
            matches = [
                index
                for index in matches
                if any(cell.lower() in names for cell in table.column(index))
            ]
        if len({tuple(table.column(index)) for index in matches}) > 1:
            raise InputError(
                f"{table.path} has the columns "
                f"{abbreviated_list(table.names[index] for index in matches)}, and any could be "
                f"the {option.removesuffix('_column')}. Choose with {flag(option)}."
            )
        if matches:
            return matches[0]
    return None


def missing(table: Table, option: str) -> InputError:
    """Return the error for a table that lacks the column for `option`, such as "path_column"."""
    paired = {"input", "target"} <= {name.strip().lower() for name in table.names}
    message = (
        f"{table.path} has no {option.removesuffix('_column')} column among its headers: "
        f"{abbreviated_list(map(quoted, filter(None, table.names)), 12) or 'it is empty'}. Name it "
        f"with {flag(option)}, or add a first row such as path,label."
    )
    if paired:
        message += (
            " If it lists pairs of images, add --task restore; or for inspect, --target-column."
        )
    return InputError(message)


def values(table: Table, index: int) -> list[str]:
    """Return the normalised cells of the column at `index`.

    In a column of whole numbers, "1.0" becomes "1", because pandas writes integers as floats once a
    column has had a missing value.
    """
    cells = table.column(index)
    distinct = set(cells)
    are_integers = all(re.fullmatch(r"(-?[0-9]+([.,]0+)?)?", cell) for cell in distinct)
    # If the column also has a plain 5, then 5,000 means five thousand.
    if are_integers and not (
        any(map(str.isdigit, distinct))
        and any(cell.endswith((",000", ".000")) for cell in distinct)
    ):
        plain = {cell: re.sub(r"[.,]0+", "", cell) for cell in distinct}
    else:
        plain = {cell: normalize_unicode(cell) for cell in distinct}
    return [plain[cell] for cell in cells]


def _holds_several_labels(cell: str, labels: Set[str]) -> bool:
    """Return whether `cell` holds several labels: a list, a JSON object, or `labels` joined."""
    if re.search(r'[\r\n]|^\[.*,.*\]$|^\{\s*["\'].*\}$', cell):
        return True
    lists = (set(re.split(mark, cell)) for mark in (r"\s*[|,;]\s*", r"\s+"))
    return any(len(parts) > 1 and parts <= labels for parts in lists)


def labels(table: Table, index: int) -> list[str]:
    """Return the validated labels in the column at `index`, with "" for a row without one."""
    cells = values(table, index)
    if not any(cells):
        problem = f"{table.names[index]} is empty. Fill it in, or give the files as --unlabelled."
        raise table.error(range(len(cells)), problem)
    distinct = set(cells)
    if several := {cell for cell in distinct if _holds_several_labels(cell, distinct)}:
        invalid = [row for row, cell in enumerate(cells) if cell in several]
        remedy = (
            "Give each image one label; or if this is the name of one class, join its words with _."
        )
        raise table.error(
            invalid, f"the label {cells[invalid[0]][:40]!r} is several labels in one cell. {remedy}"
        )
    if invalid := [
        row for row, cell in enumerate(cells) if re.search(r"[\0-\x08\v-\x1f\x7f]", cell)
    ]:
        raise table.error(
            invalid, f"the label {quoted(cells[invalid[0]])} has a control character. Remove it."
        )
    if pair := find_similar_names(cells):
        raise table.error(
            list(map(cells.index, pair)),
            f"{quoted(pair[0])} and {quoted(pair[1])} differ only in case or spacing. Spell them "
            "identically if they are one class, or give them clearly different names.",
        )
    return cells


def splits(table: Table, index: int, options: DataOptions) -> list[str]:
    """Return each row's split (train, val or test) from the column at `index`.

    The cells may be the usual split names, those in `--split-names`, or the numbers 0, 1 and 2. Any
    other value is an error.
    """
    cells = [cell.lower() for cell in values(table, index)]
    names = custom_split_names(options) or SPLIT_NAMES
    # Waterbirds and CelebA number their splits 0, 1 and 2. With only two of these numbers, the
    # meaning would be unclear.
    if not options.split_names and set(cells) == {"0", "1", "2"}:
        names = dict(zip("012", SPLITS, strict=True))
    if invalid := [row for row, cell in enumerate(cells) if cell not in names]:
        unknown = abbreviated_list(map(quoted, dict.fromkeys(cells[row] for row in invalid)))
        error = table.error(
            invalid,
            f"{table.names[index]} is {unknown}, which names no split. Write train, val or test, "
            "give your three names as --split-names, or pass --split-column none.",
        )
        raise (
            OptionMismatchError(str(error), "--split-names")
            if len(invalid) == len(cells)
            else error
        )
    return [names[cell] for cell in cells]
