"""Label Studio. JSON-MIN and CSV have a row for each annotation, and full JSON is reduced to that.

Each field of the labelling form is a column. It holds a choice, or a list of regions in per cent.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, TypeAdapter, ValidationError

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.checked import Entry, read_checked, refusal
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
from scotopic.errors import InputError, some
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
    skipped: bool | None = None  # The same, in older exports.
    ground_truth: bool | None = None


class _Task(Entry):
    id: str = ""
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(
        default_factory=list, validation_alias=AliasChoices("annotations", "completions")
    )


_REGIONS: TypeAdapter[list[Region]] = TypeAdapter(list[Region])


def is_tasks(ends: str) -> bool:
    """Whether this is the full JSON. `ends` are the file's first and last pages."""
    return ends.startswith("[") and bool(_TASKS.search(ends))


def is_label_studio(ends: str) -> bool:
    short = "annotation_id" in ends and ("annotator" in ends or "lead_time" in ends)
    return short or is_tasks(ends) or bool(_SHAPES.search(ends))


def read_tasks(path: Path, context: LoadContext) -> Table:
    records, places, submitted = [], [], set[str]()
    for index, task in enumerate(read_checked(path, list[_Task], FORM, context)):
        place = f"task {task.id:.40}" if task.id else f"tasks[{index}]"
        done = [
            annotation
            for annotation in task.annotations
            if not annotation.was_cancelled and (not annotation.skipped or EARLIER_RULES.get())
        ]
        submitted.update([place] if done else [])
        for annotation in [one for one in done if one.ground_truth] or done or [_Annotation()]:
            fields = defaultdict(list)
            for result in annotation.result:
                size = result.model_dump(include={"original_width", "original_height"})
                fields[result.from_name].append(result.value | size)
            records.append(task.data | fields)
            places.append(place)
    return _expanded(table_of_records(path, records, places), submitted, context, full=True)


def from_label_studio(table: Table, context: LoadContext) -> Table:
    """`table` as it is, unless it is the JSON-MIN or the CSV export."""
    short = table.matching(["annotation_id"]) and table.matching(["annotator", "lead_time"])
    shapes = any(_SHAPES.search(cell) for row in table.rows[:100] for cell in row)
    # A table with boxes in columns, or with a path and a label, has been made from the export.
    flat = has_box_columns(table) or context.options.box_columns not in (None, (NONE,))
    flat |= len(table.matching(["path", "label"])) == 2
    if not shapes and (flat or not short):
        return table
    ids, cancelled = table.matching(["annotation_id"]), table.matching(["was_cancelled"])
    if cancelled and not EARLIER_RULES.get():
        flags = table.column(cancelled[0])
        table = table.only([row for row, flag in enumerate(flags) if not is_set(flag)])
    rows = zip(table.numbers, table.rows, strict=True)
    return _expanded(table, {place for place, cells in rows if ids and cells[ids[0]]}, context)


def _expanded(
    table: Table, submitted: Set[int | str], context: LoadContext, *, full: bool = False
) -> Table:
    """Make a row for each region, or else for each image.

    `submitted` holds the places of the rows that have an annotation, even one without regions.
    """
    image = _image_column(table, context)
    parsed = [dict(_regions(table, row)) for row in range(len(table.rows))]
    field, rows = _label_field(table, image, parsed, full, context), []
    for place, cells, regions in zip(table.numbers, table.rows, parsed, strict=True):
        whole = {n: [cell] for n, cell in zip(table.names, cells, strict=True) if n not in regions}
        shapes: dict[Corners | None, dict[str, list[str]]] = defaultdict(dict)
        size, empty = None, place in submitted
        for name, region in ((key, one) for key in regions for one in regions[key]):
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
        whole |= shapes.pop(None, {})
        for box, fields in shapes.items() or [(None, {})]:
            known = whole | fields
            columns = {name: "|".join(values) for name, values in known.items()}
            for label in known.get(field) or [""]:
                row = Row(place, cells[image], label, box, size, columns | {field: label})
                rows.append(row._replace(empty=empty and not label))
    return table_of(FORM, table.path, rows, context)


def _image_column(table: Table, context: LoadContext) -> int:
    if (given := context.options.path_column) and (table.matching([given]) or given != "path"):
        return table.named(given, "--path-column")
    first = table.rows[0] if table.rows else []
    found = [n for n, cell in enumerate(first) if is_image(cell.partition("?X-")[0])]
    found = [n for n in found if is_address(first[n])] or found or table.matching(["image"])
    if len(found) != 1:
        names = some(table.names[index][:40] for index in found) or "none"
        raise InputError(
            f"{table.path} is {FORM}, and its fields of images are: {names}. "
            "Name the one to read with --path-column."
        )
    return found[0]


def _label_field(
    table: Table,
    image: int,
    parsed: list[dict[str, list[Region]]],
    full: bool,
    context: LoadContext,
) -> str:
    """The regions' labels, or else the only choice. Empty if no field holds labels."""
    if (given := context.options.label_column) == NONE:
        return ""
    if given and (table.matching([given]) or given != "label"):
        return table.names[table.named(given, "--label-column")]
    regions = [(name, one) for fields in parsed for name in fields for one in fields[name]]
    chosen = [(name, region) for name, region in regions if region.choices or region.taxonomy]
    unlabelled = dict(regions).keys() - dict(chosen).keys()
    # Only the `full` JSON tells a single choice from the task's own data.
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
    found = list(dict.fromkeys(next(filter(None, tiers), [])))
    if len(found) > 1:
        raise InputError(
            f"{table.path} has the fields {some(name[:40] for name in found)}, and any could be "
            "the label. Choose with --label-column."
        )
    return found[0] if found else ""


def _regions(table: Table, row: int) -> Iterator[tuple[str, list[Region]]]:
    for name, cell in zip(table.names, table.rows[row], strict=True):
        if name not in _BOOKKEEPING and (cell == "[]" or _STRUCTURED.match(cell)):
            try:
                yield name, _REGIONS.validate_json(cell if cell[0] == "[" else f"[{cell}]")
            except ValidationError as error:
                raise refusal(error, table.place(table.numbers[row]), FORM) from None
