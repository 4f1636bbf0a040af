"""`scotopic.predict`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from scotopic.data.context import LoadContext
from scotopic.data.given_pixels import is_pixels
from scotopic.errors import InputError
from scotopic.options.checks import all_checked
from scotopic.options.data import DATA_OPTIONS, data_options
from scotopic.options.using import PREDICT_OPTIONS
from scotopic.runs.models import SavedModel, read_model
from scotopic.runs.onnx_files import opened_export
from scotopic.tasks.base import PredictionRequest
from scotopic.tasks.table import check_own, task_of
from scotopic.training.device import choose_device
from scotopic.training.memory import explaining_memory


def predict(
    run: str | os.PathLike[str],
    paths: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    min_precision: float | None = None,
    top: int | None = None,
    every: float | None = None,
    probabilities: bool = False,
    float32: bool = False,
    ood_score: bool = False,
    device: str | None = None,
    axes: str | None = None,
    white_level: float | None = None,
    box_columns: str | Sequence[str] | None = None,
    path_column: str | None = None,
    image_root: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    allow_code: bool = False,
) -> Any:
    """Label images: a row (path, label, confidence) for each.

    `run` is a run folder, or a classifier's exported ONNX file. `paths` are image files, videos,
    animations, folders of them at any depth, PIL images, arrays or tensors: one, or a list. An
    array is one image or a batch, in RGB order. A clip gives a row for a frame `every` so many
    seconds, and then one for the whole.

    A row also has the attributes `trusted`, `reason` and `top`. About `min_precision` of the
    trusted labels are right, and `top` lists that many of the likeliest as (label, confidence).

    `out` is a CSV file to write, or a folder for `predictions.csv`; `probabilities` adds a column
    to it for each class, and `ood_score` one for SharpDRO's label-free OOD score. Files that cannot
    be read are named in an `InputError`, after the other files' rows have been written. `axes` and
    `white_level` default to the run's.

    A manifest or an annotation export lists files too, and needs no labels. If it has boxes, each
    is labelled, and the rows are (path, label, confidence, box). A model that was trained on boxes
    refuses whole frames, unless `box_columns` is "none".

    A restorer writes each image into the folder `out` instead, and gives (path, output) for each.
    `float32` keeps its values unrounded and unclipped, in TIFF files.

    A restorer also takes one array or tensor, and returns one of the same shape with the values of
    `float32`. Unless it is one picture, name its `axes`, such as "ZYX".
    """
    answers = list(predictions(**locals()))
    return answers[0] if answers and is_pixels(answers[0]) else answers


def predictions(
    run: str | os.PathLike[str],
    paths: Any,
    out: str | os.PathLike[str] | None,
    *,
    min_precision: float | None,
    top: int | None,
    every: float | None,
    probabilities: bool,
    float32: bool,
    ood_score: bool,
    device: str | None,
    axes: str | None,
    white_level: float | None,
    box_columns: str | Sequence[str] | None,
    path_column: str | None,
    image_root: str | os.PathLike[str] | None,
    overwrite: bool,
    allow_code: bool,
) -> Iterator[Any]:
    """The rows of `predict` as they are written, with none of them held."""
    of_tables = {"box_columns": box_columns, "path_column": path_column, "image_root": image_root}
    given = all_checked({"axes": axes, "white_level": white_level, **of_tables}, DATA_OPTIONS)
    own = all_checked({"min_precision": min_precision, "top": top, "every": every}, PREDICT_OPTIONS)
    switches = {"probabilities": probabilities, "float32": float32, "ood_score": ood_score}
    graph, task, file = None, task_of(run), Path(run).expanduser()
    if file.suffix.lower() == ".onnx" and not file.is_dir():
        if device not in (None, "auto", "cpu"):
            raise InputError(f"An ONNX file runs on the CPU. Drop --device {device}.")
        graph, document = opened_export(file, task.name)
        saved, device = SavedModel.of(file, {}, document, task.blueprint), "cpu"
    else:
        device = choose_device(device or "auto")
        saved = read_model(run, task.blueprint, allow_code=allow_code)
    check_own(task, switches | given | own, run)
    context = LoadContext(data_options({"axes": saved.data_options.get("axes")} | given))
    path, on = None if out is None else Path(out).expanduser(), [k for k in switches if switches[k]]
    request = PredictionRequest(paths, path, context, device, overwrite, on, own, graph)

    def rows() -> Iterator[Any]:
        with explaining_memory():
            yield from task.predict(saved, request)

    return rows()
