"""Find the annotation exports in a folder, and read any file of labels into a `Table`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations import (
    coco,
    cvat,
    label_studio,
    labelme,
    roboflow,
    voc,
    yolo,
)
from scotopic.data.datasets.annotations.unread import check_supported_format
from scotopic.data.datasets.annotations.yolo_config import YAML_SUFFIXES
from scotopic.data.datasets.manifests.columns import header_score
from scotopic.data.datasets.manifests.files import ends_of, read_table, suffix_of
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.io.walk import files_under, is_image
from scotopic.data.names import custom_split_names
from scotopic.errors import InputError, abbreviated_list

EXPORT_SUFFIXES = (".xml", *YAML_SUFFIXES)  # Suffixes that exports have and tables do not.

_SAMPLE = 20  # How many files of each kind are opened to see whether they hold labels.


def read_labels(path: Path, context: LoadContext) -> Table:
    """Detect the format of a manifest or an annotation export, and read it into a table.

    `path` is a manifest, or one of the paths that `exports_in` returns.
    """
    suffix = suffix_of(path)
    if path.is_dir():
        files = list(files_under(path))
        if label_files := _files_in_format(files, ".xml", voc.is_voc):
            return voc.read_voc(path, label_files, context)
        if not _has_yolo_files(files) and (label_files := _labelme_files(files)):
            return labelme.read_labelme(path, label_files, context)
        return yolo.read_yolo(path, context)
    if suffix in YAML_SUFFIXES:
        return yolo.read_yolo(path, context)
    if suffix == ".xml" and cvat.is_cvat(ends_of(path)):
        return cvat.read_cvat(path, context)
    if suffix == ".xml":
        return voc.read_voc(path, [path], context)
    if suffix == ".json" and coco.is_coco(path.name, ends_of(path)):
        return coco.read_coco(path, context)
    if suffix == ".json" and label_studio.is_tasks(ends_of(path)):
        return label_studio.read_tasks(path, context)
    if suffix == ".json" and labelme.is_labelme(ends_of(path)):
        return labelme.read_labelme(path, [path], context)
    if suffix == ".json":
        check_supported_format(path, ends_of(path))
    table = read_table(path, partial(header_score, options=context.options), context)
    table = roboflow.from_roboflow(table, context)
    return table if table.export_format else label_studio.from_label_studio(table, context)


def exports_in(root: Path, context: LoadContext) -> dict[str | None, Path]:
    """Find the annotation exports under `root`, and return their paths by split.

    The key is None for an export whose rows may belong to different splits. YOLO, VOC and LabelMe
    have a file for each image, so their export is `root` itself. The result is empty if there is no
    export. Several exports that cannot be assigned to different splits are an error.
    """
    files = list(files_under(root, lambda _: None))
    if all(map(is_image, files)):
        return {}
    exports = list(filter(_is_export, _candidate_exports(files)))
    # COCO's own folder has captions and keypoints of the same images too.
    exports = [path for path in exports if path.name.startswith("instances_")] or exports
    # CVAT's XML may be the original from which another export beside it was converted. The other
    # export is then preferred.
    originals = [path for path in exports if suffix_of(path) == ".xml"]
    if not (exports := [path for path in exports if path not in originals]):
        per_image_files = _files_in_format(files, ".xml", voc.is_voc) or _labelme_files(files)
        if per_image_files or _has_yolo_files(files):
            return {None: root}
        exports = originals
    splits = {_split_of(path.relative_to(root), context): path for path in exports}
    if len(splits) < len(exports) or (len(exports) > 1 and None in splits):
        names = abbreviated_list(path.relative_to(root) for path in exports)
        raise InputError(
            f"{root} holds several annotation files, and not one for each split: {names}. "
            "Give the one you mean."
        )
    return splits


def _candidate_exports(files: list[str]) -> Iterator[Path]:
    """Yield the JSON, CSV, TSV and XML files that could each describe a whole dataset.

    Files of which one folder has many are skipped, since those belong to single images.
    """
    tables = [Path(file) for file in files if not is_image(file) and not file.endswith(".txt")]
    tables = [path for path in tables if suffix_of(path) in (".json", ".csv", ".tsv", ".xml")]
    counts = Counter(map(_kind, tables))
    named = (roboflow.CLASSES, roboflow.BOXES, "_annotations.coco.json")
    return (path for path in tables if counts[_kind(path)] <= _SAMPLE or path.name in named)


def _kind(path: Path) -> tuple[Path, bool]:
    """Return the key by which files are counted: their folder, and whether they are XML."""
    return path.parent, suffix_of(path) == ".xml"


def _is_export(path: Path) -> bool:
    """Return whether `path` is a single-file export from Roboflow, CVAT, COCO or Label Studio."""
    if path.name in (roboflow.CLASSES, roboflow.BOXES):
        return True
    ends = ends_of(path)
    if suffix_of(path) == ".xml":
        return cvat.is_cvat(ends)
    return coco.is_coco(path.name, ends) or label_studio.is_label_studio(ends)


def _split_of(path: Path, context: LoadContext) -> str | None:
    """Return the split that an export's file name or folder names, or None if that is unclear."""
    if custom_names := custom_split_names(context.options):
        names = (*path.parts[:-1], path.stem, path.stem.rpartition("_")[2])
        splits = {custom_names[name.lower()] for name in names if name.lower() in custom_names}
    else:
        splits = coco.splits_in(path.name) or coco.splits_in(str(path.parent))
    return splits.pop() if len(splits) == 1 else None


def _sample(files: Iterable[str]) -> Iterator[str]:
    """Yield the start and end (see `ends_of`) of the first few `files` that are not empty."""
    return islice(filter(None, (ends_of(Path(file)) for file in files)), _SAMPLE)


def _labelme_files(files: list[str]) -> list[Path]:
    """Return the JSON files among `files`, from each folder that holds LabelMe annotations."""
    return _files_in_format(files, ".json", labelme.is_labelme)


def _files_in_format(files: list[str], suffix: str, fits: Callable[[str], bool]) -> list[Path]:
    """Return all files with `suffix` from each folder in which a sampled file has the format.

    `fits` recognises the format from a file's start and end. Whole folders are returned so that a
    damaged annotation file is reported, and not skipped as unrelated.
    """
    folders = defaultdict(list)
    for file in files:
        if file.lower().endswith(suffix):
            folders[Path(file).parent].append(file)
    kept = (siblings for siblings in folders.values() if any(map(fits, _sample(siblings))))
    return [Path(file) for siblings in kept for file in siblings]


def _has_yolo_files(files: list[str]) -> bool:
    """Return whether `files` include YOLO labels, paired with images or in a `labels` folder."""
    texts = {file for file in files if file.endswith(".txt")}
    images = filter(is_image, files) if texts else ()
    paired = (
        label_file
        for image in images
        for label_file in yolo.label_files(image)
        if label_file in texts
    )
    in_labels_folder = (
        file for file in files if file in texts and Path(file).parent.name == "labels"
    )
    return any(
        yolo.is_yolo(ends)
        for candidates in (paired, in_labels_folder)
        for ends in _sample(candidates)
    )
