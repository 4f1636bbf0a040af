"""List the files that `predict` is given, and collect the reasons why some cannot be used."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from scotopic.data.context import LoadContext, read_with_inherited_options
from scotopic.data.datasets.annotations.cropping import Cropping
from scotopic.data.datasets.annotations.exports import exports_in, read_labels
from scotopic.data.datasets.detections.formats import read_detections
from scotopic.data.datasets.detections.yolo_predictions import is_folder_of_lines
from scotopic.data.datasets.layouts.manifest_search import is_manifest, manifests_in
from scotopic.data.datasets.manifests.boxes import box_columns
from scotopic.data.datasets.manifests.listed import cropped_files, files_of
from scotopic.data.datasets.manifests.sizes import read_frame_sizes
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.inputs.in_memory import is_pixels
from scotopic.data.io.formats.decode import ImageFile, clip_frames
from scotopic.data.io.walk import files_under, is_folder, is_image, kind_of, note_others
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.checks import Options
from scotopic.options.data import NONE

log = logging.getLogger(__name__)

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_MOST_KEPT = 100
_REMEDY = "Give image files, or folders of them."
_TABLE_OPTIONS = ("path_column", "box_columns", "image_root")


@dataclass
class Failures:
    """A collection of error messages about unusable files, to be raised together at the end.

    The first hundred messages are kept. Later ones are logged immediately instead.
    """

    kept: list[str] = field(default_factory=list)
    count: int = 0
    remedy: str = ""  # Advice that applies to many of the failures at once.
    outcome: str = ""  # What became of the other files.

    def add(self, reason: str) -> None:
        """Record why one file cannot be used."""
        self.count += 1
        if self.count <= _MOST_KEPT:
            self.kept.append(reason)
        else:
            log.warning(reason)

    def check(self, *outcome: str) -> None:
        """Raise one error with all collected messages, if there are any.

        `outcome` holds further sentences that say what became of the other files.
        """
        logged = self.count - _MOST_KEPT
        rest = [f"And {logged:,} more, named above."] if logged > 0 else []
        if self.count:
            last = filter(None, [self.remedy, self.outcome, *outcome])
            raise InputError("\n".join([*self.kept, *rest, *last]))


def checked_paths(paths: Paths, wanted: Callable[[str], bool] = is_image) -> list[Path]:
    """Return `paths` as a list, after checking that each exists and each folder has an image.

    `wanted` decides which file names count as images. `paths` may also be a single path. A folder
    of YOLO's predictions needs no image.
    """
    if is_pixels(paths):
        raise InputError(f"This takes no array, only paths. {_REMEDY}")
    items = [paths] if isinstance(paths, str | os.PathLike) else paths
    expanded = [Path(path).expanduser() for path in items]
    for path in expanded:
        if not path.exists():
            raise InputError(f"{path} does not exist. {_REMEDY}")
        # YOLO's predictions refer to images in another folder.
        if wanted is is_image and is_folder_of_lines(path):
            continue
        listing_errors: list[str] = []
        if is_folder(path) and not any(map(wanted, files_under(path, listing_errors.append))):
            raise InputError("\n".join(listing_errors) or f"{path} holds no images. {_REMEDY}")
    if not expanded:
        raise InputError(f"There is nothing to read. {_REMEDY}")
    return expanded


def image_files(
    paths: Iterable[Path],
    context: LoadContext,
    failures: Failures,
    wanted: Callable[[str], bool] = is_image,
) -> Iterator[str]:
    """Yield the files among `paths`, and the images at any depth in the folders among them.

    `wanted` decides which files in a folder count as images. The others are counted in a note. A
    folder that cannot be listed is added to `failures`.
    """
    for path in paths:
        if not is_folder(path):
            yield str(path)
            continue
        others: Counter[str] = Counter()
        for file in files_under(path, failures.add):
            if wanted(file):
                yield file
            else:
                others[kind_of(file)] += 1
        if others:
            note_others(others, path, context)


def files_to_label(
    paths: Paths,
    run_options: Options,
    cropping: Cropping | None,
    context: LoadContext,
    failures: Failures,
    every: float | None = None,
) -> tuple[Iterator[ImageFile], bool]:
    """List the images, crops and video frames that `paths` contain or refer to.

    Return an iterator over them, and whether any of them has a box. `run_options` are the options
    with which the model's training data was read. `cropping` describes the crops that the model was
    trained on, if any: images that look like whole frames are then added to `failures`. `every` is
    the interval between sampled video frames, in seconds.
    """
    checked = checked_paths(paths)
    cropping = None if context.options.box_columns == (NONE,) else cropping
    inherited, explicit = _table_options(run_options, context)
    cropped = bool(cropping) or explicit.get("box_columns", (NONE,)) != (NONE,)
    listed: dict[Path, list[ImageFile] | None] = {}
    for path in checked:
        if detections := read_detections(path, context):
            wanted = detections.categories_to_label((), ())
            boxes = detections.detections(detections.usual_threshold, failures.add)
            listed[path] = [box.file for box in boxes if box.file.box and box.category in wanted]
        elif cropped if path.is_dir() else is_manifest(path, context):
            listed[path], reasons, notes = read_with_inherited_options(
                inherited, explicit, partial(_read_listed_files, path)
            )
            context.choices += notes
            for reason in reasons:
                failures.add(reason)

    def files() -> Iterator[ImageFile]:
        for path in checked:
            rows = listed.get(path)
            # In a table with boxes, a row without one stands for the whole image if the training
            # data had such rows too.
            whole_is_intended = cropping and cropping.mixed and any(file.box for file in rows or ())
            whole = map(ImageFile, image_files([path], context, failures))
            for file in whole if rows is None else rows:
                if (
                    file.box
                    or whole_is_intended
                    or not _reject_whole_frame(file, cropping, context, failures)
                ):
                    yield from clip_frames(file, every)

    return files(), any(file.box for rows in listed.values() for file in rows or ())


def cells_by_file(
    paths: Sequence[Path], column: str, run_options: Options, context: LoadContext
) -> dict[str, str]:
    """Return the value in `column` of the tables at `paths`, by the path of each image.

    This reads `--burst-column`. `run_options` are the options with which the model's training data
    was read.
    """

    def cells(path: Path, table_context: LoadContext) -> dict[str, str]:
        if not is_manifest(path, table_context):
            raise InputError(
                f"--burst-column needs a table, and {path} is not one. Give a table with that "
                "column, or group the frames by time with an option such as --bursts 10."
            )
        by_path: dict[str, str] = {}
        for manifest in manifests_in(path, table_context).values():
            table = read_labels(manifest, _without_labels(table_context))
            rows = zip(
                files_of(table, table_context),
                table.column(table.named(column, "--burst-column")),
                strict=True,
            )
            by_path |= {file.path: cell for file, cell in rows}
        return by_path

    options = _table_options(run_options, context)
    tables = (read_with_inherited_options(*options, partial(cells, path)) for path in paths)
    return {file: cell for table in tables for file, cell in table.items()}


def _table_options(run_options: Options, context: LoadContext) -> tuple[Options, Options]:
    """Return two sets of options for reading a table: the run's, and those the user gave."""
    explicit = {
        name: value
        for name in (*_TABLE_OPTIONS, "axes")
        if (value := getattr(context.options, name)) is not None
    }
    return {name: run_options[name] for name in _TABLE_OPTIONS if run_options.get(name)}, explicit


