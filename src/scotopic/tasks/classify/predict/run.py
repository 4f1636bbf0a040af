"""Label images, and write the rows as they come."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import torch
from torch import Tensor, nn

from scotopic.data.annotations.rows import Corners
from scotopic.data.context import progress_bar
from scotopic.data.images import FileImages
from scotopic.data.inputs import Failures
from scotopic.data.manifests.sizes import frames_of, in_pixels
from scotopic.data.split import Split
from scotopic.diagnosis.ood import label_free_scores
from scotopic.errors import InputError, some
from scotopic.evaluation.eval_set import gpu_batch_size
from scotopic.runs.files import check_writable
from scotopic.runs.models import SavedModel
from scotopic.runs.output import claimed
from scotopic.runs.predictions import table_at
from scotopic.tasks.base import PredictionRequest
from scotopic.tasks.classify.audit.evaluated import OnnxClassifier
from scotopic.tasks.classify.blueprint import Blueprint
from scotopic.tasks.classify.doubter import USUAL_PRECISION, assessed
from scotopic.tasks.classify.model import Classifier
from scotopic.tasks.classify.predict.rows import (
    Answer,
    BoxPrediction,
    Prediction,
    RowFormat,
    verdict,
)
from scotopic.tasks.classify.predict.sources import parts_of
from scotopic.training.memory import Halving

log = logging.getLogger(__name__)


def predict(
    saved: SavedModel[Blueprint], request: PredictionRequest
) -> Iterator[Prediction | BoxPrediction]:
    _check(saved, request)
    failures, count, halving = Failures(), 0, Halving()
    parts, boxed = parts_of(saved, request, failures)
    table = request.out and _table(request.out, request.overwrite)
    form = RowFormat(
        saved.blueprint,
        request.options.get("min_precision", USUAL_PRECISION),
        request.options.get("top", 1),
        boxed,
        *(name in request.switches for name in ("probabilities", "ood_score")),
    )
    graph, device = request.graph, request.device
    model = OnnxClassifier(graph, saved.blueprint) if graph else saved.build(Classifier).to(device)
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar())
        task, append = bar.add_task("labelling", total=None), None
        for answers in _with_verdicts(_answers(one, model, device, halving, form) for one in parts):
            rows = form.rows(answers)
            if table and not count:  # Without a single row, an earlier table is left alone.
                stack.enter_context(claimed(table, overwrite=request.overwrite))
                append = stack.enter_context(table_at(table))
            if append:
                append(form.columns(answers, rows))
            count += len(rows)
            bar.update(task, description=f"labelled {count:,} images")
            yield from rows
    for note in request.context.notes:
        log.warning(note)
    failures.check(*[f"The other {count:,} rows are in {table}."] * bool(append))


def _check(saved: SavedModel[Blueprint], request: PredictionRequest) -> None:
    if "probabilities" in request.switches and request.out is None:
        raise InputError("The probabilities are columns of the table. Give out a .csv file.")
    if "ood_score" in request.switches and request.out is None:
        raise InputError("The OOD score is a column of the table. Give out a .csv file.")
    if "ood_score" in request.switches and request.graph:
        raise InputError("The OOD score needs gradients, which ONNX lacks. Give the run folder.")
    if "min_precision" in request.options and not saved.blueprint.trust:
        raise InputError(
            f"{saved.path} was not calibrated, so it cannot tell which labels to trust. "
            "Drop --min-precision, or train again with --calibrate."
        )


def print_predictions(rows: Iterable[Prediction], out: Path) -> None:
    labels, reasons, clips, last = Counter[str](), Counter[str | None](), [], ""
    for row in rows:
        if last.startswith(f"{row.path}#t="):
            clips.append(f"{row.path} is {row.label}" + f" ({row.reason})" * bool(row.reason))
        else:
            labels[row.label] += 1
            reasons[None if row.trusted is None else row.reason] += 1
        last = row.path
    commonest = some(f"{label} ({count:,})" for label, count in labels.most_common())
    print(f"Labelled {labels.total():,} image{'s' * (labels.total() != 1)}: {commonest}.")
    if None not in reasons:
        trusted = reasons.pop("", 0)
        others = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
        print(f"Trusted: {trusted:,}." + f" Not trusted: {others}." * bool(others))
    if clips:
        print(f"Clips: {some(clips)}.")
    print(f"Predictions: {out}")


def _answers(
    split: Split, model: nn.Module, device: str, halving: Halving, form: RowFormat
) -> list[Answer]:
    @torch.no_grad()
    def assess(ids: Tensor) -> list[tuple[Tensor, Tensor | None]]:
        views = (split.images(ids), *split.ends(ids))
        logits, doubts = assessed(model, [view.to(device) for view in views])
        each = [None] * len(ids) if doubts is None else doubts.unbind()
        return list(zip(logits.double().softmax(1).unbind(), each, strict=True))

    batches: Iterable[Tensor] = split.chunks()
    if device != "cpu":
        batches = torch.arange(len(split)).split(gpu_batch_size(split.shape))
    said = [one for ids in batches for part in halving.map(assess, ids) for one in part]
    scores = [None] * len(split)
    if form.ood_score:
        parts = [label_free_scores(model, split.images(ids)) for ids in split.chunks()]
        scores = torch.cat(parts).tolist()
    boxes = _boxes(split) if form.boxed else [None] * len(split)
    rows = zip(said, _clips(split), boxes, scores, strict=True)
    return [
        Answer(split.name(n), *one, clip, box, ood) for n, (one, clip, box, ood) in enumerate(rows)
    ]


def _with_verdicts(parts: Iterable[list[Answer]]) -> Iterator[list[Answer]]:
    """A clip's own answer follows those of its frames."""
    frames: list[Answer] = []
    for part in parts:
        answers = []
        for one in part:
            if frames and (one.clip, one.box) != (frames[0].clip, frames[0].box):
                answers.append(verdict(frames))
                frames = []
            answers.append(one)
            frames += [one] * (one.clip is not None)
        yield answers
    if frames:
        yield [verdict(frames)]


def _clips(split: Split) -> list[str | None]:
    if not isinstance(images := split.store.images, FileImages):
        return [None] * len(split)
    files = (images.files[row] for row in split.rows.tolist())
    return [file.path if file.sampled else None for file in files]


def _boxes(split: Split) -> list[Corners | None]:
    images = split.store.images
    assert isinstance(images, FileImages)
    files = [images.files[row] for row in split.rows.tolist()]
    frames = frames_of((file.path for file in files), images.axes)
    return [file.box and in_pixels(file.box, frames[file.path])[:4] for file in files]


def _table(out: Path, overwrite: bool) -> Path:
    if out.is_dir() or not out.suffix:
        out /= "predictions.csv"
    if out.suffix.lower() != ".csv":
        raise InputError(f"Predictions are CSV, and --out is {out}. Name a .csv file or a folder.")
    check_writable(out, overwrite=overwrite)
    return out
