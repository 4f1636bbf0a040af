"""The files that `predict` is given, and why some cannot be used."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from scotopic.data.context import LoadContext, inheriting
from scotopic.data.datasets.annotations.cropping import Cropping
from scotopic.data.datasets.annotations.exports import exports_in, read_labels
from scotopic.data.datasets.detections.formats import read_detections
from scotopic.data.datasets.detections.yolo_predictions import is_folder_of_lines
from scotopic.data.datasets.layouts.manifest_search import is_manifest, manifests_in
from scotopic.data.datasets.manifests.boxes import box_columns
from scotopic.data.datasets.manifests.listed import cropped_files, files_of
from scotopic.data.datasets.manifests.sizes import frames_of
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.inputs.in_memory import is_pixels
from scotopic.data.io.formats.decode import ImageFile, clip_frames
from scotopic.data.io.walk import files_under, is_folder, is_image, kind_of, note_others
from scotopic.errors import InputError, some
from scotopic.options.checks import Options
from scotopic.options.data import NONE

log = logging.getLogger(__name__)

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_MOST_KEPT = 100
_REMEDY = "Give image files, or folders of them."
_OF_TABLES = ("path_column", "box_columns", "image_root")


@dataclass
class Failures:
    """Why files could not be used. Past the first hundred they are logged, and not held."""

    kept: list[str] = field(default_factory=list)
    count: int = 0
    remedy: str = ""  # For many of them at once.
    outcome: str = ""  # What became of the other files.

    def add(self, reason: str) -> None:
        self.count += 1
        if self.count <= _MOST_KEPT:
            self.kept.append(reason)
        else:
            log.warning(reason)

    def check(self, *outcome: str) -> None:
        """Raise them, if there are any. `outcome` says what became of the other files."""
        rest = [f"And {self.count - _MOST_KEPT:,} more, named above."] * (self.count > _MOST_KEPT)
        if self.count:
            last = filter(None, [self.remedy, self.outcome, *outcome])
            raise InputError("\n".join([*self.kept, *rest, *last]))


def checked_paths(paths: Paths, wanted: Callable[[str], bool] = is_image) -> list[Path]:
    """Each exists, and each folder holds an image."""
    if is_pixels(paths):
        raise InputError(f"This takes no array. {_REMEDY}")
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    found = [Path(path).expanduser() for path in given]
    for path in found:
        if not path.exists():
            raise InputError(f"{path} does not exist. {_REMEDY}")
        if wanted is is_image and is_folder_of_lines(path):  # Its images lie elsewhere.
            continue
        unlisted: list[str] = []
        if is_folder(path) and not any(map(wanted, files_under(path, unlisted.append))):
            raise InputError("\n".join(unlisted) or f"{path} holds no images. {_REMEDY}")
    if not found:
        raise InputError(f"There is nothing to read. {_REMEDY}")
    return found


def image_files(
    paths: Iterable[Path],
    context: LoadContext,
    failures: Failures,
    wanted: Callable[[str], bool] = is_image,
) -> Iterator[str]:
    """The files among `paths`, and the images at any depth in the folders."""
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
    of_the_run: Options,
    cropping: Cropping | None,
    context: LoadContext,
    failures: Failures,
    every: float | None = None,
) -> tuple[Iterator[ImageFile], bool]:
    """The images, crops and clips' frames that `paths` hold or list, and whether any has a box.

    `of_the_run` are the options with which the model's data was read. `every` is in seconds.
    """
    found = checked_paths(paths)
    cropping = None if context.options.box_columns == (NONE,) else cropping
    inherited, given = _table_options(of_the_run, context)
    cropped = bool(cropping) or given.get("box_columns", (NONE,)) != (NONE,)
    listed: dict[Path, list[ImageFile] | None] = {}
    for path in found:
        if detections := read_detections(path, context):
            wanted = detections.categories_to_label((), ())
            boxes = detections.detections(detections.usual_threshold, failures.add)
            listed[path] = [box.file for box in boxes if box.file.box and box.category in wanted]
        elif cropped if path.is_dir() else is_manifest(path, context):
            listed[path], reasons, notes = inheriting(inherited, given, partial(_listed, path))
            context.choices += notes
            for reason in reasons:
                failures.add(reason)

    def files() -> Iterator[ImageFile]:
        for path in found:
            rows = listed.get(path)
            # Among boxes, a row without one means what it meant in training.
            meant = cropping and cropping.mixed and any(file.box for file in rows or ())
            whole = map(ImageFile, image_files([path], context, failures))
            for file in whole if rows is None else rows:
                if file.box or meant or not _is_refused(file, cropping, context, failures):
                    yield from clip_frames(file, every)

    return files(), any(file.box for rows in listed.values() for file in rows or ())


def cells_by_file(
    paths: Sequence[Path], column: str, of_the_run: Options, context: LoadContext
) -> dict[str, str]:
    """Return the cell that the tables at `paths` have in `column`, by the path of each image."""

    def cells(path: Path, own: LoadContext) -> dict[str, str]:
        if not is_manifest(path, own):
            raise InputError(f"--burst-column needs a table, and {path} is none. Try --bursts 10.")
        found: dict[str, str] = {}
        for manifest in manifests_in(path, own).values():
            table = read_labels(manifest, _without_labels(own))
            rows = zip(
                files_of(table, own),
                table.column(table.named(column, "--burst-column")),
                strict=True,
            )
            found |= {file.path: cell for file, cell in rows}
        return found

    options = _table_options(of_the_run, context)
    tables = (inheriting(*options, partial(cells, path)) for path in paths)
    return {file: cell for table in tables for file, cell in table.items()}


def _table_options(of_the_run: Options, context: LoadContext) -> tuple[Options, Options]:
    """Return the options for reading a table: those of the run, and those that were given."""
    given = {k: v for k in (*_OF_TABLES, "axes") if (v := getattr(context.options, k)) is not None}
    return {name: of_the_run[name] for name in _OF_TABLES if of_the_run.get(name)}, given


def _without_labels(context: LoadContext) -> LoadContext:
    return replace(context, options=replace(context.options, label_column=NONE))


def _is_refused(
    file: ImageFile, cropping: Cropping | None, context: LoadContext, failures: Failures
) -> bool:
    frame = cropping and frames_of([file.path], context.options.axes).get(file.path)
    if not (cropping and frame and cropping.looks_whole(frame.width, frame.height)):
        return False
    failures.add(f"{file} looks like a whole frame, at {frame.width}×{frame.height} pixels.")
    failures.remedy = (
        "The model was trained on crops. Give a table or an export with the boxes; or if these "
        "files are crops already, add --box-columns none."
    )
    return True


def _listed(
    path: Path, context: LoadContext
) -> tuple[list[ImageFile] | None, list[str], list[str]]:
    """The files that tables list, why other rows cannot be used, and the notes.

    A folder's tables count only if they have boxes.
    """
    if not (tables := _tables(path, context)):
        return None, [], []
    files, reasons = list[ImageFile](), list[str]()
    present = list(filter(is_image, files_under(path, reasons.append))) if path.is_dir() else []
    for table in tables:
        rows, faults = cropped_files(table, context)
        reasons += [str(table.error([row], problem)) for row, problem in faults.items()]
        kept = [row for row in range(len(rows)) if row not in faults]
        if table.form and any(file.box for file in rows):  # It also lists unmarked images.
            kept = [row for row in kept if rows[row].box or table.rows[row][1]]
        own = [rows[row] for row in kept]
        files += {file[:2]: file for file in own}.values() if table.form else own
        present += [file.path for file in rows]
    used = (file.path for file in files)
    if bare := sorted({*map(os.path.abspath, present)} - {*map(os.path.abspath, used)}):
        context.choices.append(
            f"{len(bare):,} images have no box, and get no row: {some(bare, 3)}."
        )
    return files, reasons, context.notes


def _tables(path: Path, context: LoadContext) -> list[Table]:
    unlabelled = _without_labels(context)
    try:
        tables = [read_labels(one, unlabelled) for one in manifests_in(path, context).values()]
    except InputError:
        if path.is_file() or exports_in(path, context):
            raise
        return []  # Some other table lies among the images.
    boxed = (box_columns(table, LoadContext(context.options))[0] for table in tables)
    return tables if path.is_file() or any(boxed) else []
