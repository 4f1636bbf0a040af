"""The public function `scotopic.diagnose`."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Unpack

import torch
from torch import Tensor, nn

from scotopic.data.datasets.layouts import Data, Indexable
from scotopic.devices.memory import explain_out_of_memory
from scotopic.diagnosis.measuring import run_diagnosis, write_diagnosis_page
from scotopic.diagnosis.modules import setting_for_modules
from scotopic.diagnosis.options import diagnose_options
from scotopic.diagnosis.results import Diagnosis
from scotopic.diagnosis.runs import RunPath, runs_to_diagnose
from scotopic.diagnosis.setting import DiagnosisInputs
from scotopic.errors import InputError
from scotopic.methods.losses import Loss
from scotopic.models.float32 import without_tf32
from scotopic.options.checks import Options
from scotopic.options.keywords import DiagnoseKeywords
from scotopic.runs.files import check_writable, json_text, link_or_copy, write_json
from scotopic.runs.folder import DIAGNOSIS, DIAGNOSIS_PAGE, MODEL
from scotopic.runs.models import stored_task
from scotopic.runs.output import lock_output_file
from scotopic.tasks.registry import check_task_options, task_of

log = logging.getLogger(__name__)

Model = nn.Module | str | os.PathLike[str]
# Batches (inputs, targets) or (inputs, targets, groups), as a DataLoader gives them.
Batches = Iterable[Sequence[Indexable]]


@without_tf32()
@explain_out_of_memory()
def diagnose(
    model: Model,
    data: Data | Batches | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    against: Model | None = None,
    loss: Loss | None = None,
    initial: nn.Module | Mapping[str, Tensor] | None = None,
    measures: Sequence[str] | None = None,
    images: int | None = None,
    radii: Sequence[float] | None = None,
    overwrite: bool = False,
    **options: Unpack[DiagnoseKeywords],
) -> Diagnosis:
    """Measure a model's sharpness, curvature, calibration and out-of-distribution scores by group.

    The model is not modified.

    Args:
        model: A run folder, its model file, or any `nn.Module`.
        data: For a run, any data that `evaluate` accepts; by default, the run's own test images.
            For a module, a loader of batches (inputs, targets) or (inputs, targets, groups), which
            is read once.
        out: The folder for `diagnosis.json` and `diagnosis.html`. For a run, the default is the run
            folder, where an earlier diagnosis is kept under a numbered name. For a module, nothing
            is written by default.
        against: A second run, or a second module, to measure on the same examples.
        loss: A function of (outputs, targets) that returns one loss per example, with shape [N].
            Default: cross-entropy, or the mean squared error for a run that restores images.
        initial: For the capacity of a two-layer module: that module before training, or its state
            dict.
        measures: The measurements to take: any of sharpness, hessian, surface, norms, calibration,
            ood, tail and capacity.
        images: How many images of each group to measure. Default: 512, or fewer if they are large.
        radii: The radii ρ of the weight perturbations for measuring sharpness.
        overwrite: Replace an existing diagnosis in `out`.
        **options: For a run, the other options of `scotopic diagnose --help-all`. For a module,
            only `seed`.

    Returns:
        The contents of `diagnosis.json`, as a dictionary.
    """
    diagnosis_options = diagnose_options(measures=measures, images=images, radii=radii)
    if initial is not None and not (
        isinstance(model, nn.Module) and "capacity" in diagnosis_options.measures
    ):
        raise InputError("initial is for the capacity of a module, which is not measured. Drop it.")
    models: list[Any] = [model] if against is None else [model, against]
    for candidate in models:
        if not isinstance(candidate, nn.Module | str | os.PathLike):
            raise InputError(
                f"The model is a {type(candidate).__name__}. Give a run or an nn.Module."
            )
    if len({isinstance(candidate, nn.Module) for candidate in models}) > 1:
        raise InputError("Give two runs or two modules. scotopic.load makes a module of a run.")
    folder = folder_for(model, out)
    if overwrite and folder is None:
        raise InputError(
            "overwrite has no effect without out, because no file is written. Give out, "
            "or drop overwrite."
        )
    if folder:
        replace = overwrite or (out is None and not _is_standalone_file(models[0]))
        for name in (DIAGNOSIS, DIAGNOSIS_PAGE):
            check_writable(folder / name, overwrite=replace)
    # A loader that shuffles, or a layer that samples, must not change the caller's random state.
    with torch.random.fork_rng([]), torch.inference_mode(False):
        if isinstance(model, nn.Module):
            setting = setting_for_modules(models, data, initial, diagnosis_options.images, options)
        else:
            setting = _setting_of_runs(models, data, out, diagnosis_options.images, options)
        diagnosis = run_diagnosis(setting, loss or setting.loss, diagnosis_options)
    if folder:
        with lock_output_file(folder / DIAGNOSIS, overwrite=replace):
            if not overwrite:
                _keep_earlier(folder, diagnosis)
            write_json(folder / DIAGNOSIS, diagnosis)
            write_diagnosis_page(folder)
    return diagnosis


def _keep_earlier(folder: Path, diagnosis: Diagnosis) -> None:
    """Back up the diagnosis in `folder` as `diagnosis-earlier-N.json` and `.html`.

    Nothing is done if there is none, or if it equals the new `diagnosis`.
    """
    earlier = folder / DIAGNOSIS
    if not earlier.exists() or earlier.read_bytes() == json_text(diagnosis).encode():
        return
    stems = (f"diagnosis-earlier-{number}" for number in count(1))
    stem = next(stem for stem in stems if not (folder / f"{stem}.json").exists())
    for file in filter(Path.exists, (earlier, folder / DIAGNOSIS_PAGE)):
        link_or_copy(file, file.with_stem(stem))
    log.info("The earlier diagnosis is kept as %s.html; --overwrite drops it.", folder / stem)


def _setting_of_runs(
    paths: Sequence[RunPath], data: Any, out: RunPath | None, count: int | None, options: Options
) -> DiagnosisInputs:
    """Load the runs at `paths`, and up to `count` images of each group, ready to be measured.

    `data` is None for the first run's own data. `out` is only checked not to overlap the data.
    """
    task, *others = map(task_of, paths)
    if task.diagnose is None:
        raise InputError(f"Runs that {task.name} have no diagnosis. Give a module and a loader.")
    for path, other in zip(paths[1:], others, strict=True):
        if other is not task and stored_task(path) and stored_task(paths[0]):
            raise InputError("The two runs are of different tasks. Diagnose each alone.")
    runs = runs_to_diagnose(paths, task.config, data, count, options)
    check_task_options(task, runs.given, paths[0])
    if out is not None:
        task.check_apart(runs.data, out)
    return task.diagnose(runs)


def folder_for(model: Model, out: str | os.PathLike[str] | None) -> Path | None:
    """Return the folder that a diagnosis is written to, or None for a module without `out`.

    It is `out` if that is given, and otherwise the run folder or the folder of the model's file.
    """
    if out is not None:
        return Path(out).expanduser()
    if isinstance(model, nn.Module):
        return None
    path = Path(model).expanduser()
    return path if path.is_dir() else path.parent


def _is_standalone_file(model: str | os.PathLike[str]) -> bool:
    """Return whether `model` is a model file with another name than the one in a run folder.

    Other models may share its folder, so a diagnosis there may belong to one of them.
    """
    path = Path(model).expanduser()
    return path.is_file() and path.name != MODEL
