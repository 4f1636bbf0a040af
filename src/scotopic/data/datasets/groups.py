"""The user's own groups and severities, from the data's columns."""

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
from scotopic.data.datasets.dataset import RELATED, UNCROPPED, Columns, Dataset, labels_of
from scotopic.data.datasets.layouts.corrupted import GRADED
from scotopic.data.datasets.layouts.listing import Listing
from scotopic.data.deferred import torch
from scotopic.data.names import column_key, in_order
from scotopic.errors import InputError, MisfitError, some, suggest
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.data import FOLDER, NONE

if TYPE_CHECKING:
    from torch import Tensor

LABEL, GROUP, SEVERITY, CORRUPTION = "label", "group", "severity", "corruption"

_OWN_SEVERITY = ""  # The checked severities, under a name that no column of the user's can have.
_OF_OUR_MANIFESTS = {"source", CORRUPTION, "ladder", "whitelevel"}  # As `corrupt` writes them.
_FEW_GROUPS = 20


@dataclass(frozen=True)
class Grouping:
    names: tuple[str, ...]
    places: NDArray[np.int64] | Tensor  # [N], which index `names`.

    @cached_property
    def ids(self) -> Tensor:
        """The `places`, as a tensor."""
        return torch.as_tensor(self.places)

    def counts(self) -> dict[str, int]:
        return dict(zip(self.names, np.bincount(self.places).tolist(), strict=True))


def find_column(columns: Columns, name: str) -> NDArray[np.str_] | None:
    if name in columns and name != _OWN_SEVERITY:
        return columns[name]
    if not name[:1].strip():
        return None
    keys = {column_key(written): written for written in columns if written[:1].strip()}
    return columns[keys[column_key(name)]] if column_key(name) in keys else None


def column_names(data: Listing | Dataset) -> list[str]:
    """Without those that scotopic keeps for itself."""
    return [name for name in data.columns if name[:1].strip()]


def has_column(data: Listing | Dataset, name: str) -> bool:
    return column_key(name) == LABEL or find_column(data.columns, name) is not None


def check_column(data: Listing | Dataset, name: str, option: str) -> None:
    if not has_column(data, name):
        known = list(dict.fromkeys([LABEL, *column_names(data)]))
        advice = (
            suggest(name, known)
            if data.columns
            else "It has only label: others need a manifest, or arrays such as site_train."
        )
        raise MisfitError(f"The data has no column {name!r} for {option}. {advice}", option)


def column(split: Dataset, name: str, option: str) -> NDArray[np.str_]:
    """A value for every image. `label` is the class, whatever its column was called."""
    check_column(split, name, option)
    values = find_column(split.columns, name)
    if values is None or column_key(name) == LABEL:
        return np.take(split.classes, labels_of(split))
    if (values == "").any():
        raise InputError(
            f"{option} needs {name} for every image, and it is empty for "
            f"{some(split.names(values == ''))}. Fill it in, if need be with unknown."
        )
    return values


def unit_of(split: Dataset, split_by: str | None) -> str | None:
    """The column that marks related images: the user's, or else ours if any were found."""
    return split_by or next((one for one in (RELATED, UNCROPPED) if one in split.columns), None)


def units_of(split: Dataset, name: str | None) -> Tensor | None:
    """A number [N] that the images with one value of the column share. A blank stands alone."""
    values = None if name is None else find_column(split.columns, name)
    return None if values is None else torch.from_numpy(unit_numbers(values))


def unit_numbers(values: NDArray[np.str_]) -> NDArray[np.int64]:
    _, ids = np.unique(values, return_inverse=True)
    return np.where(values == "", -1 - np.arange(len(ids)), ids).astype(np.int64)


def severity_is_darkness(columns: Iterable[str]) -> bool:
    """Only in our own manifests and layouts. Elsewhere it may be the grade of a disease."""
    names = set(columns)
    return GRADED in names or {*map(column_key, names)} >= _OF_OUR_MANIFESTS


def with_severity(listing: Listing, context: LoadContext) -> Listing:
    """`listing` with its column of darkness, if it has one, checked and set aside."""
    name = context.options.severity_column
    if name is None and not severity_is_darkness(listing.columns):
        return listing
    if name not in (None, NONE):
        check_column(listing, str(name), "--severity-column")
    values = None if name == NONE else find_column(listing.columns, name or SEVERITY)
    if values is None:
        return listing
    odd = np.flatnonzero(~np.isin(values, list(map(str, range(SEVERITIES)))))
    if len(odd):
        raise InputError(
            f"The {name or SEVERITY} of {some(map(listing.images.name, odd.tolist()))} is "
            f"{str(values[odd[0]])!r}, not a whole number from 0 (well lit) to 5. Correct it; or "
            "if the column is not about darkness, give --severity-column none."
        )
    if (values == "0").all():
        return listing
    context.choices.append(
        f"The column {name or SEVERITY} says how dark each image is already; "
        "--severity-column none ignores it."
    )
    return replace(listing, columns={**listing.columns, _OWN_SEVERITY: values})


