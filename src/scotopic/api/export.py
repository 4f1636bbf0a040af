"""`scotopic.export`."""

import os
from dataclasses import asdict, replace
from pathlib import Path

from scotopic.data.datasets.layouts import Data
from scotopic.errors import EXTRAS, InputError, needs
from scotopic.exporting.bioimageio_files import write_package
from scotopic.exporting.onnx_files import check_installed, seconds_for_one, trial_images, write_onnx
from scotopic.options.export import destination
from scotopic.runs.files import FORMAT, check_writable
from scotopic.runs.legacy.splits import without_embedded_record
from scotopic.runs.models import read_model
from scotopic.runs.output import claimed
from scotopic.tasks.registry import check_own, task_of


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    int8: bool = False,
    data: Data | None = None,
    overwrite: bool = False,
    allow_code: bool = False,
) -> float:
    """Write a run's model to `out`, as an ONNX file or a bioimage.io package.

    `format` is "onnx" or "bioimageio"; by default, the first for an .onnx name and the second for
    a .zip. The ONNX file does what `load(run)` does, for any batch size, height and width; if
    the model uses neighbouring planes, it takes stacks [N, C, Z, H, W]. A package holds a restorer
    that takes a file's own numbers, and its name gets .zip if it lacks it.

    Either is written only if onnxruntime agrees with PyTorch. Returns the largest difference
    between their outputs.

    `int8` then stores a classifier's weights in 8 bits, and writes the file only if it keeps its
    accuracy on validation images of `data`, bright and dark. `data` defaults to the run's own.
    """
    path, format = destination(out, format)
    check_writable(path, overwrite=overwrite)
    check_own(task_of(run), {"int8": int8}, run)
    if data is not None and not int8:
        raise InputError("--data is for checking --int8. Add that, or drop --data.")
    if format == "onnx":
        return _export_onnx(run, path, int8, data, overwrite=overwrite, allow_code=allow_code)
    return _export_package(run, path, overwrite=overwrite, allow_code=allow_code)


def cost_of(run: str | os.PathLike[str], path: Path) -> str:
    """The size and the latency of the ONNX file `path`, which was exported from `run`."""
    task = task_of(run)
    shape, white, *_ = task.interface(read_model(run, task.config, allow_code=True).config)
    what = f"a stack of {shape[1]} planes" if len(shape) == 4 else "an image"
    return (
        f"It has {path.stat().st_size / 1e6:.1f} MB, and takes "
        f"{1000 * seconds_for_one(path, shape, white):,.1f} ms for {what} of "
        f"{shape[-1]}×{shape[-2]} pixels on one core of this machine."
    )


def _export_package(
    run: str | os.PathLike[str], path: Path, *, overwrite: bool, allow_code: bool
) -> float:
    task = task_of(run)
    saved = read_model(run, task.config, allow_code=allow_code)
    if task.packaged is None:
        raise InputError(
            f"A bioimage.io package is for a model that gives images, and {run} was trained to "
            f"{task.name}. Export it as ONNX: name an .onnx file, and give no --format."
        )
    needs("A bioimage.io package", *EXTRAS["bioimageio"])
    check_installed()
    packaged = task.packaged(saved)
    with claimed(path, overwrite=overwrite):
        return write_package(path, packaged)


def _export_onnx(
    run: str | os.PathLike[str],
    path: Path,
    int8: bool,
    data: Data | None,
    *,
    overwrite: bool,
    allow_code: bool,
) -> float:
    check_installed()
    task = task_of(run)
    saved = read_model(run, task.config, allow_code=allow_code)
    shape, white, outputs, metadata = task.interface(saved.config)
    record = asdict(replace(saved.record, data=""))
    document = without_embedded_record(saved.document) | {"format": FORMAT, "record": record}
    model = saved.build(task.exported or task.loaded)
    convert = task.in_int8(saved, data) if int8 and task.in_int8 else None
    with claimed(path, overwrite=overwrite):
        trials = trial_images(shape, white)
        return write_onnx(path, model, trials, outputs, document, metadata, convert)
