"""Find the exports in a folder, and read any file of labels as a `Table`."""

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
from scotopic.data.datasets.annotations.unread import check_known_form
from scotopic.data.datasets.annotations.yolo_config import YAML_SUFFIXES
from scotopic.data.datasets.manifests.columns import header_score
from scotopic.data.datasets.manifests.files import ends_of, read_table, suffix_of
from scotopic.data.datasets.manifests.table import Table
from scotopic.data.io.walk import files_under, is_image
from scotopic.data.names import own_split_names
from scotopic.errors import InputError, some

EXPORT_SUFFIXES = (".xml", *YAML_SUFFIXES)  # Besides those of tables.

_SAMPLE = 20  # Files of a kind that are opened, to tell whether they hold labels.


def read_labels(path: Path, context: LoadContext) -> Table:
    """`path` is a manifest, or one of the paths that `exports_in` gives."""
    suffix = suffix_of(path)
    if path.is_dir():
        files = list(files_under(path))
        if own := _files_of_a_form(files, ".xml", voc.is_voc):
            return voc.read_voc(path, own, context)
        if not _has_yolo_files(files) and (own := _labelme_files(files)):
            return labelme.read_labelme(path, own, context)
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
        check_known_form(path, ends_of(path))
    table = read_table(path, partial(header_score, options=context.options), context)
    table = roboflow.from_roboflow(table, context)
    return table if table.form else label_studio.from_label_studio(table, context)


def exports_in(root: Path, context: LoadContext) -> dict[str | None, Path]:
    """Each export under the split of all its rows, or under None if they may differ.

    YOLO, VOC and LabelMe have a file for each image, so their export is `root` itself.
    """
    files = list(files_under(root, lambda _: None))
    if all(map(is_image, files)):
        return {}
    found = list(filter(_is_export, _lone_tables(files)))
    # COCO's own folder has captions and keypoints of the same images too.
    found = [path for path in found if path.name.startswith("instances_")] or found
    # CVAT's XML may be the original of another export beside it, which then comes first.
    originals = [path for path in found if suffix_of(path) == ".xml"]
    if not (found := [path for path in found if path not in originals]):
        marked = _files_of_a_form(files, ".xml", voc.is_voc) or _labelme_files(files)
        if marked or _has_yolo_files(files):
            return {None: root}
        found = originals
    splits = {_split_of(path.relative_to(root), context): path for path in found}
    if len(splits) < len(found) or (len(found) > 1 and None in splits):
        names = some(path.relative_to(root) for path in found)
        raise InputError(
            f"{root} holds several annotation files, and not one for each split: {names}. "
            "Give the one you mean."
        )
    return splits


def _lone_tables(files: list[str]) -> Iterator[Path]:
    """Without those that come by the dozen, one beside each image."""
    tables = [Path(file) for file in files if not is_image(file) and not file.endswith(".txt")]
    tables = [path for path in tables if suffix_of(path) in (".json", ".csv", ".tsv", ".xml")]
    counts = Counter(map(_kind, tables))
    named = (roboflow.CLASSES, roboflow.BOXES, "_annotations.coco.json")
    return (path for path in tables if counts[_kind(path)] <= _SAMPLE or path.name in named)


def _kind(path: Path) -> tuple[Path, bool]:
    return path.parent, suffix_of(path) == ".xml"


def _is_export(path: Path) -> bool:
    if path.name in (roboflow.CLASSES, roboflow.BOXES):
        return True
    ends = ends_of(path)
    if suffix_of(path) == ".xml":
        return cvat.is_cvat(ends)
    return coco.is_coco(path.name, ends) or label_studio.is_label_studio(ends)


def _split_of(path: Path, context: LoadContext) -> str | None:
    if own := own_split_names(context.options):
        names = (*path.parts[:-1], path.stem, path.stem.rpartition("_")[2])
        splits = {own[name.lower()] for name in names if name.lower() in own}
    else:
        splits = coco.splits_in(path.name) or coco.splits_in(str(path.parent))
    return splits.pop() if len(splits) == 1 else None


def _sample(files: Iterable[str]) -> Iterator[str]:
    """The ends of the first few files that are not empty."""
    return islice(filter(None, (ends_of(Path(file)) for file in files)), _SAMPLE)


def _labelme_files(files: list[str]) -> list[Path]:
    return _files_of_a_form(files, ".json", labelme.is_labelme)


def _files_of_a_form(files: list[str], suffix: str, fits: Callable[[str], bool]) -> list[Path]:
    """In a folder that has such files, a damaged one must not pass for some other file."""
    folders = defaultdict(list)
    for file in files:
        if file.lower().endswith(suffix):
            folders[Path(file).parent].append(file)
    kept = (one for one in folders.values() if any(map(fits, _sample(one))))
    return [Path(file) for one in kept for file in one]


def _has_yolo_files(files: list[str]) -> bool:
    texts = {file for file in files if file.endswith(".txt")}
    images = filter(is_image, files) if texts else ()
    paired = (one for image in images for one in yolo.label_files(image) if one in texts)
    apart = (file for file in files if file in texts and Path(file).parent.name == "labels")
    return any(yolo.is_yolo(ends) for found in (paired, apart) for ends in _sample(found))
