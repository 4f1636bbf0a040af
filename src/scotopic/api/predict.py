"""`scotopic.predict`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from scotopic.data.decode import decode
from scotopic.data.folders import images_under
from scotopic.data.pixels import conform, describe_shape, storable, to_unit
from scotopic.data.split import chunk_size
from scotopic.errors import InputError
from scotopic.runs.predictions import Prediction, write_predictions
from scotopic.runs.weights import load
from scotopic.training.device import choose_device


def predict(
    run: str | os.PathLike[str],
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    device: str | None = None,
    overwrite: bool = False,
) -> list[Prediction]:
    """Label image files, and the images at any depth in folders: (path, label, confidence).

    `out` is a CSV file to write, or a folder for `predictions.csv`. Files that cannot be read are
    named in an `InputError`, after the other files' rows have been written.
    """
    device = choose_device(device or "auto")
    model = load(run).to(device)
    files = _files([paths] if isinstance(paths, str | os.PathLike) else paths)
    table = None if out is None else _table(Path(out).expanduser(), overwrite)
    shape = model.blueprint.shape
    predictions: list[Prediction] = []
    problems = []
    for start in range(0, len(files), chunk_size(shape)):
        names, images = [], []
        for file in files[start : start + chunk_size(shape)]:
            try:
                images.append(_image(file, shape))
                names.append(str(file))
            except InputError as error:
                problems.append(str(error))
        if images:
            with torch.no_grad():
                confidences, labels = model(torch.stack(images).to(device)).softmax(1).max(1)
            classes = [model.classes[label] for label in labels.tolist()]
            predictions += map(Prediction, names, classes, confidences.tolist())
    if table and predictions:
        table.parent.mkdir(parents=True, exist_ok=True)
        write_predictions(table, predictions)
    if problems:
        kept = [f"The other {len(predictions):,} rows are in {table}."] if table else []
        raise InputError("\n".join(problems + kept * bool(predictions)))
    return predictions


def _files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    files = []
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Give image files, or folders of them.")
        found = images_under(path) if path.is_dir() else [path]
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


def _image(file: Path, shape: Sequence[int]) -> Tensor:
    pixels = storable(decode(file), str(file))
    fitted = conform(pixels, shape)
    if fitted is None:
        raise InputError(
            f"{file} is {describe_shape(pixels.shape)}, but the model was trained on "
            f"{describe_shape(shape)}. Convert it to match."
        )
    return to_unit(fitted)