def has_severities(data: Listing | Dataset) -> bool:
    return _OWN_SEVERITY in data.columns


def severities(split: Dataset) -> Tensor:
    return torch.from_numpy(severity_array(split))


def severity_array(split: Dataset) -> NDArray[np.int64]:
    """How dark each image is as given, [N]."""
    if not has_severities(split):
        return np.zeros(len(split), np.int64)
    return split.columns[_OWN_SEVERITY].astype(np.int64)


def group_columns(
    given: Sequence[str] | None, listing: Listing | Dataset, context: LoadContext
) -> tuple[str, ...]:
    """The columns that `--group` names, or else the one called `group`."""
    if given is None and has_column(listing, GROUP):
        context.choices.append("The column group gives the groups; --group none ignores it.")
        return (GROUP,)
    names = () if given is None or tuple(given) == (NONE,) else tuple(given)
    for name in names:
        check_column(listing, name, "--group")
    darkness = context.options.severity_column or SEVERITY
    if SEVERITY in names and has_severities(listing) and column_key(darkness) != SEVERITY:
        raise InputError(
            f"--group severity could mean that column, or the darkness in {darkness}. "
            f"Rename the column, or give --group {darkness}."
        )
    return names


def scoring_columns(split: Dataset, group: Sequence[str]) -> tuple[str, ...]:
    """What divides `split` into real groups: the user's columns, its severities, or its folders."""
    if group or not severity_array(split).any():
        return tuple(group) or (FOLDER,) * (FOLDER in split.columns)
    kinds = find_column(split.columns, CORRUPTION)
    several = kinds is not None and len(set(kinds[severity_array(split) > 0])) > 1
    return (CORRUPTION, SEVERITY) if several else (SEVERITY,)


def grouping(split: Dataset, by: Sequence[str]) -> Grouping:
    """Each combination of the columns `by` that occurs, in the order of their values."""
    cells = [
        severity_array(split).astype(str)
        if name == SEVERITY and has_severities(split)
        else column(split, name, "--group")
        for name in by
    ]
    orders = [in_order(np.unique(values).tolist()) for values in cells]
    places = [{value: place for place, value in enumerate(order)} for order in orders]
    codes = [
        [place[v] for v in values.tolist()] for place, values in zip(places, cells, strict=True)
    ]
    combinations, ids = np.unique(np.transpose(codes), axis=0, return_inverse=True)
    names = [
        _name(by, [order[n] for order, n in zip(orders, one, strict=True)]) for one in combinations
    ]
    return Grouping(tuple(names), ids.ravel().astype(np.int64))


def wholes_of(split: Dataset, by: Sequence[str]) -> list[NDArray[np.int64]]:
    """Each image's class [N]; and its group, if the split has the columns `by`."""
    grouped = by and all(has_column(split, name) for name in by)
    return [labels_of(split), *([np.asarray(grouping(split, by).places)] if grouped else [])]


def _name(by: Sequence[str], values: Sequence[str]) -> str:
    if len(by) == 1 or tuple(by) == (CORRUPTION, SEVERITY):
        return "/".join(values)
    return ", ".join(f"{name}={value}" for name, value in zip(by, values, strict=True))


def check_not_too_many(groups: Grouping, by: Sequence[str]) -> None:
    if len(groups.names) > max(_FEW_GROUPS, len(groups.places) / 2):
        raise InputError(
            f"Grouping by {some(by)} puts {len(groups.places):,} images in {len(groups.names):,} "
            "groups. Give --group a column with a few values, or none; to keep related images "
            "together, use --split-by."
        )


def column_fingerprints(
    found: Mapping[str, Dataset], group: Sequence[str], split_by: str | None
) -> dict[str, str]:
    """Of the columns that steer a run. The others may be edited between its parts."""
    used = [
        [severities(split).tolist()] * has_severities(split)
        + [
            column(split, name, "--group" if name in group else "--split-by").tolist()
            for name in (*group, split_by)
            if name and (name in group or split is found["train"])
        ]
        for split in found.values()
    ]
    if not any(used):
        return {}
    return {"columns": hashlib.sha256(json.dumps(used).encode()).hexdigest()[:32]}
