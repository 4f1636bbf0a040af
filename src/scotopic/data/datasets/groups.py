"""Read groups and darkness severities from a dataset's metadata columns."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import RELATED, SOURCE_FILE, Columns, Dataset, labels_of
from scotopic.data.datasets.layouts.corrupted import GRADED
from scotopic.data.datasets.layouts.listing import Listing
from scotopic.data.deferred import torch
from scotopic.data.names import column_key, sorted_names
from scotopic.errors import InputError, OptionMismatchError, abbreviated_list, suggest
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.data import FOLDER, NONE

if TYPE_CHECKING:
    from torch import Tensor

LABEL, GROUP, SEVERITY, CORRUPTION = "label", "group", "severity", "corruption"

# The key of the validated severities. No column of the user's can have an empty name.
_VALIDATED_SEVERITY = ""
# The columns that identify a manifest written by `scotopic corrupt`.
_CORRUPT_MANIFEST_COLUMNS = {"source", CORRUPTION, "ladder", "whitelevel"}
_FEW_GROUPS = 20  # This many groups are accepted however small the dataset is.


@dataclass(frozen=True)
class Grouping:
    """An assignment of each example of a dataset to one named group."""

    names: tuple[str, ...]
    indices: NDArray[np.int64] | Tensor  # Each example's group [N], as an index into `names`.

    @cached_property
    def ids(self) -> Tensor:
        """Return each example's group index as a tensor."""
        return torch.as_tensor(self.indices)

    def counts(self) -> dict[str, int]:
        """Return the number of examples in each group, by group name."""
        return dict(zip(self.names, np.bincount(self.indices).tolist(), strict=True))


def find_column(columns: Columns, name: str) -> NDArray[np.str_] | None:
    """Return the values of the column `name`, or None if there is no such column.

    An exact match is preferred. Otherwise case and punctuation are ignored, except for scotopic's
    internal columns.
    """
    if name in columns and name != _VALIDATED_SEVERITY:
        return columns[name]
    if not name[:1].strip():
        return None
    keys = {column_key(written): written for written in columns if written[:1].strip()}
    return columns[keys[column_key(name)]] if column_key(name) in keys else None


def column_names(data: Listing | Dataset) -> list[str]:
    """Return the names of the metadata columns, without scotopic's internal ones."""
    return [name for name in data.columns if name[:1].strip()]


def has_column(data: Listing | Dataset, name: str) -> bool:
    """Return whether the data has the column `name`. The column `label` always exists."""
    return column_key(name) == LABEL or find_column(data.columns, name) is not None


def check_column(data: Listing | Dataset, name: str, option: str) -> None:
    """Raise an error if the data lacks the column `name`, which the flag `option` refers to."""
    if not has_column(data, name):
        known = list(dict.fromkeys([LABEL, *column_names(data)]))
        advice = (
            suggest(name, known)
            if data.columns
            else "Its only column is label. To add others, use a manifest, or arrays named like "
            "site_train."
        )
        raise OptionMismatchError(f"The data has no column {name!r} for {option}. {advice}", option)


def column(split: Dataset, name: str, option: str) -> NDArray[np.str_]:
    """Return the values of the column `name`, and raise an error if any image lacks one.

    The name `label` gives each image's class, whatever the data calls that column. `option` is the
    flag that asked for the column, for error messages.
    """
    check_column(split, name, option)
    values = find_column(split.columns, name)
    if values is None or column_key(name) == LABEL:
        return np.take(split.classes, labels_of(split))
    if (values == "").any():
        raise InputError(
            f"{option} needs {name} for every image, and it is empty for "
            f"{abbreviated_list(split.names(values == ''))}. Fill in those cells; write unknown "
            "where the value is not known."
        )
    return values


def split_unit_column(split: Dataset, split_by: str | None) -> str | None:
    """Return the name of the column that says which images must stay in the same split.

    This is `split_by` if the user gave it, or else the internal column of related images or of
    source files. The result is None if there is no such column.
    """
    return split_by or next(
        (name for name in (RELATED, SOURCE_FILE) if name in split.columns), None
    )


