"""Load the trained runs that are to be diagnosed, and check the options for them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from torch.utils.data import DataLoader

from scotopic.data.datasets.dataset import RELATED, SOURCE_FILE
from scotopic.data.datasets.groups import SEVERITY
from scotopic.data.datasets.layouts import source_of
from scotopic.devices.device import choose_device
from scotopic.errors import InputError
from scotopic.options.checks import Options, flag, validate_options
from scotopic.options.data import FOLDER, NONE
from scotopic.options.evaluate import RUN_OPTIONS
from scotopic.options.noise import NOISE_OPTIONS, expand_sensor_options
from scotopic.runs.config import read_options, read_record
from scotopic.runs.folder import CONFIG, MODEL
from scotopic.runs.models import SavedModel, model_file, read_model

RunPath = str | os.PathLike[str]


B = TypeVar("B")


@dataclass(frozen=True)
class RunsToDiagnose(Generic[B]):
    """One or two saved runs, with the data and the user's options for diagnosing them."""

    paths: Sequence[RunPath]
    saved: Sequence[SavedModel[B]]
    data: Any
    given: Options
    count: int | None  # The number of images to sample from each group.
    device: str

    @property
    def names(self) -> list[str]:
        """Return a short, distinct name for each run."""
        return _distinct_names(self.paths, [model.training["method"] for model in self.saved])

    def options(self, used: Options) -> Options:
        """Return the options to record: the runs, the data, those `used`, and the device."""
        paths = dict(zip(("run", "against"), [os.fspath(run) for run in self.paths], strict=False))
        data = source_of(self.data) or "given from Python"
        return {**paths, "data": data, **used, "device": self.device}


def runs_to_diagnose(
    paths: Sequence[RunPath], config: type[B], data: Any, count: int | None, options: Options
) -> RunsToDiagnose[B]:
    """Check the options and load the runs' models. `data` defaults to the first run's data.

    `config` is the class of the task's model config, and `count` is the number of images to sample
    from each group.
    """
    given = validate_options(expand_sensor_options(options), RUN_OPTIONS | {"allow_code": bool})
    allow_code, device = given.pop("allow_code", False), choose_device(given.pop("device", "auto"))
    saved = [read_model(run, config, allow_code=allow_code) for run in paths]
    if isinstance(data, DataLoader):
        raise InputError(
            "A loader goes with a module, not with a run folder. Pass scotopic.load(run) as the "
            "model, or pass the loader's Dataset as the data."
        )
    if data is None:
        data, stored = _recorded_data(paths[0])
        given = {**stored, **given}
    return RunsToDiagnose(paths, saved, data, given, count, device)


def without_noise(used: Options, given: Options, by: Sequence[str]) -> Options:
    """Return the options `used` without the noise options, for real groups that get no noise.

    `by` names the columns that define the groups. Raises `InputError` if the user has `given` a
    noise option, since it would have no effect.
    """
    if unused := [name for name in NOISE_OPTIONS if given.get(name, NONE) != NONE]:
        remedy = (
            "" if by[-1] in (SEVERITY, FOLDER) else ", or add --group none for simulated severities"
        )
        raise InputError(
            f"{flag(unused[0])} has no effect: the images of each {' and '.join(by)} are "
            f"measured as they are. Drop it{remedy}."
        )
    return {name: value for name, value in used.items() if name not in NOISE_OPTIONS}


def related_image_notes(unit: str | None) -> list[str]:
    """Return a list with a warning that the intervals are too narrow, or [] if `unit` is None.

    `unit` names the column, such as patient, whose values mark related images. A diagnosis treats
    those images as independent.
    """
    related = "Related images" if unit == RELATED else f"Images of one {unit}"
    if unit == SOURCE_FILE:
        related = "Crops or frames of one file"
    return (
        [f"{related} count as independent in a diagnosis, so the intervals are too narrow."]
        if unit
        else []
    )


def config_of(run: RunPath) -> Path | None:
    """Return the path of the run's config file, or None if `run` has none."""
    path = Path(run).expanduser()
    config = (path if path.is_dir() else path.parent) / CONFIG
    return config if (path.is_dir() or path.name == MODEL) and config.exists() else None


def _recorded_data(run: RunPath) -> tuple[str, Options]:
    """Return the run's data, and the options for reading it that the model's file lacks."""
    config = config_of(run)
    if config is None or not (data := read_record(config).data):
        raise InputError(f"{os.fspath(run)} does not record where its data is. Give DATA.")
    if Path(data).is_absolute() and not Path(data).exists():
        raise InputError(f"The run's data, {data}, is no longer there. Give DATA.")
    stored = read_options(config)
    return data, {
        name: stored[name] for name in ("image_root", "skip_unreadable") if name in stored
    }


def _distinct_names(runs: Sequence[RunPath], methods: list[str]) -> list[str]:
    """Name the runs by method, folder, parent folder or path: the first that tells them apart."""
    files = [model_file(run).absolute() for run in runs]
    paths = [(file.parent if file.name == MODEL else file).resolve() for file in files]
    for names in (
        methods,
        [path.name for path in paths],
        [path.parent.name for path in paths],
        [str(path) for path in paths],
    ):
        if len(set(names)) == len(runs):
            return names
    raise InputError("--against names the same run. Give another, or drop it.")
