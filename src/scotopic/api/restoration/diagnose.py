"""The setting of a diagnosis, from runs that restore images."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from scotopic.api.diagnosis.runs import (
    RunPath,
    distinct_names,
    own_data,
    run_options,
    unit_notes,
    without_noise,
)
from scotopic.api.restoration.evaluate import pair_exam
from scotopic.data.layouts import source_of
from scotopic.data.pairs.pairs import SCENE
from scotopic.data.pairs.sources import check_apart
from scotopic.errors import InputError
from scotopic.evaluation.diagnosis.landscape import Inapplicable, Sample
from scotopic.evaluation.diagnosis.sampling import random_order
from scotopic.evaluation.diagnosis.setting import Examinee, Group, Setting
from scotopic.evaluation.restoration import PairExam
from scotopic.models.restorer import Restorer
from scotopic.runs.model_files import restores
from scotopic.runs.restorers import read_restorer

_SIDE, _CROPS = 64, 64


def of_restorers(
    runs: Sequence[RunPath],
    data: Any,
    out: RunPath | None,
    count: int | None,
    options: Mapping[str, Any],
) -> Setting:
    given, allow_code, device = run_options(options)
    if not all(map(restores, runs)):
        raise InputError("Only one of the two runs restores images. Diagnose each alone.")
    first, *_ = saved = [read_restorer(run, allow_code=allow_code) for run in runs]
    if any(replace(one.blueprint, model=first.blueprint.model) != first.blueprint for one in saved):
        raise InputError(
            "The two runs trained on different images, so their losses have different scales. "
            "Diagnose each alone, or train both with one --data-seed."
        )
    if data is None:
        data, stored = own_data(runs[0])
        given = stored | given
    if out is not None:
        check_apart(data, out)
    exam, used, reading = pair_exam(first, data, given)
    models = [one.build(Restorer) for one in saved]
    if exam.by and exam.split.paired:
        used = without_noise(used, given, exam.by)
    scenes = exam.split.columns.get(SCENE, ())
    unit = exam.split_by or ("scene" if len(set(scenes)) < len(scenes) else None)
    names = distinct_names(runs, [one.training["method"] for one in saved])
    paths = {key: os.fspath(run) for key, run in zip(("run", "against"), runs, strict=False)}
    note = "The loss is the mean squared error of standardised targets, on the images' centres."
    return Setting(
        [
            Examinee(name, model.to(device), _unknown, len(exam.split))
            for name, model in zip(names, models, strict=True)
        ],
        _groups(exam, models[0], count or _CROPS, used["seed"]),
        used["seed"],
        {**paths, "data": source_of(data) or "given from Python", **used, "device": device},
        exam.by,
        notes=[*reading.notes, *unit_notes(unit), note],
    )


def _groups(exam: PairExam, model: Restorer, count: int, seed: int) -> Iterator[Group]:
    """Simulated groups share their images, and differ in noise."""
    order = random_order(len(exam.split), seed)

    def group(name: str, size: int, ids: list[int], crops: list[Tensor]) -> Group:
        inputs, targets = torch.stack(crops, dim=1)
        sample = Sample(inputs, (targets - model.means[1].cpu()) / model.stds[1].cpu())
        return Group(name, size, sample, [exam.split.name(index) for index in ids])

    if exam.groups is None:
        ids = order[:count].tolist()
        versions = [_centres(exam, index) for index in ids]
        for name in versions[0]:
            yield group(name, len(order), ids, [one[name] for one in versions])
        return
    for number, name in enumerate(exam.groups.names):
        own = order[exam.groups.ids[order] == number].tolist()
        # Clean images take the severities in turn, so that none counts as several.
        choices = ([*_centres(exam, index).values()] for index in own[:count])
        crops = [one[place % len(one)] for place, one in enumerate(choices)]
        yield group(name, len(own), own[:count], crops)


def _centres(exam: PairExam, index: int) -> dict[str, Tensor]:
    """The input and the target [2, C, H, W] of each version of one image."""
    height, width = (min(_SIDE, side) for side in exam.split.shapes[:, 1:].min(0).tolist())
    top, left = ((exam.split.shapes[index, 1:] - (height, width)) // 2).tolist()
    return {
        version: torch.cat([one[..., top : top + height, left : left + width] for one in both])
        for version, *both in exam.versions(torch.tensor([index]))
    }


def _unknown() -> Mapping[str, Tensor]:
    raise Inapplicable("It is for two-layer classifiers.")