def _without_labels(context: LoadContext) -> LoadContext:
    """Return a copy of `context` that reads tables without looking for a label column."""
    return replace(context, options=replace(context.options, label_column=NONE))


def _reject_whole_frame(
    file: ImageFile, cropping: Cropping | None, context: LoadContext, failures: Failures
) -> bool:
    """Return whether `file` looks like a whole frame although the model was trained on crops.

    If so, the file is also added to `failures`.
    """
    frame = cropping and read_frame_sizes([file.path], context.options.axes).get(file.path)
    if not (cropping and frame and cropping.looks_whole(frame.width, frame.height)):
        return False
    failures.add(f"{file} looks like a whole frame, at {frame.width}×{frame.height} pixels.")
    failures.remedy = (
        "The model was trained on crops. Give a table or an export with the boxes; or if these "
        "files are crops already, add --box-columns none."
    )
    return True


def _read_listed_files(
    path: Path, context: LoadContext
) -> tuple[list[ImageFile] | None, list[str], list[str]]:
    """Read the files and crops that the tables at `path` list.

    Return those files, an error message for each unusable row, and notes for the user. The tables
    in a folder count only if they have boxes. The files are None if no table counts.
    """
    if not (tables := _read_tables(path, context)):
        return None, [], []
    files, reasons = list[ImageFile](), list[str]()
    present = list(filter(is_image, files_under(path, reasons.append))) if path.is_dir() else []
    for table in tables:
        rows, faults = cropped_files(table, context)
        reasons += [str(table.error([row], problem)) for row, problem in faults.items()]
        kept = [row for row in range(len(rows)) if row not in faults]
        # An export also lists the images in which nothing was marked.
        if table.export_format and any(file.box for file in rows):
            kept = [row for row in kept if rows[row].box or table.rows[row][1]]
        usable = [rows[row] for row in kept]
        files += {file[:2]: file for file in usable}.values() if table.export_format else usable
        present += [file.path for file in rows]
    used = (file.path for file in files)
    if without_box := sorted({*map(os.path.abspath, present)} - {*map(os.path.abspath, used)}):
        context.choices.append(
            f"{len(without_box):,} images have no usable box, and get no row: "
            f"{abbreviated_list(without_box, 3)}."
        )
    return files, reasons, context.notes


def _read_tables(path: Path, context: LoadContext) -> list[Table]:
    """Read the table at `path`, or the tables in that folder if any of them has boxes."""
    unlabelled = _without_labels(context)
    try:
        tables = [
            read_labels(manifest, unlabelled) for manifest in manifests_in(path, context).values()
        ]
    except InputError:
        if path.is_file() or exports_in(path, context):
            raise
        return []  # The folder holds an unrelated table among its images.
    boxed = (box_columns(table, LoadContext(context.options))[0] for table in tables)
    return tables if path.is_file() or any(boxed) else []
