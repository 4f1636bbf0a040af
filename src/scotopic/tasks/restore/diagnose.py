"""The setting of a diagnosis, from runs that restore images."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from scotopic.data.datasets.dataset import SCENE
from scotopic.diagnosis.landscape import Inapplicable, Sample
from scotopic.diagnosis.runs import RunsToDiagnose, unit_notes, without_noise
from scotopic.diagnosis.setting import DiagnosedModel, Group, Setting, random_order
from scotopic.errors import InputError
from scotopic.methods.losses import squared_error
from scotopic.tasks.restore.evaluate import pair_eval_set
from scotopic.tasks.restore.model import Restorer, RestorerConfig
from scotopic.tasks.restore.noisy.scoring import NoisyEvalSet
from scotopic.tasks.restore.scoring import PairEvalSet
from scotopic.tasks.restore.tone import levelled, levels_of

_SIDE, _CROPS = 64, 64


def diagnose(runs: RunsToDiagnose[RestorerConfig]) -> Setting:
    first, saved, given = runs.saved[0], runs.saved, runs.given
    if any(replace(one.config, model=first.config.model) != first.config for one in saved):
        raise InputError(
            "The two runs trained on different images, so their losses have different scales. "
            "Diagnose each alone, or train both with one --data-seed."
        )
    eval_set, used, context = pair_eval_set(first, runs.data, given)
    if isinstance(eval_set, NoisyEvalSet):
        raise InputError("A diagnosis needs the true loss. Give pairs, or name a --corruption.")
    models = [one.build(Restorer) for one in saved]
    if eval_set.by and eval_set.split.paired:
        used = without_noise(used, given, eval_set.by)
    scenes = eval_set.split.columns.get(SCENE, ())
    unit = eval_set.unit or ("scene" if len(set(scenes)) < len(scenes) else None)
    note = "The loss is the mean squared error of standardised targets, on the images' centres."
    return Setting(
        [
            DiagnosedModel(name, model.to(runs.device), _unknown, len(eval_set.split))
            for name, model in zip(runs.names, models, strict=True)
        ],
        _groups(eval_set, models[0], runs.count or _CROPS, used["seed"]),
        used["seed"],
        runs.options(used),
        eval_set.by,
        notes=[*context.notes, *unit_notes(unit), note],
        loss=squared_error,
    )


def _groups(eval_set: PairEvalSet, model: Restorer, count: int, seed: int) -> Iterator[Group]:
    """Simulated groups share their images, and differ in noise."""
    order = random_order(len(eval_set.split), seed)

    def group(name: str, size: int, ids: list[int], crops: list[Tensor]) -> Group:
        inputs, targets = torch.stack(crops, dim=1)
        sample = Sample(inputs, (targets - model.means[1].cpu()) / model.stds[1].cpu())
        return Group(name, size, sample, [eval_set.split.name(index) for index in ids])

    if eval_set.groups is None:
        ids = order[:count].tolist()
        versions = [_centres(eval_set, index, model) for index in ids]
        for name in versions[0]:
            yield group(name, len(order), ids, [one[name] for one in versions])
        return
    for number, name in enumerate(eval_set.groups.names):
        own = order[eval_set.groups.ids[order] == number].tolist()
        # Clean images take the severities in turn, so that none counts as several.
        choices = ([*_centres(eval_set, index, model).values()] for index in own[:count])
        crops = [one[place % len(one)] for place, one in enumerate(choices)]
        yield group(name, len(own), own[:count], crops)


def _centres(eval_set: PairEvalSet, index: int, model: Restorer) -> dict[str, Tensor]:
    """The input and the target [2, C, H, W] of each version of one image."""
    height, width = (min(_SIDE, side) for side in eval_set.split.shapes[:, 1:].min(0).tolist())
    top, left = ((eval_set.split.shapes[index, 1:] - (height, width)) // 2).tolist()
    found = {}
    for version, inputs, targets in eval_set.versions(torch.tensor([index])):
        if model.config.tone:
            inputs, targets = levelled(inputs, targets, levels_of(inputs, targets))
        found[version] = torch.cat([inputs, targets])[..., top : top + height, left : left + width]
    return found


def _unknown() -> Mapping[str, Tensor]:
    raise Inapplicable("It is for two-layer classifiers.")