def split_unit_ids(split: Dataset, name: str | None) -> Tensor | None:
    """Number the sets of images that must stay in one split, and return each image's number [N].

    Images with equal values in the column `name` share a number, and an image with a blank value
    gets one of its own. The result is None if `name` is None or there is no such column.
    """
    values = None if name is None else find_column(split.columns, name)
    return None if values is None else torch.from_numpy(encode_split_units(values))


def encode_split_units(values: NDArray[np.str_]) -> NDArray[np.int64]:
    """Encode text values as integer ids. Each blank value gets a negative id of its own."""
    _, ids = np.unique(values, return_inverse=True)
    return np.where(values == "", -1 - np.arange(len(ids)), ids).astype(np.int64)


def severity_is_darkness(columns: Iterable[str]) -> bool:
    """Return whether a column named severity means darkness in data with these `columns`.

    That holds only for manifests written by `scotopic corrupt` and for the CIFAR-C and ImageNet-C
    layouts. In other data, severity may be something else, such as the grade of a disease.
    """
    names = set(columns)
    return GRADED in names or {*map(column_key, names)} >= _CORRUPT_MANIFEST_COLUMNS


def with_severity(listing: Listing, context: LoadContext) -> Listing:
    """Validate the column that says how dark each image already is, if `listing` has one.

    Return the listing with these severities copied to an internal column. The listing is returned
    unchanged if it has no such column or if all severities are 0.
    """
    name = context.options.severity_column
    if name is None and not severity_is_darkness(listing.columns):
        return listing
    if name not in (None, NONE):
        check_column(listing, str(name), "--severity-column")
    values = None if name == NONE else find_column(listing.columns, name or SEVERITY)
    if values is None:
        return listing
    invalid = np.flatnonzero(~np.isin(values, list(map(str, range(SEVERITIES)))))
    if len(invalid):
        raise InputError(
            f"The {name or SEVERITY} of "
            f"{abbreviated_list(map(listing.images.name, invalid.tolist()))} is "
            f"{str(values[invalid[0]])!r}, not a whole number from 0 (well lit) to 5. Correct it; "
            "or if the column is not about darkness, give --severity-column none."
        )
    if (values == "0").all():
        return listing
    context.choices.append(
        f"The column {name or SEVERITY} says how dark each image is already; "
        "--severity-column none ignores it."
    )
    return replace(listing, columns={**listing.columns, _VALIDATED_SEVERITY: values})


def has_severities(data: Listing | Dataset) -> bool:
    """Return whether the data has a validated column of darkness severities."""
    return _VALIDATED_SEVERITY in data.columns


def severities(split: Dataset) -> Tensor:
    """Return how dark each image already is, from 0 (well lit) to 5, as a tensor [N]."""
    return torch.from_numpy(severity_array(split))


def severity_array(split: Dataset) -> NDArray[np.int64]:
    """Return how dark each image already is, from 0 (well lit) to 5, as an array [N].

    All severities are 0 if the data has no severity column.
    """
    if not has_severities(split):
        return np.zeros(len(split), np.int64)
    return split.columns[_VALIDATED_SEVERITY].astype(np.int64)


def group_columns(
    requested: Sequence[str] | None, listing: Listing | Dataset, context: LoadContext
) -> tuple[str, ...]:
    """Return the names of the columns that define groups, after checking that they exist.

    `requested` is the value of `--group`. If it is None, a column called `group` is used if there
    is one. The value `none` gives no columns.
    """
    if requested is None and has_column(listing, GROUP):
        context.choices.append("The column group gives the groups; --group none ignores it.")
        return (GROUP,)
    names = () if requested is None or tuple(requested) == (NONE,) else tuple(requested)
    for name in names:
        check_column(listing, name, "--group")
    darkness = context.options.severity_column or SEVERITY
    if SEVERITY in names and has_severities(listing) and column_key(darkness) != SEVERITY:
        raise InputError(
            f"--group severity is ambiguous: it could mean the column named severity, or the "
            f"darkness levels in the column {darkness}. Rename the "
            f"column called severity, or give --group {darkness}."
        )
    return names


