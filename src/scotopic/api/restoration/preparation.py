"""Read a restoring run's data, and settle the options that depend on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from scotopic.api.noise import settled_sensor
from scotopic.api.noise_options import check_shape, note_suite
from scotopic.api.planning.recipes import resolve
from scotopic.api.planning.speed import with_fast_path
from scotopic.api.restoration.results import write_results
from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.suite import Suite, suite_for
from scotopic.data import groups
from scotopic.data.layouts import Data, source_of
from scotopic.data.pairs.pairs import Pairs
from scotopic.data.pairs.patches import Patches, patch_counts
from scotopic.data.pairs.sources import list_pairs, read_pairs
from scotopic.data.pairs.splitting import complete
from scotopic.data.reading import Reading
from scotopic.errors import InputError, some
from scotopic.evaluation.restoration import PairExam
from scotopic.evaluation.selection import selection_notes
from scotopic.models.restorer import Restorer
from scotopic.options.data import NONE, data_options
from scotopic.options.noise import SENSOR, named
from scotopic.options.train import RESTORE, TrainOptions
from scotopic.training.restoration import Restoration

_PATCH, _LEAST_PATCH = 64, 16
_STEPS, _EPOCHS = 3000, range(3, 201)  # By default, that many steps in whole epochs.
_VALIDATED_SIDE = 512
_FRAMES_FOR_NOISE, _SIDE_FOR_NOISE = 64, 1024


@dataclass(frozen=True)
class PreparedPairs:
    options: TrainOptions
    train: Pairs
    val: PairExam
    test: PairExam
    fingerprints: dict[str, str]
    description: dict[str, Any]
    notes: list[str]

    def task(self) -> Restoration:
        return Restoration(self.options, self.train, self.val)

    def write_results(self, folder: Path, model: nn.Module, facts: Mapping[str, Any]) -> None:
        assert isinstance(model, Restorer)
        write_results(folder, model, self.test, facts)


def prepare_pairs(data: Data, given: Mapping[str, Any], *, progress: bool) -> PreparedPairs:
    reading = Reading(data_options(given), progress)
    layout, listings = list_pairs(data, reading)
    if "train" not in listings:
        raise InputError(
            f"The data is {layout} with only {some(listings)} images. "
            "Add a train split, or score a model on it with scotopic evaluate."
        )
    given = dict(given) | {"task": RESTORE}
    given = _of_the_kind(given, reading, paired=listings["train"].targets is not None) | given
    found = read_pairs(listings, reading)
    if by := groups.group_columns(given.get("group"), found["train"], reading):
        given["group"] = by
    _, height, width = found["train"].shape
    if given["corruption"] != NONE:
        given.setdefault("ladder", ladder_for(height, width))
    given.setdefault("patch_size", min(_PATCH, max(_LEAST_PATCH, height, width)))
    options = resolve(given)
    splits = complete(found, options.benchmark_seed, reading)
    if options.noisy_targets:  # Inputs and targets change places, so they share one white.
        white = max(splits["train"].whites)
        splits = {name: replace(one, whites=(white, white)) for name, one in splits.items()}
    train = splits["train"]
    patches = int(patch_counts(train, given["patch_size"]).sum())
    if "epochs" not in given:
        epochs = _STEPS / math.ceil(patches / options.batch_size)
        options = replace(options, epochs=min(_EPOCHS[-1], max(_EPOCHS[0], round(epochs))))
    options = with_fast_path(options, given, patches, given["patch_size"] ** 2)
    options = replace(options, **sensor_for(train, options.flat(), reading))
    suite = checked_suite(options.flat(), [*splits.values()], reading)
    val, test = (
        PairExam(
            splits[name],
            suite,
            options.benchmark_seed,
            name,
            options.groups,
            options.split_by,
            longest,
        )
        for name, longest in (("val", _VALIDATED_SIDE), ("test", None))
    )
    description = {
        "path": source_of(data),
        "shape": train.shape,
        "paired": train.paired,
        "splits": {name: len(split) for name, split in splits.items()},
        "seen": list(suite.corrupters) if suite and options.degrade else [],
        "training_groups": Patches(train, options).group_names,
    }
    if options.groups:
        grouping = groups.grouping(train, options.groups)
        groups.check_not_too_many(grouping, options.groups)
        description["groups"] = grouping.counts()
    prints = fingerprints(found) | groups.column_fingerprints(
        found, options.groups, options.split_by
    )
    notes = reading.notes + selection_notes(val, options)
    return PreparedPairs(options, train, val, test, prints, description, notes)


def fingerprints(found: Mapping[str, Pairs]) -> dict[str, str]:
    return {name: split.fingerprint() for name, split in found.items()}


def _of_the_kind(given: Mapping[str, Any], reading: Reading, *, paired: bool) -> dict[str, Any]:
    """The defaults of pairs, or of clean images alone."""
    if paired:
        if given.get("noisy_targets"):
            reading.choices.append("The targets are noisy, so even a perfect output scores low.")
        return {"corruption": NONE, "degrade": given.get("corruption", NONE) != NONE}
    if given.get("noisy_targets"):
        raise InputError("--noisy-targets needs pairs. Put the frames in input/ and target/.")
    if given.get("corruption") == NONE or given.get("degrade") is False:
        raise InputError(
            "These images have no targets, so only a corruption gives the model something to undo. "
            "Drop --corruption none and --no-degrade, or add input/ and target/ folders."
        )
    reading.choices.append("The images have no targets, so they are taken as clean, and corrupted.")
    return {"corruption": "shot_noise", "degrade": True}


def sensor_for(pairs: Pairs, options: Mapping[str, Any], reading: Reading) -> dict[str, Any]:
    if SENSOR not in named(options["corruption"]):
        return {}
    return settled_sensor(options, lambda: frames_for_noise(pairs), 1, reading.choices.append)


def frames_for_noise(pairs: Pairs) -> list[torch.Tensor]:
    """An even sample of the inputs."""
    sample = torch.arange(0, len(pairs), max(1, len(pairs) // _FRAMES_FOR_NOISE)).split(1)
    return [pairs.images(ids, _SIDE_FOR_NOISE)[0][0].clamp(0, 1) for ids in sample]


def checked_suite(
    options: Mapping[str, Any], splits: list[Pairs], reading: Reading
) -> Suite | None:
    """Of the corruptions that can take the patches and the smallest of the images."""
    channels, *sides = torch.cat([torch.from_numpy(one.shapes) for one in splits]).amin(0).tolist()
    shape = (channels, *(min(side, options.get("patch_size", side)) for side in sides))
    check_shape({"ladder": None, **options}, shape)
    suite = suite_for(options, shape)
    note_suite(suite, options, reading)
    return suite
