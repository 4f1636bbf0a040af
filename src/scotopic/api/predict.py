"""`scotopic.predict`."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from scotopic.data.decode import ImageFile
from scotopic.data.images import FileImages
from scotopic.data.reading import Reading
from scotopic.data.split import Split, chunk_size
from scotopic.data.store import stored, survey
from scotopic.data.walk import files_under, images_among
from scotopic.data.white import for_model
from scotopic.errors import InputError
from scotopic.models.classifier import Classifier
from scotopic.options.checks import all_checked
from scotopic.options.data import DATA_OPTIONS, data_options
from scotopic.runs.predictions import Prediction, write_predictions
from scotopic.runs.weights import read_model
from scotopic.training.device import choose_device

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 256


def predict(
    run: str | os.PathLike[str],
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    device: str | None = None,
    axes: str | None = None,
    white_level: float | None = None,
    overwrite: bool = False,
    allow_code: bool = False,
) -> list[Prediction]:
    """Label image files, and the images at any depth in folders: (path, label, confidence).

    `out` is a CSV file to write, or a folder for `predictions.csv`. Files that cannot be read are
    named in an `InputError`, after the other files' rows have been written. `axes` and
    `white_level` default to the run's.
    """
    given = all_checked({"axes": axes, "white_level": white_level}, DATA_OPTIONS)
    device = choose_device(device or "auto")
    saved = read_model(run, allow_code=allow_code)
    reading = Reading(data_options({"axes": saved.reading.get("axes")} | given))
    files = _files([paths] if isinstance(paths, str | os.PathLike) else paths, reading)
    table = None if out is None else _table(Path(out).expanduser(), overwrite)
    model = saved.build(Classifier).to(device)
    predictions: list[Prediction] = []
    problems: list[str] = []
    step = min(_MOST_AT_ONCE, 4 * chunk_size(model.blueprint.shape))
    for start in range(0, len(files), step):
        split = _decoded(files[start : start + step], model, reading)
        problems += split.store.failures().values()
        if len(split):
            predictions += _labelled(
                for_model(split, model.blueprint.white, reading), model, device
            )
    for note in {problem.kind: problem for problem in reversed(reading.problems)}.values():
        log.warning(str(note))
    if table and predictions:
        table.parent.mkdir(parents=True, exist_ok=True)
        write_predictions(table, predictions)
    if problems:
        kept = [f"The other {len(predictions):,} rows are in {table}."] if table else []
        raise InputError("\n".join(problems + kept * bool(predictions)))
    return predictions


def _decoded(files: list[str], model: Classifier, reading: Reading) -> Split:
    """The usable ones among `files`, by the very steps that training took."""
    channels, height, width = model.blueprint.shape
    images = FileImages(list(map(ImageFile, files)), None, reading.options.axes)
    store = stored(images, survey(images, reading), (channels, height, width), reading)
    rows = np.flatnonzero(store.facts["usable"])
    return Split(store, rows, torch.zeros(len(rows), dtype=torch.long), (), {})


@torch.no_grad()
def _labelled(split: Split, model: Classifier, device: str) -> Iterable[Prediction]:
    logits = torch.cat([model(split.images(ids).to(device)) for ids in split.chunks()])
    confidences, labels = logits.softmax(1).max(1)
    classes = [model.classes[label] for label in labels.tolist()]
    return map(Prediction, split.names(np.ones(len(split), bool)), classes, confidences.tolist())


def _files(paths: Iterable[str | os.PathLike[str]], reading: Reading) -> list[str]:
    files = []
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Give image files, or folders of them.")
        found = (
            images_among(list(files_under(path)), path, reading) if path.is_dir() else [str(path)]
        )
        if not found:
            raise InputError(f"{path} holds no images. Give image files, or folders of them.")
        files += found
    if not files:
        raise InputError("There is nothing to label. Give image files, or folders of them.")
    return files


def _table(out: Path, overwrite: bool) -> Path:
    if out.is_dir() or not out.suffix:
        out /= "predictions.csv"
    if out.suffix.lower() != ".csv":
        raise InputError(f"Predictions are CSV, and --out is {out}. Name a .csv file or a folder.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Add --overwrite, or choose another --out.")
    existing = next(folder for folder in out.absolute().parents if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that you may write to. Choose another --out.")
    return out
