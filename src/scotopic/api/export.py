"""`scotopic.export`."""

import json
import os
from dataclasses import asdict
from pathlib import Path

from scotopic.api.audit.subjects import run_record
from scotopic.errors import InputError
from scotopic.models.classifier import LoadedClassifier
from scotopic.models.restorer import LoadedRestorer
from scotopic.options.train import RESTORE
from scotopic.runs.classifiers import read_model
from scotopic.runs.files import check_writable
from scotopic.runs.model_files import restores
from scotopic.runs.onnx_files import check_installed, trial_images, write_onnx
from scotopic.runs.restorers import SavedRestorer, read_restorer


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    allow_code: bool = False,
) -> float:
    """Write a run's model to the ONNX file `out`, with its preprocessing inside the graph.

    The graph does what `load(run)` does, for any batch size, height and width. The file is written
    only if onnxruntime agrees with PyTorch. Returns the largest difference between their outputs.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() != ".onnx":
        raise InputError(f"The model is written as ONNX, and --out is {path}. Name an .onnx file.")
    check_writable(path, overwrite=overwrite)
    check_installed()
    if restores(run):
        return _export_restorer(read_restorer(run, allow_code=allow_code), path)
    saved = read_model(run, allow_code=allow_code)
    model, blueprint = saved.build(LoadedClassifier), saved.blueprint
    document = {
        "task": "classify",
        "blueprint": asdict(blueprint),
        "training": saved.training,
        "seen": saved.seen,
        "counts": asdict(saved.counts),
        "reading": saved.reading,
        "record": asdict(run_record(saved.path)),
    }
    trials = trial_images(blueprint.shape, blueprint.white)
    return write_onnx(
        path, model, trials, "logits", document, {"classes": json.dumps(model.classes)}
    )


def _export_restorer(saved: SavedRestorer, path: Path) -> float:
    blueprint = saved.blueprint
    document = {"task": RESTORE, "blueprint": asdict(blueprint), "training": saved.training}
    trials = trial_images((blueprint.channels, 64, 64), blueprint.inputs.white)
    return write_onnx(path, saved.build(LoadedRestorer), trials, "restored", document, {})