def scoring_columns(split: Dataset, group: Sequence[str]) -> tuple[str, ...]:
    """Return the columns by which to break down the evaluation scores of `split`.

    These are the user's `group` columns if there are any. Otherwise they are the severity (with the
    corruption, if there are several) for images that are already dark, or else the split folder
    that each image came from. The result is empty if none of these applies.
    """
    if group or not severity_array(split).any():
        return tuple(group) or ((FOLDER,) if FOLDER in split.columns else ())
    kinds = find_column(split.columns, CORRUPTION)
    several = kinds is not None and len(set(kinds[severity_array(split) > 0])) > 1
    return (CORRUPTION, SEVERITY) if several else (SEVERITY,)


def grouping(split: Dataset, by: Sequence[str]) -> Grouping:
    """Group the examples by each combination of values that occurs in the columns `by`.

    The groups are sorted by those values.
    """
    cells = [
        severity_array(split).astype(str)
        if name == SEVERITY and has_severities(split)
        else column(split, name, "--group")
        for name in by
    ]
    orders = [sorted_names(np.unique(values).tolist()) for values in cells]
    ranks_by_column = [
        {value: position for position, value in enumerate(order)} for order in orders
    ]
    codes = [
        [ranks[value] for value in values.tolist()]
        for ranks, values in zip(ranks_by_column, cells, strict=True)
    ]
    combinations, ids = np.unique(np.transpose(codes), axis=0, return_inverse=True)
    names = [
        _group_name(by, [order[rank] for order, rank in zip(orders, combination, strict=True)])
        for combination in combinations
    ]
    return Grouping(tuple(names), ids.ravel().astype(np.int64))


def class_and_group_ids(split: Dataset, by: Sequence[str]) -> list[NDArray[np.int64]]:
    """Return a list of each image's class index [N] and, if possible, its group index [N].

    The groups are the combinations of values in the columns `by`. They are included only if `by` is
    not empty and the split has all of those columns.
    """
    grouped = by and all(has_column(split, name) for name in by)
    return [labels_of(split), *([np.asarray(grouping(split, by).indices)] if grouped else [])]


def _group_name(by: Sequence[str], values: Sequence[str]) -> str:
    """Build a group's display name from its `values` in the columns `by`."""
    if len(by) == 1 or tuple(by) == (CORRUPTION, SEVERITY):
        return "/".join(values)
    return ", ".join(f"{name}={value}" for name, value in zip(by, values, strict=True))


def check_not_too_many(groups: Grouping, by: Sequence[str]) -> None:
    """Raise an error if there are so many groups that they average fewer than two images.

    Up to 20 groups are always accepted. `by` names the grouping columns, for the message.
    """
    if len(groups.names) > max(_FEW_GROUPS, len(groups.indices) / 2):
        raise InputError(
            f"Grouping by {abbreviated_list(by)} puts {len(groups.indices):,} images in "
            f"{len(groups.names):,} groups, which is too many. Give --group a column with only a "
            "few distinct values, or give --group none. To keep related images in the same split, "
            "use --split-by."
        )


def column_fingerprints(
    splits: Mapping[str, Dataset], group: Sequence[str], split_by: str | None
) -> dict[str, str]:
    """Hash the columns that affect a run: the severities, the groups and `split_by`.

    Return the hash under the key "columns", or an empty dict if no such column is used. Other
    columns may be edited before a run is resumed. `group` names the grouping columns, and
    `split_by` is the column whose equal values stay in one split.
    """
    used = [
        ([severities(split).tolist()] if has_severities(split) else [])
        + [
            column(split, name, "--group" if name in group else "--split-by").tolist()
            for name in (*group, split_by)
            if name and (name in group or split is splits["train"])
        ]
        for split in splits.values()
    ]
    if not any(used):
        return {}
    return {"columns": hashlib.sha256(json.dumps(used).encode()).hexdigest()[:32]}
