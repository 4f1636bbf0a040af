"""The setting of a diagnosis, from runs that restore images."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from scotopic.api.diagnosis_runs import RUN_OPTIONS, RunPath, distinct_names, own_data
from scotopic.api.restoration.evaluate import pair_exam
from scotopic.data.layouts import source_of
from scotopic.data.pairs.sources import check_apart
from scotopic.errors import InputError
from scotopic.evaluation.diagnosis.landscape import Inapplicable
from scotopic.evaluation.diagnosis.sampling import from_loader
from scotopic.evaluation.diagnosis.setting import Examinee, Setting
from scotopic.evaluation.restoration import PairExam
from scotopic.models.restorer import Restorer
from scotopic.options.checks import all_checked
from scotopic.options.noise import with_sensor_spelt_out
from scotopic.runs.model_files import restores
from scotopic.runs.restorers import read_restorer
from scotopic.training.device import choose_device

_SIDE, _CROPS = 64, 64


def of_restorers(
    runs: Sequence[RunPath],
    data: Any,
    out: RunPath | None,
    count: int | None,
    options: Mapping[str, Any],
) -> Setting:
    given = all_checked(with_sensor_spelt_out(options), RUN_OPTIONS | {"allow_code": bool})
    allow_code, device = given.pop("allow_code", False), choose_device(given.pop("device", "auto"))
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
    groups = from_loader(_crops(exam, models[0]), count or _CROPS, used["seed"])
    names = distinct_names(runs, [one.training["method"] for one in saved])
    paths = {key: os.fspath(run) for key, run in zip(("run", "against"), runs, strict=False)}
    note = "The loss is the mean squared error of standardised targets, on the images' centres."
    return Setting(
        [
            Examinee(name, model.to(device), _unknown, len(exam.split))
            for name, model in zip(names, models, strict=True)
        ],
        groups,
        used["seed"],
        {**paths, "data": source_of(data) or "given from Python", **used, "device": device},
        exam.by,
        notes=[*reading.notes, note],
    )


def _crops(exam: PairExam, model: Restorer) -> Iterator[tuple[Tensor, Tensor, list[str]]]:
    height, width = (min(_SIDE, side) for side in exam.split.shapes[:, 1:].min(0).tolist())
    for ids in exam.split.chunks():
        for version, *both in exam.versions(ids):
            top, left = (
                (whole - part) // 2
                for whole, part in zip(both[0].shape[2:], (height, width), strict=True)
            )
            inputs, targets = torch.stack(both)[..., top : top + height, left : left + width]
            own = exam.groups and [exam.groups.names[n] for n in exam.groups.ids[ids]]
            yield inputs, (targets - model.means[1]) / model.stds[1], own or [version] * len(ids)


def _unknown() -> Mapping[str, Tensor]:
    raise Inapplicable("It is for two-layer classifiers.")
