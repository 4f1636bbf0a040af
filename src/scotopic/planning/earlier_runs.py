"""What the run that `--weights` or `--teacher` names has seen counts as seen by the new run too."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from scotopic.data.splits.seen import SeenImages
from scotopic.errors import InputError
from scotopic.options.data import NONE
from scotopic.planning.plan import Plan
from scotopic.runs.folder import MODEL
from scotopic.runs.legacy.reading import has_earlier_rules
from scotopic.runs.models import read_model
from scotopic.runs.weights import names_run
from scotopic.training.distributed.cluster import Cluster

P = TypeVar("P", bound=Plan[Any, Any])


def after_other_runs(
    plan: P, resumed: Path | None, cluster: Cluster, find: Callable[[str], SeenImages | None]
) -> tuple[P, list[SeenImages]]:
    """`plan` without what those runs have seen in its held-out images, and all that they saw."""
    found = []
    for option in ("weights", "teacher"):
        if seen := _seen_by(getattr(plan.options, option), resumed, cluster, find):
            plan = _without_seen(plan, seen, option)
            found.append(seen)
    return plan, found


def _seen_by(
    weights: str | None,
    resumed: Path | None,
    cluster: Cluster,
    find: Callable[[str], SeenImages | None],
) -> SeenImages | None:
    """If the start of a `resumed` run is gone, its own record lists them too.

    `find` is for a run that does not record them, or that took other crops from the same files.
    """
    if weights and weights != NONE and resumed and not Path(weights).expanduser().exists():
        weights = str(resumed / MODEL)
    seen = None
    if cluster.leads and weights and names_run(weights):
        saved = read_model(weights, dict, allow_code=True)
        seen = saved.images.seen
        if not seen or has_earlier_rules(saved.record.first_format):
            seen = find(weights) or seen
    entry = cluster.first(seen and seen.entry())
    return SeenImages.read(entry) if entry else None


def _without_seen(plan: P, seen: SeenImages, option: str) -> P:
    """`plan`, less the held-out images that would flatter its scores."""
    val, test = plan.val.split, plan.test.split
    by = plan.options.split_by
    trained, known = (seen.among(one) | seen.in_units(one, by) for one in (val, test))
    trained &= ~seen.in_validation(val)
    if not plan.holds_out or not (trained.any() or known.any()):
        return plan
    if trained.all() or known.all():
        raise InputError(
            f"--{option} {getattr(plan.options, option)} has seen all the "
            f"{'test' if known.all() else 'validation'} images, so their score would say nothing. "
            "Give val and test splits of other images."
        )
    val, test = val.subset(torch.from_numpy(~trained)), test.subset(torch.from_numpy(~known))
    sizes = plan.description["splits"] | {"val": len(val), "test": len(test)}
    note = f"Left out {trained.sum() + known.sum():,} held-out images that --{option} has seen."
    plan = replace(plan, description=plan.description | {"splits": sizes})
    return replace(plan, notes=[*plan.notes, note]).scored_on(val, test)


def together(own: SeenImages, earlier: SeenImages) -> SeenImages:
    """Join two records. A perceptual hash's label is its place in `classes`."""
    classes = tuple(dict.fromkeys([*own.classes, *earlier.classes]))
    perceptual_hashes = earlier.perceptual_hashes.copy()
    perceptual_hashes["label"] = np.array([classes.index(name) for name in earlier.classes])[
        perceptual_hashes["label"]
    ]
    trained = np.union1d(own.trained, earlier.trained)
    validated = np.union1d(own.validated, earlier.validated)
    units, series = np.union1d(own.units, earlier.units), np.union1d(own.series, earlier.series)
    perceptual_hashes = np.unique(np.concatenate([own.perceptual_hashes, perceptual_hashes]))
    return SeenImages(trained, validated, perceptual_hashes, classes, units, series)
