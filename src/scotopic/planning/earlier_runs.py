"""Keep images that the `--weights` or `--teacher` run has seen out of a new run's test."""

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
from scotopic.runs.weights import is_run_path
from scotopic.training.distributed.cluster import Cluster

P = TypeVar("P", bound=Plan[Any, Any])


def exclude_seen_images(
    plan: P, resumed: Path | None, cluster: Cluster, find: Callable[[str], SeenImages | None]
) -> tuple[P, list[SeenImages]]:
    """Remove the held-out images that the `--weights` or `--teacher` run has seen from `plan`.

    Return the new plan, and the record of seen images of each such run. `resumed` is this run's
    folder if it is being resumed. `find` works out the images of a run that has no usable record.
    """
    records = []
    for option in ("weights", "teacher"):
        if seen := _seen_by(getattr(plan.options, option), resumed, cluster, find):
            plan = _without_seen(plan, seen, option)
            records.append(seen)
    return plan, records


def _seen_by(
    weights: str | None,
    resumed: Path | None,
    cluster: Cluster,
    find: Callable[[str], SeenImages | None],
) -> SeenImages | None:
    """Return the images that the run `weights` has seen, or None if it is not a run or is unknown.

    If that run has been deleted, the `resumed` run's own record is used, since it includes them.
    `find` is called for a run that has no record, or whose older format cropped the files
    differently.
    """
    if weights and weights != NONE and resumed and not Path(weights).expanduser().exists():
        weights = str(resumed / MODEL)
    seen = None
    if cluster.is_main_process and weights and is_run_path(weights):
        saved = read_model(weights, dict, allow_code=True)
        seen = saved.images.seen
        if not seen or has_earlier_rules(saved.record.first_format):
            seen = find(weights) or seen
    entry = cluster.broadcast(seen and seen.entry())
    return SeenImages.read(entry) if entry else None


def _without_seen(plan: P, seen: SeenImages, option: str) -> P:
    """Return `plan` without the held-out images that an earlier run has `seen`.

    They would inflate the scores. Images of the same patient or sequence as a seen one are removed
    too. Validation images stay if the earlier run only validated on them. Raises `InputError` if a
    split would be left empty. `option` is "weights" or "teacher", for the messages.
    """
    val, test = plan.val.split, plan.test.split
    by = plan.options.split_by
    trained, known = (seen.among(split) | seen.in_units(split, by) for split in (val, test))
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


def merge_seen_images(current: SeenImages, earlier: SeenImages) -> SeenImages:
    """Return the union of two records of seen images.

    A perceptual hash stores its label as an index into `classes`, so the labels of `earlier` are
    renumbered.
    """
    classes = tuple(dict.fromkeys([*current.classes, *earlier.classes]))
    perceptual_hashes = earlier.perceptual_hashes.copy()
    perceptual_hashes["label"] = np.array([classes.index(name) for name in earlier.classes])[
        perceptual_hashes["label"]
    ]
    trained = np.union1d(current.trained, earlier.trained)
    validated = np.union1d(current.validated, earlier.validated)
    units, series = (
        np.union1d(current.units, earlier.units),
        np.union1d(current.series, earlier.series),
    )
    perceptual_hashes = np.unique(np.concatenate([current.perceptual_hashes, perceptual_hashes]))
    return SeenImages(trained, validated, perceptual_hashes, classes, units, series)
