"""Refuse annotation files that give no labels, so that folders are not taken for their classes."""

import re
from collections import Counter
from pathlib import Path

from scotopic.data.datasets.manifests.files import ends_of, suffix_of
from scotopic.data.io.walk import files_under, is_image
from scotopic.errors import InputError

_SUFFIXES = (".json", ".xml", ".csv", ".tsv", ".yaml", ".yml", ".txt")
_OF_LABELS = re.compile(
    r"annot|label|instances|coco|^(project-\d.*|result|_classes|data|dataset|train|val|test)\.",
    re.IGNORECASE,
)
_NOTHING = re.compile(r'[\s\[\]{}:,]*("(images|annotations|categories)"[\s\[\]{}:,]*)*')
_NO_IMAGES = re.compile(r'"images"\s*:\s*\[\s*\]')
_EXPORT = "Export the labels as COCO"
_FORMS = {  # The keys that mark each, its cause and its remedy.
    ("detections", "file", "images"): (
        "is MegaDetector's output, whose detections are no labels",
        "To train on its boxes, with the labels of their images, give that file itself",
    ),
    ("shape_attributes", "filename"): ("is VIA's own JSON, which is not read", _EXPORT),
    ("annotations", "coordinates", "image"): ("is Create ML's JSON, which is not read", _EXPORT),
    ("categories", "items", "label_id"): ("is Datumaro's JSON, which is not read", _EXPORT),
}
_SAMPLE = 20  # Files of a kind that are opened in each folder.


def check_known_form(path: Path, ends: str, otherwise: str = "") -> None:
    """`ends` are the file's first and last pages. `otherwise` is a second remedy."""
    for keys, (cause, remedy) in _FORMS.items():
        if all(re.search(rf'"{key}"\s*:', ends) for key in keys):
            raise InputError(f"{path} {cause}. {remedy}{otherwise}.")


def check_no_unread_labels(root: Path) -> None:
    """For a folder that is about to be read as class folders."""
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
            check_known_form(path, ends, otherwise)
        empty = _NOTHING.fullmatch(ends) or (_NO_IMAGES.search(ends) and '"annotations"' in ends)
        if empty and _is_for_labels(path, root, stems):
            raise InputError(
                f"{path} is empty, and should hold labels. Export it again{otherwise}."
            )


def _is_for_labels(path: Path, root: Path, stems: set[str]) -> bool:
    """By its name, its folder's, or an image's beside it. A text file there may be a caption."""
    beside = str(path.with_suffix("")) in stems
    if suffix_of(path) == ".txt":
        return path.parent.name == "labels" and not beside
    return beside or any(map(_OF_LABELS.search, path.relative_to(root).parts[-2:]))
