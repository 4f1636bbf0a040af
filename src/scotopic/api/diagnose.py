"""`scotopic.diagnose`."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from scotopic.api.diagnosis.modules import of_modules
from scotopic.api.diagnosis.runs import of_runs
from scotopic.api.restoration.diagnose import of_restorers
from scotopic.data.reading import progress_bar
from scotopic.errors import InputError
from scotopic.evaluation.diagnosis.case import Case
from scotopic.evaluation.diagnosis.examination import examine
from scotopic.evaluation.diagnosis.groups import chosen_groups
from scotopic.evaluation.diagnosis.landscape import Landscape, Loss, evaluating
from scotopic.evaluation.diagnosis.setting import Setting
from scotopic.evaluation.diagnosis.trial import check_fit, is_steady
from scotopic.options.diagnose import DiagnoseOptions, diagnose_options
from scotopic.reports.diagnosis_page import write_diagnosis_page
from scotopic.runs.files import FORMAT, check_writable, write_json
from scotopic.runs.folder import DIAGNOSIS, DIAGNOSIS_PAGE, MODEL
from scotopic.runs.model_files import restores
from scotopic.tasks import classify
from scotopic.tasks.losses import squared_error

log = logging.getLogger(__name__)

Model = nn.Module | str | os.PathLike[str]

_UNSTEADY = (
    "An example's loss under {} changes from pass to pass, or with its batch, so the figures are "
    "unreliable. Look for dropout or batch statistics that stay on in evaluation mode."
)


def diagnose(
    model: Model,
    data: Any = None,
    out: str | os.PathLike[str] | None = None,
    *,
    against: Model | None = None,
    loss: Loss | None = None,
    initial: nn.Module | Mapping[str, Tensor] | None = None,
    measures: Sequence[str] | None = None,
    images: int | None = None,
    radii: Sequence[float] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Measure a model's sharpness, curvature, calibration and OOD scores in each group.

    The model is left exactly as it was. Returns what `diagnosis.json` holds.

    Args:
        model: A run folder or its model file, or any module.
        data: For a run, what `evaluate` takes; by default, the run's own. For a module, a loader
            of batches (inputs, targets) or (inputs, targets, groups), which is read once.
        out: The folder for `diagnosis.json` and `diagnosis.html`. By default, the run's,
            whose earlier diagnosis is replaced; for a module, nothing is then written.
        against: A second run, or a second module, to measure on the same examples.
        loss: From outputs and targets to one loss for each example, [N]. Default: cross-entropy,
            or for a run that restores, the mean squared error.
        initial: A two-layer module, or its state, before training: for its capacity.
        measures: Some of sharpness, hessian, surface, norms, calibration, ood, tail and capacity.
        images: How many of each group to measure. Default: 512, or fewer large ones.
        radii: The values of ρ for sharpness.
        overwrite: Replace a diagnosis in `out`.
        **options: For a run, the others of `scotopic diagnose --help`; for a module, `seed`.
    """
    chosen = diagnose_options(measures=measures, images=images, radii=radii)
    if initial is not None and not (isinstance(model, nn.Module) and "capacity" in chosen.measures):
        raise InputError("initial is for the capacity of a module, which is not measured. Drop it.")
    models: list[Any] = [model] if against is None else [model, against]
    for one in models:
        if not isinstance(one, nn.Module | str | os.PathLike):
            raise InputError(f"The model is a {type(one).__name__}. Give a run or an nn.Module.")
    if len({isinstance(one, nn.Module) for one in models}) > 1:
        raise InputError("Give two runs or two modules. scotopic.load makes a module of a run.")
    folder = folder_for(model, out)
    if overwrite and folder is None:
        raise InputError("overwrite applies to nothing without out. Give out, or drop it.")
    if folder:
        replace = overwrite or (out is None and not _is_loose(models[0]))
        for name in (DIAGNOSIS, DIAGNOSIS_PAGE):
            check_writable(folder / name, overwrite=replace)
    # A loader that shuffles, or a layer that samples, must not move the caller's random numbers.
    with torch.random.fork_rng([]), torch.inference_mode(False):
        if isinstance(model, nn.Module):
            setting = of_modules(models, data, initial, chosen.images, options)
        elif any(map(restores, models)):
            setting = of_restorers(models, data, out, chosen.images, options)
            loss = loss or squared_error
        else:
            setting = of_runs(models, data, out, chosen.images, options)
        found = _measured(setting, loss or classify.loss, chosen)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / DIAGNOSIS, found)
        write_diagnosis_page(folder)
    return found


def folder_for(model: Model, out: str | os.PathLike[str] | None) -> Path | None:
    if out is not None:
        return Path(out).expanduser()
    if isinstance(model, nn.Module):
        return None
    path = Path(model).expanduser()
    return path if path.is_dir() else path.parent


def _is_loose(model: str | os.PathLike[str]) -> bool:
    """Whether it is a model file that may share its folder, and so its diagnosis, with others."""
    path = Path(model).expanduser()
    return path.is_file() and path.name != MODEL


def _measured(setting: Setting, loss: Loss, options: DiagnoseOptions) -> dict[str, Any]:
    with ExitStack() as stack:
        landscapes = []
        for examinee in setting.examinees:
            stack.enter_context(evaluating(examinee.model))
            landscapes.append(Landscape(examinee.model, loss))
        groups, reference, notes = chosen_groups(setting, landscapes[0])
        cases = [
            {group.name: Case(landscape, group.sample, setting.seed) for group in groups}
            for landscape in landscapes
        ]
        for examinee, own in zip(setting.examinees, cases, strict=True):
            for case in own.values():
                check_fit(case)
            if not is_steady(own[reference]):
                notes.append(_UNSTEADY.format(examinee.name))
        for note in setting.notes + notes:
            log.warning(note)
        bar = stack.enter_context(progress_bar())
        task = bar.add_task("", total=len(cases) * len(groups) * len(options.measures))

        def announce(measure: str) -> None:
            bar.update(task, description=measure, advance=1)

        models = [
            examine(examinee, own, reference, options, announce)
            for examinee, own in zip(setting.examinees, cases, strict=True)
        ]
    used = asdict(options) | {"images": options.images or max(len(g.sample) for g in groups)}
    return {
        "format": FORMAT,
        "options": {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in (setting.options | used).items()
        },
        "notes": setting.notes + notes,
        "classes": list(setting.classes),
        "by": list(setting.by),
        "reference": reference,
        "models": models,
        "groups": {
            group.name: {"count": len(group.sample), "of": group.size, "examples": group.examples}
            for group in groups
        },
    }
