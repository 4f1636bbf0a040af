"""Read Label Studio's exports: full JSON, JSON-MIN and CSV.

JSON-MIN and CSV have a row for each annotation, and full JSON is first reduced to that form. Each
field of the labelling form is a column, which holds a choice or a list of regions with coordinates
in per cent.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, TypeAdapter, ValidationError

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.checked import Entry, invalid_export_error, read_checked
from scotopic.data.datasets.annotations.label_studio_regions import Region
from scotopic.data.datasets.annotations.rows import Row, is_set, table_of
from scotopic.data.datasets.manifests.boxes import has_box_columns
from scotopic.data.datasets.manifests.columns import is_reserved
from scotopic.data.datasets.manifests.geometry import Corners
from scotopic.data.datasets.manifests.paths import is_address
from scotopic.data.datasets.manifests.records import table_of_records
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.walk import is_image
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.data import NONE

FORM = "Label Studio's export"

_TASKS = re.compile(r'"(annotations|completions)"\s*:\s*\[.*"(result|data)"\s*:', re.DOTALL)
_SHAPES = re.compile(r'"(rectangle|polygon|ellipse|brush)labels"')
_STRUCTURED = re.compile(
    r'\[\s*\{.*"(x|points|rle|imageDataURL|choices|taxonomy)"|\{\s*"choices"', re.DOTALL
)
_BOOKKEEPING = (
    *("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"),
    *("agreement", "history"),
)


class _Result(Entry):
    from_name: str = "label"
    value: dict[str, Any] = Field(default_factory=dict)
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(Entry):
    result: list[_Result] = Field(default_factory=list)
    was_cancelled: bool | None = None
    skipped: bool | None = None  # Older exports use this name for `was_cancelled`.
    ground_truth: bool | None = None


class _Task(Entry):
    id: str = ""
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(
        default_factory=list, validation_alias=AliasChoices("annotations", "completions")
    )


_REGIONS: TypeAdapter[list[Region]] = TypeAdapter(list[Region])


def is_tasks(ends: str) -> bool:
    """Return whether a file is Label Studio's full JSON, given the text of its start and end."""
    return ends.startswith("[") and bool(_TASKS.search(ends))


def is_label_studio(ends: str) -> bool:
    """Return whether a file is any Label Studio export, given the text of its start and end."""
    short = "annotation_id" in ends and ("annotator" in ends or "lead_time" in ends)
    return short or is_tasks(ends) or bool(_SHAPES.search(ends))


def read_tasks(path: Path, context: LoadContext) -> Table:
    """Read Label Studio's full JSON into a table with a row for each region or image.

    Cancelled annotations are skipped. If a task has ground-truth annotations, only those are used.
    """
    records, places, submitted = [], [], set[str]()
    for index, task in enumerate(read_checked(path, list[_Task], FORM, context)):
        place = f"task {task.id:.40}" if task.id else f"tasks[{index}]"
        completed = [
            annotation
            for annotation in task.annotations
            if not annotation.was_cancelled and (not annotation.skipped or EARLIER_RULES.get())
        ]
        submitted.update([place] if completed else [])
        for annotation in (
            [candidate for candidate in completed if candidate.ground_truth]
            or completed
            or [_Annotation()]
        ):
            fields = defaultdict(list)
            for result in annotation.result:
                size = result.model_dump(include={"original_width", "original_height"})
                fields[result.from_name].append(result.value | size)
            records.append(task.data | fields)
            places.append(place)
    return _expand_regions(table_of_records(path, records, places), submitted, context, full=True)


def from_label_studio(table: Table, context: LoadContext) -> Table:
    """Convert Label Studio's JSON-MIN or CSV export to a row for each region or image.

    Any other table is returned unchanged.
    """
    has_export_columns = table.matching(["annotation_id"]) and table.matching(
        ["annotator", "lead_time"]
    )
    has_shapes = any(_SHAPES.search(cell) for row in table.rows[:100] for cell in row)
    # A table with box columns, or with both a path and a label column, has already been converted
    # from the export.
    is_converted = has_box_columns(table) or context.options.box_columns not in (None, (NONE,))
    is_converted |= len(table.matching(["path", "label"])) == 2
    if not has_shapes and (is_converted or not has_export_columns):
        return table
    ids, cancelled = table.matching(["annotation_id"]), table.matching(["was_cancelled"])
    if cancelled and not EARLIER_RULES.get():
        flags = table.column(cancelled[0])
        table = table.only([row for row, flag in enumerate(flags) if not is_set(flag)])
    rows = zip(table.row_numbers, table.rows, strict=True)
    return _expand_regions(
        table, {place for place, cells in rows if ids and cells[ids[0]]}, context
    )


