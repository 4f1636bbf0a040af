"""Collect the data for `labeller.js`, the script that takes labels in the review page."""

import base64
import gzip
import json
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

from scotopic.data.datasets.annotations.rows import CORNERS
from scotopic.reports.words import percent
from scotopic.reviewing.edits import Row, as_grid, row_key
from scotopic.reviewing.findings import Item, Review
from scotopic.reviewing.pictures import large_pictures
from scotopic.reviewing.sheet import items_in_order
from scotopic.runs.files import storable, write_atomically

MAX_FRAMES, MAX_SUSPECTS = 300, 60  # How many of each the page shows.
_PICTURE_BYTES = 24_000_000  # Shared equally by the frames.


class Frame(TypedDict):
    """An image that can be labelled in the page."""

    id: str  # The id of its thumbnail's element.
    row: int  # Its index in the table, not counting the header.
    name: str
    given: str  # The label in the data, which is empty for an unlabelled frame.
    suggestion: str
    confidence: str
    pictures: list[str]  # As recorded, and then brightened if it is dark.


class LabellerData(TypedDict):
    """Everything that the script reads."""

    review: str  # Keeps this review's labels apart from others in the browser's storage.
    classes: list[str]
    frames: list[Frame]
    keyColumns: list[str]  # The columns that identify a row.
    table: str  # The header and the rows, as JSON, compressed with gzip and encoded in base64.


def review_id(table: Path) -> str:
    """Return the id of the review that writes `table`. Call it before the table is written.

    A review that replaces another keeps its id, so that unsaved labels in the browser survive
    `--overwrite`. Any other review gets a new one.
    """
    path = table.with_name(".review-id")
    if not (table.exists() and path.exists()):
        write_atomically(path, secrets.token_hex(16))
    return path.read_text("ascii", errors="replace").strip()


def element_id(item: Item) -> str:
    """Return the HTML id of the thumbnail that opens `item` in the labeller."""
    return f"{item.part}-{item.place}"


def labeller_data(
    review: Review,
    identifier: str,
    model_classes: Iterable[str],
    rows: Sequence[Row],
    written: Sequence[Row],
) -> LabellerData | None:
    """Describe the frames to label and the table to save. Return None if there are no frames.

    `rows` are the review's own, and `written` are those of `review.csv`, with earlier edits.
    """
    shown = review.to_label[:MAX_FRAMES] + review.labelled[: min(review.suspects, MAX_SUSPECTS)]
    keys = {
        item.key: row_key(row) for (item, _), row in zip(items_in_order(review), rows, strict=False)
    }
    indices = {row_key(row): index for index, row in enumerate(written)}
    # Skip boxes that the user has redrawn, which have left the table.
    shown = [item for item in shown if keys[item.key] in indices]
    if not shown:
        return None
    classes = dict.fromkeys([*model_classes, *sorted({row.get("label", "") for row in written})])
    table = json.dumps([[storable(cell) for cell in line] for line in as_grid(written)])
    return {
        "review": identifier,
        "classes": [storable(name) for name in classes if name],
        "frames": [
            _frame(item, indices[keys[item.key]], _PICTURE_BYTES // len(shown)) for item in shown
        ],
        "keyColumns": ["path", *CORNERS],
        "table": base64.b64encode(gzip.compress(table.encode(), 6, mtime=0)).decode(),
    }


def short_name(name: str) -> str:
    """Shorten a path to its last folder and its file name."""
    return "/".join(Path(name).parts[-2:])


def _frame(item: Item, row: int, max_bytes: int) -> Frame:
    """Describe `item`, which is at index `row` of the table, with pictures of up to `max_bytes`."""
    return {
        "id": element_id(item),
        "row": row,
        "name": storable(short_name(item.name)),
        "given": storable(item.label),
        "suggestion": storable(item.suggestion),
        "confidence": percent(item.confidence),
        "pictures": large_pictures(item, max_bytes),
    }
