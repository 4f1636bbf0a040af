"""Export a trained model, for use without scotopic."""

import os
from dataclasses import asdict, replace
from pathlib import Path

from scotopic.data.datasets.layouts import Data
from scotopic.errors import EXTRAS, InputError, require_packages
from scotopic.exporting.bioimageio_files import write_package
from scotopic.exporting.onnx_files import (
    check_installed,
    synthetic_batches,
    time_one_image,
    write_onnx,
)
from scotopic.options.export import quantization_bits, resolve_destination
from scotopic.runs.files import FORMAT, check_writable
from scotopic.runs.legacy.splits import without_embedded_record
from scotopic.runs.models import read_model
from scotopic.runs.output import lock_output_file
from scotopic.tasks.registry import check_task_options, task_of


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    int8: bool = False,
    int4: bool = False,
    data: Data | None = None,
    overwrite: bool = False,
    allow_code: bool = False,
) -> float:
    """Write a run's model as an ONNX file or a bioimage.io package.

    The ONNX file computes what `load(run)` does, for any batch size, height and width. If the
    model uses neighbouring planes, it takes stacks [N, C, Z, H, W]. A package holds a restorer
    that takes images in the units of the training files. Nothing is written unless onnxruntime
    reproduces PyTorch's outputs.

    Args:
        run: A run folder, or its model file.
        out: The file to write. A package's name gets .zip if it lacks that.
        format: "onnx" or "bioimageio". By default, an .onnx name gives the first and a .zip name
            the second.
        int8: Store a classifier's large layers in 8 bits. The file is written only if accuracy
            on validation images, as given and darkened, falls by at most 2 points.
        int4: Store a transformer classifier's large layers in 4 bits, which is half the size of
            `int8` and as fast. Accuracy may fall by at most 4 points.
        data: The labelled images for that check. The default is the run's own data.
        overwrite: Replace `out` if it exists.
        allow_code: Import the model's code if the run names a `package.module:factory`.

    Returns:
        The largest difference between the outputs of onnxruntime and PyTorch, before quantizing.
    """
    path, format = resolve_destination(out, format)
    bits = quantization_bits(int8=int8, int4=int4, has_data=data is not None)
    check_writable(path, overwrite=overwrite)
    check_task_options(task_of(run), {"int8": int8, "int4": int4}, run)
    if format == "onnx":
        return _export_onnx(run, path, bits, data, overwrite=overwrite, allow_code=allow_code)
    return _export_package(run, path, overwrite=overwrite, allow_code=allow_code)


def describe_size_and_latency(run: str | os.PathLike[str], path: Path) -> str:
    """Time the ONNX file `path`, exported from `run`, and describe its size and latency."""
    task = task_of(run)
    shape, white, *_ = task.interface(read_model(run, task.config, allow_code=True).config)
    what = f"a stack of {shape[1]} planes" if len(shape) == 4 else "an image"
    return (
        f"The file has {path.stat().st_size / 1e6:.1f} MB, and takes "
        f"{1000 * time_one_image(path, shape, white):,.1f} ms for {what} of "
        f"{shape[-1]}×{shape[-2]} pixels on one core of this machine."
    )


def _export_package(
    run: str | os.PathLike[str], path: Path, *, overwrite: bool, allow_code: bool
) -> float:
    """Write a restorer as a bioimage.io package at `path`.

    Return the largest difference between the outputs of onnxruntime and PyTorch.
    """
    task = task_of(run)
    saved = read_model(run, task.config, allow_code=allow_code)
    if task.packaged is None:
        raise InputError(
            f"A bioimage.io package is for a model that gives images, and {run} was trained to "
            f"{task.name}. Export it as ONNX: name an .onnx file, and give no --format."
        )
    require_packages("A bioimage.io package", *EXTRAS["bioimageio"])
    check_installed()
    packaged = task.packaged(saved)
    with lock_output_file(path, overwrite=overwrite):
        return write_package(path, packaged)


def _export_onnx(
    run: str | os.PathLike[str],
    path: Path,
    bits: int | None,
    data: Data | None,
    *,
    overwrite: bool,
    allow_code: bool,
) -> float:
    """Write the model of `run` as the ONNX file `path`, quantized to `bits` unless that is None.

    `data` holds labelled images for checking the quantized model's accuracy. Return the largest
    difference between the outputs of onnxruntime and PyTorch, before quantizing.
    """
    check_installed()
    task = task_of(run)
    saved = read_model(run, task.config, allow_code=allow_code)
    shape, white, outputs, metadata = task.interface(saved.config)
    record = asdict(replace(saved.record, data=""))
    document = without_embedded_record(saved.document) | {"format": FORMAT, "record": record}
    model = saved.build(task.exported or task.loaded)
    convert = task.quantizer(saved, data, bits) if bits and task.quantizer else None
    with lock_output_file(path, overwrite=overwrite):
        trials = synthetic_batches(shape, white)
        return write_onnx(path, model, trials, outputs, document, metadata, convert)
