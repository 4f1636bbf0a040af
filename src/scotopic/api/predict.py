"""`scotopic.predict`."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from scotopic.api.restoration.predict import Restored, restore_files
from scotopic.data.reading import Reading, progress_bar
from scotopic.data.split import Split
from scotopic.data.stream import Failures, Paths, checked_paths, decoded, image_files
from scotopic.errors import InputError
from scotopic.evaluation.diagnosis.ood import label_free_scores
from scotopic.models.classifier import Classifier
from scotopic.models.restorer import Restorer
from scotopic.options.checks import all_checked
from scotopic.options.data import DATA_OPTIONS, data_options
from scotopic.runs.classifiers import read_model
from scotopic.runs.files import check_writable
from scotopic.runs.model_files import restores
from scotopic.runs.predictions import Columns, Prediction, decimals, digits, table_at
from scotopic.runs.restorers import read_restorer
from scotopic.training.device import choose_device

log = logging.getLogger(__name__)


def predict(
    run: str | os.PathLike[str],
    paths: Paths,
    out: str | os.PathLike[str] | None = None,
    *,
    probabilities: bool = False,
    float32: bool = False,
    ood_score: bool = False,
    device: str | None = None,
    axes: str | None = None,
    white_level: float | None = None,
    overwrite: bool = False,
    allow_code: bool = False,
) -> list[Prediction | Restored]:
    """Label image files, and the images at any depth in folders: (path, label, confidence).

    `out` is a CSV file to write, or a folder for `predictions.csv`; `probabilities` adds a column
    to it for each class, and `ood_score` one for the label-free OOD score. Files that cannot be
    read are named in an `InputError`, after the other files' rows have been written. `axes` and
    `white_level` default to the run's.

    A restorer writes each image into the folder `out` instead, and gives (path, output) for each.
    `float32` keeps its values unrounded and unclipped, in TIFF files.
    """
    return list(predictions(**locals()))


def predictions(
    run: str | os.PathLike[str],
    paths: Paths,
    out: str | os.PathLike[str] | None,
    *,
    probabilities: bool,
    float32: bool,
    ood_score: bool,
    device: str | None,
    axes: str | None,
    white_level: float | None,
    overwrite: bool,
    allow_code: bool,
) -> Iterator[Prediction | Restored]:
    """The rows of `predict` as they are written, with none of them held."""
    given = all_checked({"axes": axes, "white_level": white_level}, DATA_OPTIONS)
    if restores(run):
        if probabilities or ood_score or out is None:
            raise InputError("This model restores images. Give --out a folder, and no columns.")
        restorer = read_restorer(run, allow_code=allow_code)
        reading = Reading(data_options({"axes": restorer.reading.get("axes")} | given))
        network = restorer.build(Restorer).to(choose_device(device or "auto"))
        folder = Path(out).expanduser()
        yield from restore_files(
            network, paths, folder, reading, float32=float32, overwrite=overwrite
        )
        return
    if float32:
        raise InputError("--float32 is for a model that restores images. Drop it.")
    if probabilities and out is None:
        raise InputError("The probabilities are columns of the table. Give out a .csv file.")
    if ood_score and out is None:
        raise InputError("The OOD score is a column of the table. Give out a .csv file.")
    device = choose_device(device or "auto")
    saved = read_model(run, allow_code=allow_code)
    reading = Reading(data_options({"axes": saved.reading.get("axes")} | given))
    failures, count = Failures(), 0
    files = image_files(checked_paths(paths), reading, failures)
    table = None if out is None else _table(Path(out).expanduser(), overwrite)
    model = saved.build(Classifier).to(device)
    channels, height, width = saved.blueprint.shape
    parts = decoded(files, (channels, height, width), saved.blueprint.white, reading, failures)
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar())
        task, append = bar.add_task("labelling", total=None), None
        for split in parts:
            rows, columns = _labelled(split, model, device, probabilities)
            if ood_score:
                scores = [label_free_scores(model, split.images(ids)) for ids in split.chunks()]
                columns = {**columns, "ood_score": decimals(torch.cat(scores).tolist())}
            if table and not count:  # Without a single row, an earlier table is left alone.
                table.parent.mkdir(parents=True, exist_ok=True)
                append = stack.enter_context(table_at(table))
            if append:
                append(columns)
            count += len(rows)
            bar.update(task, description=f"labelled {count:,} images")
            yield from rows
    for note in reading.notes:
        log.warning(note)
    failures.check(*[f"The other {count:,} rows are in {table}."] * bool(append))


@torch.inference_mode()
def _labelled(
    split: Split, model: Classifier, device: str, probabilities: bool
) -> tuple[list[Prediction], Columns]:
    logits = torch.cat([model(split.images(ids).to(device)) for ids in split.chunks()])
    shares = logits.cpu().double().softmax(1)
    confidences, places = (one.tolist() for one in shares.max(1))
    names, labels = split.names(np.ones(len(split), bool)), [model.classes[n] for n in places]
    columns = {"path": names, "label": labels, "confidence": decimals(confidences)}
    if probabilities:
        each = dict(zip(model.classes, shares.T.tolist(), strict=True))
        order = model.blueprint.given_classes or model.classes
        columns |= {f"p_{name}": digits(each[name]) for name in order}
    return list(map(Prediction, names, labels, confidences)), columns


def _table(out: Path, overwrite: bool) -> Path:
    if out.is_dir() or not out.suffix:
        out /= "predictions.csv"
    if out.suffix.lower() != ".csv":
        raise InputError(f"Predictions are CSV, and --out is {out}. Name a .csv file or a folder.")
    check_writable(out, overwrite=overwrite)
    return out
