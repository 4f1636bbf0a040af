"""Read the data of a review, and write its page and its table."""

import logging
from dataclasses import replace

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import path_of
from scotopic.data.datasets.sources import format_failures
from scotopic.data.datasets.white import scale_for_model
from scotopic.data.inputs.unlabelled import read_unlabelled, unlabelled_rows
from scotopic.errors import InputError
from scotopic.evaluation.evaluated_model import evaluated_saved
from scotopic.messages import log_notes
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.pipeline.evaluate import source_for_model
from scotopic.pipeline.review_results import ReviewedImage, ReviewResults
from scotopic.pipeline.task import ReviewRequest
from scotopic.reports.pages import write_page
from scotopic.reviewing.edits import read_rows, write_keeping_edits
from scotopic.reviewing.findings import Item, Review, reviewed
from scotopic.reviewing.labeller import (
    MAX_FRAMES,
    MAX_SUSPECTS,
    element_id,
    labeller_data,
    review_id,
    short_name,
)
from scotopic.reviewing.pictures import thumbnails
from scotopic.reviewing.sheet import rows_of
from scotopic.runs.folder import REVIEW
from scotopic.runs.models import SavedModel

log = logging.getLogger(__name__)


def review(saved: SavedModel[ModelConfig], request: ReviewRequest) -> ReviewResults:
    """Review the data with a classifier, and write the page and the table."""
    config, given, output = saved.config, request.given, request.output
    table, data = output.path / REVIEW, path_of(request.data)
    if data and table.exists() and table.resolve() in (data.resolve(), data.resolve() / REVIEW):
        raise InputError(f"{table} is the data, and would be replaced. Choose another --out.")
    read_rows(table)  # Refuse an unreadable table now, before the work is done.
    source, evaluated = source_for_model(request.data, given, evaluated_saved(saved))
    context, (channels, height, width) = source.context, config.shape
    paths = given.get("unlabelled", ())
    rows = unlabelled_rows(paths, source.listings, saved.cropping, context)
    datasets = replace(source, proportions=config.proportions).read((channels, height, width))
    splits = {name: _for_the_model(split, config, context) for name, split in datasets.items()}
    frames = read_unlabelled(rows, splits, context)
    log_notes(context.notes)
    output.create()
    model = saved.build(ImageModel).to(request.device)
    seen = evaluated.images.seen
    if seen and saved.earlier_head:
        seen = seen.all_trained()
    findings = reviewed(model, splits, frames, seen, given)
    identifier, table_rows = review_id(table), rows_of(findings, rows, output.path, context.options)
    written = write_keeping_edits(table, table_rows)
    of_files, labeller = bool(next(iter(splits.values())).paths()), None
    if of_files:  # A table of places in arrays cannot be trained on, so the page does not save one.
        labeller = labeller_data(findings, identifier, model.classes, table_rows, written)
    write_page(
        output.path,
        "classify/review.html",
        review=findings,
        summary=(summary := _summary(findings)),
        notes=context.notes,
        pictures=thumbnails,
        short=short_name,
        element_id=element_id,
        max_frames=MAX_FRAMES,
        max_suspects=MAX_SUSPECTS,
        of_files=of_files,
        labeller=labeller,
    )
    return {
        "summary": summary,
        "wrong_labels": [_row(item) for item in findings.labelled[: findings.suspects]],
        "near_copies": [[item.name for item in copies] for copies in findings.copies],
        "slices": {
            part.title: {"count": part.images, "wrong": part.wrong} for part in findings.slices
        },
        "to_label": [_row(item) for item in findings.to_label],
    }


def _for_the_model(split: ImageDataset, config: ModelConfig, context: LoadContext) -> ImageDataset:
    """Return `split` scaled to the model's white level, or raise `InputError` if it cannot be."""
    fit, reasons = scale_for_model(split, config.levels, context)
    if reasons:
        raise InputError(format_failures(dict(zip(reasons, reasons, strict=True))))
    return fit


def _row(item: Item) -> ReviewedImage:
    """Convert `item` to the dictionary that `scotopic.review` returns for an image."""
    return {"path": item.name, "label": item.label, "suggestion": item.suggestion}


def _summary(findings: Review) -> str:
    """Return the review's headline: its counts of doubtful labels, copies and frames to label."""
    sentences = [f"{findings.suspects:,} of {len(findings.labelled):,} labels may be wrong."]
    if copies := sum(map(len, findings.copies)):
        sentences.append(f"{copies:,} images are near copies of others.")
    if offered := len(findings.to_label):
        sentences.append(
            f"Label {offered:,} of the {len(findings.unlabelled):,} unlabelled frames next."
        )
    return " ".join(sentences)