def _expand_regions(
    table: Table, submitted: Set[int | str], context: LoadContext, *, full: bool = False
) -> Table:
    """Expand a table of annotations to a row for each region, or for each image without any.

    `submitted` holds the row numbers that have an annotation, even one without regions. `full` says
    whether the table comes from the full JSON export.
    """
    image = _image_column(table, context)
    parsed = [dict(_regions(table, row)) for row in range(len(table.rows))]
    field, rows = _label_field(table, image, parsed, full, context), []
    for place, cells, regions in zip(table.row_numbers, table.rows, parsed, strict=True):
        image_fields = {
            header: [cell]
            for header, cell in zip(table.names, cells, strict=True)
            if header not in regions
        }
        shapes: dict[Corners | None, dict[str, list[str]]] = defaultdict(dict)
        size, empty = None, place in submitted
        for name, region in ((key, item) for key in regions for item in regions[key]):
            if region.original_width and region.original_height:
                size = region.original_width, region.original_height
            try:
                box = region.box()
            except ValueError as error:
                raise InputError(f"{table.place(place)}: {error}. Export it again.") from None
            empty &= box is None and not region.labels
            if region.labels and box is None and name == field:
                raise InputError(
                    f"{table.place(place)}: keypoints, vectors and bitmasks give no box. Draw "
                    "rectangles, polygons, ellipses or brush masks."
                )
            shapes[box].setdefault(name, []).extend(region.values)
        image_fields |= shapes.pop(None, {})
        for box, fields in shapes.items() or [(None, {})]:
            all_fields = image_fields | fields
            columns = {name: "|".join(values) for name, values in all_fields.items()}
            for label in all_fields.get(field) or [""]:
                row = Row(place, cells[image], label, box, size, columns | {field: label})
                rows.append(row._replace(empty=empty and not label))
    return table_of(FORM, table.path, rows, context)


def _image_column(table: Table, context: LoadContext) -> int:
    """Return the index of the column that holds the images' paths or URLs.

    `--path-column` decides if it is given. Otherwise there must be exactly one such column.
    """
    if (requested := context.options.path_column) and (
        table.matching([requested]) or requested != "path"
    ):
        return table.named(requested, "--path-column")
    first_row = table.rows[0] if table.rows else []
    candidates = [
        index for index, cell in enumerate(first_row) if is_image(cell.partition("?X-")[0])
    ]
    candidates = (
        [index for index in candidates if is_address(first_row[index])]
        or candidates
        or table.matching(["image"])
    )
    if len(candidates) != 1:
        names = abbreviated_list(table.names[index][:40] for index in candidates) or "none"
        raise InputError(
            f"{table.path} is {FORM}, and needs exactly one field of images, but has: {names}. "
            "Name the one to read with --path-column."
        )
    return candidates[0]


def _label_field(
    table: Table,
    image: int,
    parsed: list[dict[str, list[Region]]],
    full: bool,
    context: LoadContext,
) -> str:
    """Return the name of the field that holds the labels, or "" if no field does.

    `--label-column` comes first, then a field of labelled regions, and then a field of choices.
    `image` is the index of the image column, and `parsed` holds each row's regions by field. `full`
    says whether the table comes from the full JSON export.
    """
    if (requested := context.options.label_column) == NONE:
        return ""
    if requested and (table.matching([requested]) or requested != "label"):
        return table.names[table.named(requested, "--label-column")]
    regions = [(name, region) for fields in parsed for name in fields for region in fields[name]]
    chosen = [(name, region) for name, region in regions if region.choices or region.taxonomy]
    unlabelled = dict(regions).keys() - dict(chosen).keys()
    # Only the full JSON distinguishes a single choice from the task's own data, so plain columns
    # are candidates too.
    plain = [
        name
        for index, name in enumerate(table.names)
        if name and index != image and name not in _BOOKKEEPING and any(table.column(index))
    ]
    tiers = (
        [name for name, region in regions if region.labels and region.has_area],
        [name for name, region in regions if region.labels],
        [name for name, region in chosen if full or region.has_area],
        [name for name in plain if name == "choice" or is_reserved(name, "label_column")],
        [name for name in plain if not is_reserved(name) and name not in unlabelled],
    )
    candidates = list(dict.fromkeys(next(filter(None, tiers), [])))
    if len(candidates) > 1:
        raise InputError(
            f"{table.path} has the fields {abbreviated_list(name[:40] for name in candidates)}, "
            "and any could be the label. Choose with --label-column."
        )
    return candidates[0] if candidates else ""


def _regions(table: Table, row: int) -> Iterator[tuple[str, list[Region]]]:
    """Yield (column name, regions) for each cell of a row that holds regions or choices as JSON."""
    for name, cell in zip(table.names, table.rows[row], strict=True):
        if name not in _BOOKKEEPING and (cell == "[]" or _STRUCTURED.match(cell)):
            try:
                yield name, _REGIONS.validate_json(cell if cell[0] == "[" else f"[{cell}]")
            except ValidationError as error:
                raise invalid_export_error(
                    error, table.place(table.row_numbers[row]), FORM
                ) from None
