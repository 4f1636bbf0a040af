"""`scotopic.predict`."""

import os
from collections.abc import Iterable, Sequence
from typing import cast

from typing_extensions import TypeVar

from scotopic.api.predictor import Input, Predictor
from scotopic.data.inputs.in_memory import is_pixels
from scotopic.inference.results import Prediction

# It depends on the run's task, so a restorer's caller annotates the variable that takes it.
Results = TypeVar("Results", default=list[Prediction])


def predict(  # type: ignore[type-var]
    run: str | os.PathLike[str],
    paths: Input | Iterable[Input],
    out: str | os.PathLike[str] | None = None,
    *,
    min_precision: float | None = None,
    top: int | None = None,
    every: float | None = None,
    min_detection: float | None = None,
    detector_classes: Sequence[str] | None = None,
    bursts: float | None = None,
    burst_column: str | None = None,
    sort: str | os.PathLike[str] | None = None,
    link: bool = False,
    probabilities: bool = False,
    float32: bool = False,
    keep_dtype: bool = False,
    ood_score: bool = False,
    device: str | None = None,
    axes: str | None = None,
    hdf5_dataset: str | None = None,
    white_level: float | None = None,
    box_columns: str | Sequence[str] | None = None,
    path_column: str | None = None,
    image_root: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    allow_code: bool = False,
) -> Results:
    """Label images, and return a `Prediction` (path, label, confidence) for each.

    This loads the model on every call. In a loop, use a `Predictor`.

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

    A detector's output, from MegaDetector, as COCO results or from YOLO, gives a row for each box
    and each empty frame. If `out` is a .json file, or for YOLO a folder, it is that output again,
    with the labels. `bursts` or `burst_column` give each row a `burst`, with one verdict on all its
    frames. `sort` copies the files into a folder for each label.

    A restorer writes each image into the folder `out` instead, and gives (path, output) for each.
    Files are written as float32, and 8-bit pictures as 16-bit PNG. `float32` writes those as floats
    too, in TIFF files, and never clips. `keep_dtype` rounds to the input's integer type instead.
    `hdf5_dataset` names the array to restore in HDF5 or NWB files that hold several.

    A restorer also takes one array or tensor, and returns one of the same shape with the values of
    `float32`. Unless it is one picture, name its `axes`, such as "ZYX".
    """
    settings = {k: v for k, v in locals().items() if k not in ("paths", "out", "overwrite")}
    results = list(Predictor[object](**settings).predict(paths, out, overwrite=overwrite))
    return cast(Results, results[0] if results and is_pixels(results[0]) else results)
