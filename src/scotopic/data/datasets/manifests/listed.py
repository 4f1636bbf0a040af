"""Resolve the rows of a table to the image files and crops that they refer to."""

from collections import defaultdict
from collections.abc import Sequence

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests import columns
from scotopic.data.datasets.manifests.boxes import box_columns, boxes
from scotopic.data.datasets.manifests.paths import finder_for, is_address
from scotopic.data.datasets.manifests.sizes import fitted_boxes
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.io.formats.clips import path_and_time
from scotopic.data.io.formats.decode import ImageFile
from scotopic.errors import InputError, abbreviated_list

_LONGEST_PATH = 4096


def paths_in(table: Table, context: LoadContext) -> list[str]:
    """Return the cells of the table's path column, or raise an error if it has none."""
    index = columns.find(table, "path_column", context.options)
    if index is None:
        raise columns.missing(table, "path_column")
    return table.column(index)


def files_of(table: Table, context: LoadContext) -> list[ImageFile]:
    """Resolve each row's path to an image file, without any box.

    A missing file keeps its row, so that it is reported later with the other unreadable files. It
    is an error if none of the files exists.
    """
    names = paths_in(table, context)
    if not names:
        raise InputError(f"{table.path} has a header but no rows. Add a row for each image.")
    if empty := [row for row, name in enumerate(names) if not name]:
        raise table.error(empty, "the path is empty. Fill it in, or delete the row.")
    names, times = map(list, zip(*map(path_and_time, names), strict=True))
    finder = finder_for(table, names, context.options.image_root)
    resolved = list(map(finder, names))
    if not any(resolved):
        message = (
            f"None of the files in {table.path} exists: {table.origin(table.row_numbers[0])} names "
            f"{quoted(names[0])}, which is not in {finder.root.absolute()}. Give --image-root the "
            "folder where the paths start, or --path-column the column that holds them."
        )
        if not names[0].isascii():
            message += " If that name looks garbled, save the table as CSV UTF-8."
        raise InputError(message)
    if too_long := [row for row, name in enumerate(names) if len(name) > _LONGEST_PATH]:
        problem = (
            f"{quoted(names[too_long[0]])} is too long to be a path. Give --path-column the "
            "column of paths."
        )
        raise table.error(too_long, problem)
    first_rows: dict[str, int] = {}
    for row, path in enumerate(resolved):
        if (
            path
            and is_address(names[row])
            and names[first_rows.setdefault(path, row)] != names[row]
        ):
            problem = f"two files share the name of {path}. Give --image-root a folder with both."
            raise table.error([first_rows[path], row], problem)
    return [
        ImageFile(path or str(finder.root / name), None, table.origin(number), time)
        for path, name, number, time in zip(resolved, names, table.row_numbers, times, strict=True)
    ]


def cropped_files(table: Table, context: LoadContext) -> tuple[list[ImageFile], dict[int, str]]:
    """Resolve each row of `table` to an image file with its crop box, if the table has boxes.

    Return the files, and an error message by row index for each box that was drawn on an image of
    another aspect ratio. No pixels are decoded.
    """
    files = files_of(table, context)
    box, sized = box_columns(table, context)
    if not box:
        return files, {}
    files = [
        file._replace(box=crop) for file, crop in zip(files, boxes(table, box, sized), strict=True)
    ]
    return fitted_boxes(table, files, box, context)


def usable_rows(table: Table, context: LoadContext) -> tuple[Table, list[ImageFile]]:
    """Return the table reduced to the rows that can be trained on, and the file of each row.

    Faulty rows are an error unless `--skip-unreadable` was given. In an annotation export, which is
    hard to edit, duplicate rows are dropped, and images with conflicting labels can be skipped too.
    """
    files, faults = cropped_files(table, context)
    kept: Sequence[int] = range(len(files))
    if table.export_format:
        label = columns.find(table, "label_column", context.options) or 1
        keys = [(file[:2], cell) for file, cell in zip(files, table.column(label), strict=True)]
        kept = sorted({key: row for row, key in reversed(list(enumerate(keys)))}.values())
        faults |= with_several_labels(files, table.column(label))
    if faults and not context.options.skip_unreadable:
        remedy = "To go on without these, add --skip-unreadable."
        raise table.error(list(faults), f"{next(iter(faults.values()))} {remedy}")
    if skipped := list(dict.fromkeys(files[row].path for row in faults)):
        message = (
            f"Skipped {len(skipped):,} images with faulty labels or boxes: "
            f"{abbreviated_list(skipped)}."
        )
        context.note(
            "unreadable", message, "Run without --skip-unreadable to see the cause.", skipped
        )
    if not (kept := [row for row in kept if row not in faults]):
        raise table.error(list(faults), next(iter(faults.values())))
    return table.only(kept), [files[row] for row in kept]


def with_several_labels(files: Sequence[ImageFile], labels: Sequence[str]) -> dict[int, str]:
    """Return an error message, by row, for each image or crop that has more than one label."""
    rows, problems = defaultdict(list), dict[int, str]()
    for row, file in enumerate(files):
        rows[file.name, file.box].append(row)
    for (path, _), same_image in rows.items():
        if (
            len(same_image) > 1
            and len(names := {labels[row]: 0 for row in same_image if labels[row]}) > 1
        ):
            listed = abbreviated_list(name[:40] for name in names)
            problems |= dict.fromkeys(
                same_image, f"{path} has the labels {listed}. Give each image only one label."
            )
    return problems
