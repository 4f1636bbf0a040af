"""Which of a table's columns are the path, the label and the split, and what their cells mean."""

import re
from collections.abc import Sequence, Set

from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.names import SPLIT_NAMES, SPLITS, column_key, look_alike, own_split_names, tidy
from scotopic.errors import InputError, MisfitError, some
from scotopic.options.checks import flag
from scotopic.options.data import NONE, DataOptions

# For each option, the common names in tiers: a later tier counts only if no earlier one is there.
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
    """How many of the path and the label `cells` name."""
    keys = set(map(column_key, cells))
    score = 0
    for option in ("path_column", "label_column"):
        given = getattr(options, option)
        score += bool(
            keys & ({column_key(given)} if given else {*" ".join(_COMMON[option]).split()})
        )
    return score


def is_reserved(name: str, *options: str) -> bool:
    """Whether a column of this name would compete with those of `options`, by default all three."""
    return any(column_key(name) in _COMMON[option][0].split() for option in options or _COMMON)


def find(table: Table, option: str, options: DataOptions) -> int | None:
    given = getattr(options, option)
    if table.form and option != "split_column" and (given is None or option == "path_column"):
        return ("path_column", "label_column").index(option)
    if given is not None:
        return None if given == NONE else table.named(given, flag(option))
    for rank, tier in enumerate(_COMMON[option]):
        found = table.matching(tier.split())
        if option == "split_column" and rank:  # These words have other meanings too.
            names = {*SPLIT_NAMES, *own_split_names(options)}
            found = [n for n in found if any(cell.lower() in names for cell in table.column(n))]
        if len({tuple(table.column(index)) for index in found}) > 1:
            raise InputError(
                f"{table.path} has the columns {some(table.names[index] for index in found)}, and "
                f"any could be the {option.removesuffix('_column')}. Choose with {flag(option)}."
            )
        if found:
            return found[0]
    return None


def missing(table: Table, option: str) -> InputError:
    paired = {"input", "target"} <= {name.strip().lower() for name in table.names}
    return InputError(
        f"{table.path} has no {option.removesuffix('_column')} column among its headers: "
        f"{some(map(quoted, filter(None, table.names)), 12) or 'it is empty'}. Name it with "
        f"{flag(option)}, or add a first row such as path,label."
        + " If it lists pairs of images, add --task restore; or for inspect, --target-column."
        * paired
    )


def values(table: Table, index: int) -> list[str]:
    """A column's cells. pandas writes whole numbers as 1.0 once a column has had a gap."""
    cells = table.column(index)
    distinct = set(cells)
    whole = all(re.fullmatch(r"(-?[0-9]+([.,]0+)?)?", cell) for cell in distinct)
    # Beside a bare 5, the zeros of 5,000 are thousands.
    if whole and not (
        any(map(str.isdigit, distinct))
        and any(cell.endswith((",000", ".000")) for cell in distinct)
    ):
        plain = {cell: re.sub(r"[.,]0+", "", cell) for cell in distinct}
    else:
        plain = {cell: tidy(cell) for cell in distinct}
    return [plain[cell] for cell in cells]


def _is_several(cell: str, labels: Set[str]) -> bool:
    """A list, a JSON object, or other labels side by side."""
    if re.search(r'[\r\n]|^\[.*,.*\]$|^\{\s*["\'].*\}$', cell):
        return True
    lists = (set(re.split(mark, cell)) for mark in (r"\s*[|,;]\s*", r"\s+"))
    return any(len(parts) > 1 and parts <= labels for parts in lists)


def labels(table: Table, index: int) -> list[str]:
    """Empty for a row without one."""
    cells = values(table, index)
    if not any(cells):
        problem = f"{table.names[index]} is empty. Fill it in, or give the files as --unlabelled."
        raise table.error(range(len(cells)), problem)
    distinct = set(cells)
    if several := {cell for cell in distinct if _is_several(cell, distinct)}:
        odd = [row for row, cell in enumerate(cells) if cell in several]
        remedy = "Give each image one; or if this is one class, join its words with _."
        raise table.error(odd, f"the label {cells[odd[0]][:40]!r} is several. {remedy}")
    if odd := [row for row, cell in enumerate(cells) if re.search(r"[\0-\x08\v-\x1f\x7f]", cell)]:
        raise table.error(
            odd, f"the label {quoted(cells[odd[0]])} has a control character. Remove it."
        )
    if pair := look_alike(cells):
        raise table.error(
            list(map(cells.index, pair)),
            f"{quoted(pair[0])} and {quoted(pair[1])} differ only in case or spacing. "
            "Spell them alike, or further apart if they are not the same.",
        )
    return cells


def splits(table: Table, index: int, options: DataOptions) -> list[str]:
    cells = [cell.lower() for cell in values(table, index)]
    names = own_split_names(options) or SPLIT_NAMES
    # Waterbirds and CelebA count so. Two of the numbers alone could mean anything.
    if not options.split_names and set(cells) == {"0", "1", "2"}:
        names = dict(zip("012", SPLITS, strict=True))
    if odd := [row for row, cell in enumerate(cells) if cell not in names]:
        unknown = some(map(quoted, dict.fromkeys(cells[row] for row in odd)))
        error = table.error(
            odd,
            f"{table.names[index]} is {unknown}, which names no split. Write train, val or test, "
            "give your three names as --split-names, or pass --split-column none.",
        )
        raise MisfitError(str(error), "--split-names") if len(odd) == len(cells) else error
    return [names[cell] for cell in cells]
