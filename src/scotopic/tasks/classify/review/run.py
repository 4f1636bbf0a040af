"""Read the data of a review, and write its page and its table."""

import base64
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from scotopic.data.context import LoadContext
from scotopic.data.darkness import DARK_MEAN
from scotopic.data.layouts import path_of
from scotopic.data.resizing import shrunk_size
from scotopic.data.sources import all_of
from scotopic.data.split import Split
from scotopic.data.tensors import stretched
from scotopic.data.unlabelled import read_unlabelled, unlabelled_rows
from scotopic.data.white import for_model
from scotopic.errors import InputError
from scotopic.evaluation.results import png_of
from scotopic.reports.pages import write_page
from scotopic.runs.files import write_csv
from scotopic.runs.folder import REVIEW
from scotopic.runs.models import SavedModel
from scotopic.tasks.base import ReviewRequest
from scotopic.tasks.classify.blueprint import Blueprint
from scotopic.tasks.classify.evaluate import source_like
from scotopic.tasks.classify.model import Classifier
from scotopic.tasks.classify.review.findings import Item, Review, reviewed
from scotopic.tasks.classify.review.table import rows_of
from scotopic.tasks.classify.stored_cropping import stored_cropping

log = logging.getLogger(__name__)

_SIDE = 112  # Pixels, of a thumbnail.
_BRIGHTENED_MEAN, _GAMMA = 0.4, 0.6


def review(saved: SavedModel[Blueprint], request: ReviewRequest) -> dict[str, Any]:
    blueprint, given, output = saved.blueprint, request.given, request.output
    table, data = output.path / REVIEW, path_of(request.data)
    if data and table.exists() and table.resolve() in (data.resolve(), data.resolve() / REVIEW):
        raise InputError(f"{table} is the data, and would be replaced. Choose another --out.")
    source = source_like(request.data, given, saved.data_options)
    context, (channels, height, width) = source.context, blueprint.shape
    paths = given.get("unlabelled", ())
    rows = unlabelled_rows(paths, source.listings, stored_cropping(saved), context)
    found = replace(source, proportions=blueprint.proportions).read((channels, height, width))
    splits = {name: _for_the_model(split, blueprint, context) for name, split in found.items()}
    frames = read_unlabelled(rows, splits, context)
    for note in context.notes:
        log.warning(note)
    output.create()
    model = saved.build(Classifier).to(request.device)
    findings = reviewed(model, splits, frames, saved.images_seen, given)
    lines = rows_of(findings, rows, output.path, context.options)
    write_csv(table, [list(lines[0]), *(line.values() for line in lines)])
    write_page(
        output.path,
        "classify/review.html",
        review=findings,
        summary=(summary := _summary(findings)),
        notes=context.notes,
        pictures=_pictures,
        short=lambda name: "/".join(Path(name).parts[-2:]),
        of_files=bool(next(iter(splits.values())).paths()),
    )
    return {
        "summary": summary,
        "wrong_labels": [_row(one) for one in findings.labelled[: findings.suspects]],
        "near_copies": [[one.name for one in some] for some in findings.copies],
        "slices": {one.title: {"count": one.images, "wrong": one.wrong} for one in findings.slices},
        "to_label": [_row(one) for one in findings.to_label],
    }


def _for_the_model(split: Split, blueprint: Blueprint, context: LoadContext) -> Split:
    fit, reasons = for_model(split, blueprint.levels, context)
    if reasons:
        raise InputError(all_of(dict(zip(reasons, reasons, strict=True))))
    return fit


def _row(item: Item) -> dict[str, str]:
    return {"path": item.name, "label": item.label, "suggestion": item.suggestion}


def _summary(found: Review) -> str:
    sentences = [f"{found.suspects:,} of {len(found.labelled):,} labels may be wrong."]
    if copies := sum(map(len, found.copies)):
        sentences.append(f"{copies:,} images are near copies of others.")
    if offered := len(found.to_label):
        sentences.append(
            f"Label {offered:,} of the {len(found.unlabelled):,} unlabelled frames next."
        )
    return " ".join(sentences)


def _pictures(item: Item) -> list[str]:
    """A thumbnail in base64; and of a dark image, a brightened one too."""
    image = item.split.images(torch.tensor([item.place]))
    shown = [stretched(image, shrunk_size(image.shape[2:], _SIDE))[0].clamp(0, 1)]
    if shown[0].mean() < DARK_MEAN:
        lifted = shown[0] ** _GAMMA
        shown.append((lifted * _BRIGHTENED_MEAN / max(float(lifted.mean()), 1e-6)).clamp(0, 1))
    return [base64.b64encode(png_of(one)).decode() for one in shown]
