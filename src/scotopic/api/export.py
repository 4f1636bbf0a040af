"""`scotopic.export`."""

import os
from dataclasses import asdict, replace
from pathlib import Path

from scotopic.data.seen import LOOKS
from scotopic.errors import EXTRAS, InputError, needs
from scotopic.options.export import destination
from scotopic.runs.bioimageio_files import write_package
from scotopic.runs.files import FORMAT, check_writable
from scotopic.runs.models import IMAGES_SEEN, read_model, run_record
from scotopic.runs.onnx_files import check_installed, trial_images, write_onnx
from scotopic.runs.output import claimed
from scotopic.tasks.table import task_of


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    overwrite: bool = False,
    allow_code: bool = False,
) -> float:
    """Write a run's model to `out`, as an ONNX file or a bioimage.io package.

    `format` is "onnx" or "bioimageio"; by default, the first for an .onnx name and the second for
    a .zip. The ONNX file does what `load(run)` does, for any batch size, height and width. A
    package holds a restorer that takes a file's own numbers, and its name gets .zip if it lacks it.

    Either is written only if onnxruntime agrees with PyTorch. Returns the largest difference
    between their outputs.
    """
    path, format = destination(out, format)
    check_writable(path, overwrite=overwrite)
    write = _export_onnx if format == "onnx" else _export_package
    return write(run, path, overwrite=overwrite, allow_code=allow_code)


def _export_package(
    run: str | os.PathLike[str], path: Path, *, overwrite: bool, allow_code: bool
) -> float:
    task = task_of(run)
    saved = read_model(run, task.blueprint, allow_code=allow_code)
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
    run: str | os.PathLike[str], path: Path, *, overwrite: bool, allow_code: bool
) -> float:
    check_installed()
    task = task_of(run)
    saved = read_model(run, task.blueprint, allow_code=allow_code)
    shape, white, output, metadata = task.interface(saved.blueprint)
    record = replace(run_record(saved.path), data="")
    document = {**saved.document, "format": FORMAT, "record": asdict(record)}
    if seen := document.get(IMAGES_SEEN):  # The file travels, and looks are traces of pictures.
        document[IMAGES_SEEN] = {name: one for name, one in seen.items() if name != LOOKS}
    model = saved.build(task.loaded)
    with claimed(path, overwrite=overwrite):
        return write_onnx(path, model, trial_images(shape, white), output, document, metadata)
