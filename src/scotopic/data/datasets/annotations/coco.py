"""COCO and COCO Camera Traps: lists of images, categories and annotations, joined by ids."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, model_validator

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.checked import Entry, read_checked
from scotopic.data.datasets.annotations.rows import Corners, Row, around, note_left_out, table_of
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.io.walk import subfolders
from scotopic.data.names import SPLIT_NAMES, words_of
from scotopic.errors import InputError

FORM = "COCO JSON"

_LISTS = re.compile(r'"(images|annotations|categories)"\s*:\s*\[\s*\{')
_FIELDS = re.compile(r'"(file_name|image_id|supercategory)"\s*:')
_UNUSED = ("license", "coco_url", "flickr_url", "corrupt")
# pandas writes whole numbers as 1.0, and gaps as NaN.
_Id = Annotated[str, BeforeValidator(lambda v: int(v) if type(v) is float and v % 1 == 0 else v)]
_Side = Annotated[float | None, BeforeValidator(lambda v: v if v == v else None)]
_Bbox = Annotated[tuple[float, float, float, float] | None, BeforeValidator(lambda v: v or None)]


class _Image(Entry):
    model_config = ConfigDict(extra="allow")

    id: _Id
    file_name: str
    width: _Side = None
    height: _Side = None


class _Annotation(Entry):
    id: _Id = ""
    image_id: _Id
    category_id: _Id | None = None
    bbox: _Bbox = None  # Left, top, width and height.
    bbox_relative: _Bbox = None
    iscrowd: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _box_of_polygons(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("segmentation") and not fields.get("bbox"):
            try:
                box = around([number for one in fields["segmentation"] for number in one])
            except TypeError:
                raise ValueError("it has no bbox, and its segmentation is no polygon") from None
            return fields | {"bbox": (box[0], box[1], box[2] - box[0], box[3] - box[1])}
        return fields

    @property
    def box(self) -> Corners | None:
        if not (bbox := self.bbox or self.bbox_relative):
            return None
        left, top, width, height = bbox
        return around((left, top, left + width, top + height))


class _Category(Entry):
    id: _Id
    name: str


class _Document(Entry):
    images: list[_Image]
    annotations: list[_Annotation] | None = None
    categories: list[_Category] | None = None


def is_coco(name: str, ends: str) -> bool:
    """`ends` are the file's first and last pages, so that a file cut short is recognised too."""
    fields = not ends.startswith("[") and _LISTS.search(ends) and _FIELDS.search(ends)
    return bool(fields) or name.endswith(".coco.json")


def read_coco(path: Path, context: LoadContext) -> Table:
    document = read_checked(path, _Document, FORM, context)
    return table_of(FORM, path, _rows(document, path, context), context, _roots(path))


def _rows(document: _Document, path: Path, context: LoadContext) -> Iterator[Row]:
    names = {category.id: category.name for category in document.categories or ()}
    ids = {image.id for image in document.images}
    if len(ids) < len(document.images) or len(names) < len(document.categories or ()):
        raise InputError(f"{path} gives two images or two categories one id. Export it again.")
    by_image, crowds, corrupt = defaultdict(list), [], []
    for index, annotation in enumerate(document.annotations or ()):
        place = f"annotation {annotation.id:.40}" if annotation.id else f"annotations[{index}]"
        category = annotation.category_id
        if annotation.image_id not in ids:
            problem = f"no image has the id {quoted(annotation.image_id)}"
            raise InputError(f"{path}, {place}: {problem}. Correct it, or export it again.")
        if names and category is not None and category not in names:
            problem = f"no category has the id {quoted(category)}"
            raise InputError(f"{path}, {place}: {problem}. Correct it, or export it again.")
        if annotation.iscrowd:
            crowds.append(place)
        else:
            label = names.get(category or "", category or "")
            by_image[annotation.image_id].append((place, label, annotation.box))
    for image in document.images:
        others = image.model_extra or {}
        if others.get("corrupt") is True:
            corrupt.append(quoted(image.file_name))
            continue
        size = (image.width, image.height) if image.width and image.height else None
        objects, columns = (
            by_image[image.id] or [(f"image {image.id:.40}", "", None)],
            _text(others),
        )
        # Camera Traps files may label an image as a whole, and its animals too.
        for place, label, box in [one for one in objects if one[2]] or objects:
            yield Row(place, image.file_name, label, box, size, columns)
    note_left_out("crowds", crowds, path, context)
    note_left_out("images marked corrupt", corrupt, path, context)


def _text(fields: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: str(value)
        for name, value in fields.items()
        if name not in _UNUSED
        and (isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)))
    }


def splits_in(name: str) -> set[str]:
    """The splits that a name such as `instances_train2017` mentions."""
    words = words_of(re.sub("[0-9]+", " ", name))
    return {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}


def _roots(path: Path) -> list[Path]:
    """Where the images may be. A split's own folder comes first, since splits reuse names."""
    home = path.parent
    homes = [home, home / ".."] if "annot" in home.absolute().name.lower() else [home]
    homes += [one / name for one in homes for name in ("images", "data") if (one / name).is_dir()]
    folders = [folder for one in homes for folder in subfolders(one)]
    split = splits_in(path.name) or splits_in(home.absolute().name)
    named = [folder for folder in folders if path.stem.endswith(f"_{folder.name}")]
    named += [folder for folder in folders if split and splits_in(folder.name) == split]
    others = [one for one in folders if "annot" not in one.name.lower() and not splits_in(one.name)]
    own = [root for folder in named for root in (folder, folder / "images")]
    return [*own, *homes, *others * (len(others) == 1), home / ".."]
