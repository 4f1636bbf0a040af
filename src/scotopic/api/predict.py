"""The public function `scotopic.predict`."""

import os
from collections.abc import Iterable, Sequence
from typing import cast

from typing_extensions import TypeVar

from scotopic.api.predictor import Input, Predictor
from scotopic.data.inputs.in_memory import is_pixels
from scotopic.inference.results import Prediction

# The result's type depends on the run's task. For a restorer, the caller annotates the variable
# that receives it.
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
    """Classify or restore images with a trained model, and return the result for each.

    This loads the model on every call. In a loop, use a `Predictor` instead.

    A video gives one row for each sampled frame, and then one for the whole video. A manifest or an
    annotation export may list the files, and needs no labels. If it has bounding boxes, each box is
    classified, and the rows are (path, label, confidence, box). An object detector's output
    (MegaDetector, COCO results or YOLO) gives one row for each box and for each empty frame.

    A restorer writes its files as float32, except that 8-bit pictures become 16-bit PNG files.

    Args:
        run: A run folder, its `model.safetensors`, or a classifier's exported ONNX file.
        paths: One input or a list of them: image files, videos, animations, folders (searched at
            any depth), manifests, PIL images, arrays or tensors. An array holds one image or a
            batch, in RGB order.
        out: For a classifier, a CSV file to write, or a folder for `predictions.csv`. For a
            detector's output, a `.json` file (or a folder, for YOLO) receives that output with the
            labels added. For a restorer, the folder for the restored files.
        min_precision: The fraction of the labels marked `trusted` that should be correct. Default:
            0.95.
        top: How many of the most probable labels to list in each row's `top` attribute.
        every: For videos, the number of seconds between sampled frames.
        min_detection: Skip a detector's boxes whose confidence is below this.
        detector_classes: Classify only the boxes of these categories of the detector.
        bursts: Group frames that were taken at most this many seconds apart. Each row then has a
            `burst` attribute, with one overall label for the group.
        burst_column: Like `bursts`, but group the frames that share a value in this manifest
            column.
        sort: A new folder to copy the files into, with a subfolder for each label.
        link: With `sort`, make symbolic links instead of copies.
        probabilities: Add a column to the CSV file with each class's probability.
        float32: For a restorer, write 8-bit pictures as float TIFF files too, and never clip
            values.
        keep_dtype: For a restorer, round the output to the input's integer type.
        ood_score: Add a column to the CSV file with SharpDRO's out-of-distribution score, which
            needs no labels.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one, and
            otherwise the CPU.
        axes: The order of the axes, such as "ZYX". A restorer needs it for an array that is not a
            single picture. Default: the run's.
        hdf5_dataset: The array to restore in HDF5 or NWB files that hold several.
        white_level: The pixel value that represents full white. Default: the run's.
        box_columns: The manifest columns that hold bounding boxes. A model that was trained on
            boxes refuses whole images unless this is "none".
        path_column: The manifest column that holds the image paths.
        image_root: The folder that a manifest's relative paths start from.
        overwrite: Replace existing files in `out`.
        allow_code: Allow importing the `package.module:factory` model that the run names.

    Returns:
        For a classifier, a list of `Prediction` rows (path, label, confidence), which also have the
            attributes `trusted`, `reason` and `top`. For a restorer given files, a list of (path,
            output) pairs. For a restorer given one array or tensor, a float32 one of the same
            shape, without clipping.

    Raises:
        InputError: An option or an input cannot be used. Unreadable files are reported after the
            rows of the other files have been written.
    """
    settings = {k: v for k, v in locals().items() if k not in ("paths", "out", "overwrite")}
    results = list(Predictor[object](**settings).predict(paths, out, overwrite=overwrite))
    return cast(Results, results[0] if results and is_pixels(results[0]) else results)
