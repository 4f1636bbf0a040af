"""The public class `scotopic.Predictor`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeAlias, Union

import numpy as np
from PIL.Image import Image
from typing_extensions import TypeVar

from scotopic.devices.memory import explain_out_of_memory
from scotopic.errors import InputError
from scotopic.exporting.onnx_metadata import opened_export
from scotopic.inference.backend import Backend, PredictSettings, Serving
from scotopic.inference.results import Prediction
from scotopic.options.checks import validate_options
from scotopic.options.data import DATA_OPTIONS, data_options
from scotopic.options.predict_and_review import PREDICT_OPTIONS
from scotopic.runs.models import SavedModel, read_model
from scotopic.tasks.registry import check_task_options, serving_of_export, task_of

if TYPE_CHECKING:
    from torch import Tensor

Array = np.ndarray[tuple[int, ...], np.dtype[np.generic]]
Input: TypeAlias = Union[str, os.PathLike[str], Image, Array, "Tensor"]
Result = TypeVar("Result", default=Prediction)


class Predictor(Generic[Result]):
    """A trained model that is loaded once and can then be applied to any number of images.

    A classifier returns a `Prediction` for each image. A restorer returns an array or a tensor,
    like its input. To tell a type checker so, write `Predictor[torch.Tensor](run)`.

    Args:
        run: A run folder, its `model.safetensors`, or a classifier's exported ONNX file.
        min_precision: The fraction of the labels marked `trusted` that should be correct. Default:
            0.95.
        top: How many of the most probable labels to list for each image.
        every: For videos, the number of seconds between sampled frames.
        min_detection: Skip an object detector's boxes whose confidence is below this.
        detector_classes: Classify only the boxes of these categories of the detector.
        bursts: Give one overall label to frames that were taken at most this many seconds apart.
        burst_column: Give one overall label to frames that share a value in this manifest column.
        sort: A new folder that `predict` copies the files into, with a subfolder for each label.
        link: With `sort`, make symbolic links instead of copies.
        probabilities: Add a column with each class's probability to the table that `predict`
            writes.
        float32: Write all restored files as floats, even 8-bit pictures, and never clip them.
        keep_dtype: Round restored files to the input's integer type, which loses precision.
        ood_score: Add a column with SharpDRO's out-of-distribution score, which needs no labels, to
            the table that `predict` writes.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one, and
            otherwise the CPU.
        axes: The order of the axes in arrays and files, such as "YXC" or "ZYX". It overrides a
            file's own metadata.
        hdf5_dataset: The array to restore in HDF5 or NWB files that hold several.
        white_level: The pixel value that represents full white. Default: the run's.
        box_columns: The manifest columns that hold bounding boxes. Give "none" if the images are
            already cropped to their objects.
        path_column: The manifest column that holds the image paths.
        image_root: The folder that a manifest's relative paths start from.
        allow_code: Allow importing the `package.module:factory` model that the run names.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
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
        allow_code: bool = False,
    ) -> None:
        tables = {"box_columns": box_columns, "path_column": path_column, "image_root": image_root}
        pixels = {"axes": axes, "hdf5_dataset": hdf5_dataset, "white_level": white_level}
        reading = validate_options(pixels | tables, DATA_OPTIONS)
        answers = {"min_precision": min_precision, "top": top, "every": every}
        boxes = {"min_detection": min_detection, "detector_classes": detector_classes}
        frames = {"bursts": bursts, "burst_column": burst_column, "sort": sort and os.fspath(sort)}
        predict_options = validate_options(answers | boxes | frames, PREDICT_OPTIONS)
        switches = {"probabilities": probabilities, "ood_score": ood_score, "link": link}
        switches |= {"float32": float32, "keep_dtype": keep_dtype}
        graph, file = None, Path(run).expanduser()
        if file.suffix.lower() == ".onnx" and not file.is_dir():
            if device not in (None, "auto", "cpu"):
                raise InputError(f"An ONNX file runs on the CPU. Drop --device {device}.")
            graph, document = opened_export(file)
            task, serving = serving_of_export(document.get("task"), file)
            saved, device = SavedModel.of(file, {}, document, serving.config), "cpu"
        else:
            from scotopic.devices.device import choose_device  # It imports torch.

            task = full_task = task_of(run)
            serving, device = (
                Serving(full_task.config, full_task.backend),
                choose_device(device or "auto"),
            )
            saved = read_model(run, serving.config, allow_code=allow_code)
        check_task_options(task, switches | reading | predict_options, run)
        inherited = {name: saved.data_options.get(name) for name in ("axes", "hdf5_dataset")}
        data = data_options(inherited | reading)
        switched_on = [name for name in switches if switches[name]]
        settings = PredictSettings(
            data, device, switched_on, predict_options, graph, axes is not None
        )
        with explain_out_of_memory():
            self._backend: Backend[Result] = serving.backend(saved, settings)

    def __call__(self, image: Input) -> Result:
        """Return the result for one image: a path, a PIL image, an array or a tensor, in RGB."""
        results = list(islice(self.stream([image]), 2))
        if len(results) != 1:
            raise InputError(
                "A predictor is called on one image. For a batch, a clip or a folder, use its "
                "method stream."
            )
        return results[0]

    def stream(self, frames: Input | Iterable[Input]) -> Iterator[Result]:
        """Yield one result for each frame of a video, a folder, a batch or any iterable of images.

        With an iterator, such as a live camera, each result is yielded before the next frame is
        requested. A frame that cannot be used raises an `InputError`.
        """
        with explain_out_of_memory():
            yield from self._backend.frames(frames)

    def predict(
        self,
        paths: Input | Iterable[Input],
        out: str | os.PathLike[str] | None = None,
        *,
        overwrite: bool = False,
    ) -> Iterator[Result]:
        """Apply the model as `scotopic.predict` does, but yield the results one by one.

        This is a generator, so `out` is written only as you iterate over it.
        """
        with explain_out_of_memory():
            path = None if out is None else Path(out).expanduser()
            yield from self._backend.run(paths, path, overwrite=overwrite)


def predict_and_print(
    predictor: Predictor[Result], paths: Sequence[Path], out: Path, *, overwrite: bool
) -> None:
    """Apply `predictor` to `paths`, write the results to `out`, and print a summary of them."""
    predictor._backend.print_results(predictor.predict(paths, out, overwrite=overwrite), out)
