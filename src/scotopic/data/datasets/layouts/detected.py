"""List the boxes that a detector found as a dataset, each with the label of its whole image."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import SOURCE_FILE
from scotopic.data.datasets.detections.boxes import Detection, DetectionsFile
from scotopic.data.datasets.detections.formats import read_detections
from scotopic.data.datasets.layouts.folders import list_folders
from scotopic.data.datasets.layouts.listing import Listing, Listings, listing_of_files
from scotopic.data.datasets.layouts.manifest import list_manifest
from scotopic.data.datasets.layouts.manifest_search import table_beside
from scotopic.data.io.images import FileImages
from scotopic.data.io.walk import subfolders
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.data import NONE


def list_detected(path: Path, context: LoadContext) -> Listings:
    """List the boxes in the detector's output file `path` as labelled crops, by split.

    Each box gets the label of its image, from a table beside the file or from class folders.
    """
    detections = read_detections(path, context)
    assert detections is not None
    table = None if context.options.label_column == NONE else table_beside(path)
    if table:
        listings = list_manifest(table, context)
    elif len(subfolders(detections.root)) > 1:
        listings = list_folders(detections.root, context)
    else:
        raise InputError(
            f"{path} holds a detector's boxes, and no labels. Put a CSV table beside it, "
            "with the columns path and label; or run the detector on class folders."
        )
    context.choices.append(
        f"Each box in {path.name} gets the label that its image has in {table or detections.root}."
    )
    boxes = defaultdict[str, list[Detection]](list)
    for detection in detections.detections(detections.usual_threshold, lambda reason: None):
        if detection.file.box:
            boxes[os.path.realpath(detection.file.path)].append(detection)
    return {
        split: _cropped(listing, split, detections, boxes, context)
        for split, listing in listings.items()
    }


def _cropped(
    listing: Listing,
    split: str,
    detections: DetectionsFile,
    boxes: Mapping[str, Sequence[Detection]],
    context: LoadContext,
) -> Listing:
    """Return `listing` with each image replaced by the crops of its detected boxes.

    Images without a box are left out. Crops of the same image are marked to stay in one split.
    `boxes` maps each image's real path to its detections, and `split` is the name of the listing's
    split.
    """
    assert isinstance(listing.images, FileImages)
    first_rows = {file.path: row for row, file in reversed(list(enumerate(listing.images.files)))}
    categories = [_categories_for(label, detections) for label in listing.classes]
    rows, files, without_box = list[int](), [], []
    for path, row in reversed(first_rows.items()):
        wanted = categories[listing.labels[row]]
        crops = [
            box.file for box in boxes.get(os.path.realpath(path), ()) if box.category in wanted
        ]
        files += crops
        rows += [row] * len(crops)
        if not crops:
            without_box.append(path)
    if not files:
        raise InputError(
            f"{detections.path} has no box for any of the {split} images, such as "
            f"{without_box[0]}. Run the detector on them."
        )
    if without_box:
        context.choices.append(
            f"Left out {len(without_box):,} images that have no box: "
            f"{abbreviated_list(without_box, 3)}."
        )
    columns = {name: cells[rows] for name, cells in listing.columns.items()}
    columns[SOURCE_FILE] = np.array(rows).astype(str)
    labels = [listing.classes[label] for label in listing.labels[rows]]
    source = f"{detections.path.resolve()} {split}"
    unlabelled = [
        row._replace(file=box.file)
        for row in listing.unlabelled
        for box in boxes.get(os.path.realpath(row.file.path), ())
        if box.category in _categories_for("", detections)
    ]
    return replace(listing_of_files(files, labels, source, context, columns), unlabelled=unlabelled)


def _categories_for(label: str, detections: DetectionsFile) -> set[str]:
    """Return the detector's categories whose boxes may show an object of the class `label`.

    This is the category of the same name if there is one. Otherwise it is the animal category, or
    all categories if the detector has none for animals.
    """
    same_name = {name for name in detections.categories if name.casefold() == label.casefold()}
    return same_name or detections.categories_to_label((), ())
