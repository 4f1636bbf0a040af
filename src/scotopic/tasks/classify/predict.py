"""Label image files and crops, and write the rows as they come."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scotopic.data.annotations.cropping import Cropping, cropping_in
from scotopic.data.annotations.rows import CORNERS, Corners
from scotopic.data.context import LoadContext, progress_bar
from scotopic.data.images import FileImages
from scotopic.data.inputs import Failures, files_to_label
from scotopic.data.layouts.manifest import is_manifest, list_manifest
from scotopic.data.manifests.sizes import frames_of, in_pixels
from scotopic.data.split import Split
from scotopic.data.stream import decoded
from scotopic.diagnosis.ood import label_free_scores
from scotopic.errors import InputError, some
from scotopic.evaluation.eval_set import gpu_batch_size
from scotopic.options.data import data_options
from scotopic.runs.files import check_writable
from scotopic.runs.models import SavedModel, run_record
from scotopic.runs.output import claimed
from scotopic.runs.predictions import Columns, decimals, digits, table_at
from scotopic.tasks.base import PredictionRequest
from scotopic.tasks.classify.blueprint import Blueprint
from scotopic.tasks.classify.model import Classifier
from scotopic.training.memory import Halving

log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    path: str
    label: str
    confidence: float


class BoxPrediction(NamedTuple):
    path: str
    label: str
    confidence: float
    box: Corners | None  # In pixels of the upright image.


def predict(
    saved: SavedModel[Blueprint], request: PredictionRequest
) -> Iterator[Prediction | BoxPrediction]:
    context, device = request.context, request.device
    probabilities, ood_score = (name in request.switches for name in ("probabilities", "ood_score"))
    if probabilities and request.out is None:
        raise InputError("The probabilities are columns of the table. Give out a .csv file.")
    if ood_score and request.out is None:
        raise InputError("The OOD score is a column of the table. Give out a .csv file.")
    failures, count, halving = Failures(), 0, Halving()
    cropping = _cropping(saved)
    files, boxed = files_to_label(request.paths, saved.data_options, cropping, context, failures)
    table = request.out and _table(request.out, request.overwrite)
    model = saved.build(Classifier).to(device)
    channels, height, width = saved.blueprint.shape
    parts = decoded(
        files,
        (channels, height, width),
        saved.blueprint.levels,
        context,
        failures,
        saved.blueprint.proportions,
    )
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar())
        task, append = bar.add_task("labelling", total=None), None
        for split in parts:
            rows, columns = _labelled(split, model, device, halving, probabilities)
            boxes = _boxes(split) if boxed else []
            if boxed:
                columns = {**columns, **_box_columns(boxes)}
            if ood_score:
                scores = [label_free_scores(model, split.images(ids)) for ids in split.chunks()]
                columns = {**columns, "ood_score": decimals(torch.cat(scores).tolist())}
            if table and not count:  # Without a single row, an earlier table is left alone.
                stack.enter_context(claimed(table, overwrite=request.overwrite))
                append = stack.enter_context(table_at(table))
            if append:
                append(columns)
            count += len(rows)
            bar.update(task, description=f"labelled {count:,} images")
            yield from (
                (BoxPrediction(*r, b) for r, b in zip(rows, boxes, strict=True)) if boxed else rows
            )
    for note in context.notes:
        log.warning(note)
    failures.check(*[f"The other {count:,} rows are in {table}."] * bool(append))


def _cropping(saved: SavedModel[Blueprint]) -> Cropping | None:
    """As recorded; or for a model of format 1, from the table that it trained on."""
    if saved.document.get("cropping"):
        return saved.entry("cropping", Cropping)
    with suppress(InputError):
        if saved.document.get("format") == 1 and (data := run_record(saved.path).data):
            context = LoadContext(data_options(saved.data_options | {"skip_unreadable": True}))
            if is_manifest(Path(data), context):
                train = list_manifest(Path(data), context).get("train")
                if train and isinstance(train.images, FileImages):
                    return cropping_in(train.images.files, train.images.axes)
    return None


def print_predictions(rows: Iterable[Prediction], out: Path) -> None:
    counts = Counter(row.label for row in rows)
    commonest = some(f"{label} ({count:,})" for label, count in counts.most_common())
    print(f"Labelled {counts.total():,} image{'s' * (counts.total() != 1)}: {commonest}.")
    print(f"Predictions: {out}")


@torch.inference_mode()
def _labelled(
    split: Split, model: Classifier, device: str, halving: Halving, probabilities: bool
) -> tuple[list[Prediction], Columns]:
    def logits_of(ids: Tensor) -> Tensor:
        views = (split.images(ids), *split.ends(ids))
        return torch.stack([model(view.to(device)) for view in views]).mean(0).cpu()

    batches: Iterable[Tensor] = split.chunks()
    if device != "cpu":
        batches = torch.arange(len(split)).split(gpu_batch_size(split.shape))
    logits = torch.cat([part for ids in batches for part in halving.map(logits_of, ids)])
    shares = logits.double().softmax(1)
    confidences, places = (one.tolist() for one in shares.max(1))
    names, labels = split.names(np.ones(len(split), bool)), [model.classes[n] for n in places]
    columns = {"path": names, "label": labels, "confidence": decimals(confidences)}
    if probabilities:
        each = dict(zip(model.classes, shares.T.tolist(), strict=True))
        order = model.blueprint.given_classes or model.classes
        columns |= {f"p_{name}": digits(each[name]) for name in order}
    return list(map(Prediction, names, labels, confidences)), columns


def _boxes(split: Split) -> list[Corners | None]:
    images = split.store.images
    assert isinstance(images, FileImages)
    files = [images.files[row] for row in split.rows.tolist()]
    frames = frames_of((file.path for file in files), images.axes)
    return [file.box and in_pixels(file.box, frames[file.path])[:4] for file in files]


def _box_columns(boxes: list[Corners | None]) -> Columns:
    return {
        name: [f"{round(box[side], 2):.10g}" if box else "" for box in boxes]
        for side, name in enumerate(CORNERS)
    }


def _table(out: Path, overwrite: bool) -> Path:
    if out.is_dir() or not out.suffix:
        out /= "predictions.csv"
    if out.suffix.lower() != ".csv":
        raise InputError(f"Predictions are CSV, and --out is {out}. Name a .csv file or a folder.")
    check_writable(out, overwrite=overwrite)
    return out
