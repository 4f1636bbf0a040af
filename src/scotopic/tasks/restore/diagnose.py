"""Prepare the models and the image groups that `scotopic diagnose` examines for restoration."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from scotopic.data.datasets.dataset import SCENE
from scotopic.diagnosis.landscape import Inapplicable, Sample
from scotopic.diagnosis.runs import RunsToDiagnose, related_image_notes, without_noise
from scotopic.diagnosis.setting import DiagnosedModel, DiagnosisInputs, Group, random_order
from scotopic.errors import InputError
from scotopic.methods.losses import squared_error
from scotopic.tasks.restore.evaluate import pair_eval_set
from scotopic.tasks.restore.model import Restorer, RestorerConfig
from scotopic.tasks.restore.noisy.scoring import NoisyEvalSet
from scotopic.tasks.restore.scoring import PairEvalSet
from scotopic.tasks.restore.tone import brightness_levels, normalise_brightness

_CROP_SIDE, _CROPS_PER_GROUP = 64, 64


def diagnose(runs: RunsToDiagnose[RestorerConfig]) -> DiagnosisInputs:
    """Load the runs' models and sample their test images, and return the `DiagnosisInputs`."""
    first, saved, given = runs.saved[0], runs.saved, runs.given
    if any(replace(run.config, model=first.config.model) != first.config for run in saved):
        raise InputError(
            "The two runs differ in their training images or their preprocessing, so their losses "
            "have different scales. Diagnose each alone, or train both with the same --data-seed, "
            "--brightness and --neighbours."
        )
    eval_set, used, context = pair_eval_set(first, runs.data, given)
    if isinstance(eval_set, NoisyEvalSet):
        raise InputError(
            "A diagnosis needs the true loss, which noisy images without targets cannot give. "
            "Give pairs of inputs and targets, or give clean images and name a --corruption."
        )
    models = [run.build(Restorer) for run in saved]
    if eval_set.by and eval_set.split.paired:
        used = without_noise(used, given, eval_set.by)
    scenes = eval_set.split.columns.get(SCENE, ())
    unit = eval_set.unit or ("scene" if len(set(scenes)) < len(scenes) else None)
    note = "The loss is the mean squared error of standardised targets, on each image's centre."
    return DiagnosisInputs(
        [
            DiagnosedModel(name, model.to(runs.device), _no_initial_weights, len(eval_set.split))
            for name, model in zip(runs.names, models, strict=True)
        ],
        _groups(eval_set, models[0], runs.count or _CROPS_PER_GROUP, used["seed"]),
        used["seed"],
        runs.options(used),
        eval_set.by,
        notes=[*context.notes, *related_image_notes(unit), note],
        loss=squared_error,
    )


def _groups(eval_set: PairEvalSet, model: Restorer, count: int, seed: int) -> Iterator[Group]:
    """Yield each group with the central crops of up to `count` randomly chosen images.

    If the data has no groups of its own, the groups are the simulated severities. Those share the
    same images, and differ only in their noise.
    """
    order = random_order(len(eval_set.split), seed)

    def group(name: str, size: int, ids: list[int], crops: list[Tensor]) -> Group:
        inputs, targets = torch.stack(crops, dim=1)
        sample = Sample(inputs, (targets - model.means[1].cpu()) / model.stds[1].cpu())
        return Group(name, size, sample, [eval_set.split.name(index) for index in ids])

    if eval_set.groups is None:
        ids = order[:count].tolist()
        versions = [_central_crops(eval_set, index, model) for index in ids]
        for name in versions[0]:
            yield group(name, len(order), ids, [crops_by_name[name] for crops_by_name in versions])
        return
    for number, name in enumerate(eval_set.groups.names):
        members = order[eval_set.groups.ids[order] == number].tolist()
        # Each clean image gets one severity, in rotation, so that no image is counted several
        # times.
        choices = ([*_central_crops(eval_set, index, model).values()] for index in members[:count])
        crops = [
            versions_of_image[place % len(versions_of_image)]
            for place, versions_of_image in enumerate(choices)
        ]
        yield group(name, len(members), members[:count], crops)


def _central_crops(eval_set: PairEvalSet, index: int, model: Restorer) -> dict[str, Tensor]:
    """Return central crops of image `index` and its target, for each simulated severity.

    Each value is the stacked input and target [2, C, H, W], keyed by the severity's name. Without a
    simulated corruption, the only entry is the image as it is.
    """
    height, width = (min(_CROP_SIDE, side) for side in eval_set.split.shapes[:, 1:].min(0).tolist())
    top, left = ((eval_set.split.shapes[index, 1:] - (height, width)) // 2).tolist()
    crops = {}
    for version, inputs, targets in eval_set.versions(torch.tensor([index])):
        if model.config.tone:
            inputs, targets = normalise_brightness(
                inputs, targets, brightness_levels(inputs, targets)
            )
        crops[version] = torch.cat([inputs, targets])[..., top : top + height, left : left + width]
    return crops


def _no_initial_weights() -> Mapping[str, Tensor]:
    """Raise `Inapplicable`, because no measure for a restorer uses its initial weights."""
    raise Inapplicable("It applies only to two-layer classifiers, and this model restores images.")
