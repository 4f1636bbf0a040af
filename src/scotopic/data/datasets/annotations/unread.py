"""Reject annotation files that are empty or in an unsupported format.

Otherwise the folders beside them would silently be taken for the classes.
"""

import re
from collections import Counter
from pathlib import Path

from scotopic.data.datasets.manifests.files import ends_of, suffix_of
from scotopic.data.io.walk import files_under, is_image
from scotopic.errors import InputError

_SUFFIXES = (".json", ".xml", ".csv", ".tsv", ".yaml", ".yml", ".txt")
_LABEL_FILE_NAME = re.compile(
    r"annot|label|instances|coco|^(project-\d.*|result|_classes|data|dataset|train|val|test)\.",
    re.IGNORECASE,
)
_EMPTY_CONTENT = re.compile(r'[\s\[\]{}:,]*("(images|annotations|categories)"[\s\[\]{}:,]*)*')
_NO_IMAGES = re.compile(r'"images"\s*:\s*\[\s*\]')
_EXPORT = "Export the labels as COCO"
# For each format: the JSON keys that identify it, the problem and the remedy.
_UNSUPPORTED_FORMATS = {
    ("detections", "file", "images"): (
        "is MegaDetector's output, which has boxes but no class labels",
        "To train on its boxes, with the labels of their images, give that file itself",
    ),
    ("shape_attributes", "filename"): ("is VIA's own JSON, which is not read", _EXPORT),
    ("annotations", "coordinates", "image"): ("is Create ML's JSON, which is not read", _EXPORT),
    ("categories", "items", "label_id"): ("is Datumaro's JSON, which is not read", _EXPORT),
}
_SAMPLE = 20  # How many files with each suffix are opened in each folder.


def check_supported_format(path: Path, ends: str, otherwise: str = "") -> None:
    """Raise an error if a JSON file has a known format that cannot be read as labels.

    `ends` is the text of the file's start and end. `otherwise` is a second remedy to append to the
    message.
    """
    for keys, (cause, remedy) in _UNSUPPORTED_FORMATS.items():
        if all(re.search(rf'"{key}"\s*:', ends) for key in keys):
            raise InputError(f"{path} {cause}. {remedy}{otherwise}.")


def check_no_unread_labels(root: Path) -> None:
    """Raise an error if `root` contains annotation files that are empty or unsupported.

    Call this before reading `root` as class folders.
    """
    files = list(files_under(root, lambda _: None))
    others = [Path(file) for file in files if file.lower().endswith(_SUFFIXES)]
    stems = {file.rpartition(".")[0] for file in files if is_image(file)} if others else set()
    otherwise = "; or to take the folders for the classes, add --label-column none"
    opened = Counter[tuple[Path, str]]()
    for path in others:
        opened[kind := (path.parent, suffix_of(path))] += 1
        if opened[kind] > _SAMPLE:
            continue
        ends = ends_of(path)
        if kind[1] == ".json":
            check_supported_format(path, ends, otherwise)
        empty = _EMPTY_CONTENT.fullmatch(ends) or (
            _NO_IMAGES.search(ends) and '"annotations"' in ends
        )
        if empty and _is_for_labels(path, root, stems):
            raise InputError(
                f"{path} is empty, and should hold labels. Export it again{otherwise}."
            )


def _is_for_labels(path: Path, root: Path, stems: set[str]) -> bool:
    """Return whether the file at `path` is meant to hold labels.

    This is judged by its name, its folder's name, or an image of the same name beside it. `stems`
    are the images' paths without suffixes. A text file beside an image does not count, since it may
    be a caption.
    """
    beside = str(path.with_suffix("")) in stems
    if suffix_of(path) == ".txt":
        return path.parent.name == "labels" and not beside
    return beside or any(map(_LABEL_FILE_NAME.search, path.relative_to(root).parts[-2:]))
