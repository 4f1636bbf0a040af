"""Read COCO and COCO Camera Traps JSON: images, categories and annotations, joined by ids."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WrapValidator,
    model_validator,
)

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.checked import Entry, read_checked
from scotopic.data.datasets.annotations.masks import around_coco_mask
from scotopic.data.datasets.annotations.rows import Row, is_set, note_left_out, table_of
from scotopic.data.datasets.manifests.geometry import Corners, around_rotated, bounding_box
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.io.walk import subfolders
from scotopic.data.names import SPLIT_NAMES, words_of
from scotopic.errors import InputError

FORM = "COCO JSON"

_LISTS = re.compile(r'"(images|annotations|categories)"\s*:\s*\[\s*\{')
_FIELDS = re.compile(r'"(file_name|image_id|supercategory)"\s*:')
_UNUSED = ("license", "coco_url", "flickr_url", "corrupt")
# pandas writes whole numbers as 1.0, and missing values as NaN.
_Id = Annotated[str, BeforeValidator(lambda v: int(v) if type(v) is float and v % 1 == 0 else v)]
_Side = Annotated[float | None, BeforeValidator(lambda v: v if v == v else None)]
_Bbox = Annotated[tuple[float, float, float, float] | None, BeforeValidator(lambda v: v or None)]


class _Image(Entry):
    model_config = ConfigDict(extra="allow")

    id: _Id
    file_name: str
    width: _Side = None
    height: _Side = None


def _or_none(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate `value`, and return None if it is invalid.

    Other tools use the names of CVAT's attributes for other things, which must not be an error.
    """
    try:
        return validate(value)
    except ValidationError:
        return None


class _Attributes(Entry):
    """The attributes that CVAT adds to a COCO annotation."""

    # Clockwise about the centre of the bbox, in degrees. None if it is not a number.
    rotation: Annotated[
        float | None, BeforeValidator(lambda v: v or 0), WrapValidator(_or_none)
    ] = 0
    track_id: Annotated[_Id | None, WrapValidator(_or_none)] = ""
    outside: Any = None  # The tracked object is not in this frame.


class _Annotation(Entry):
    """One COCO annotation: an object, or a label for a whole image."""

    id: _Id = ""
    image_id: _Id
    category_id: _Id | None = None
    bbox: _Bbox = None  # Left, top, width and height.
    bbox_relative: _Bbox = None
    iscrowd: bool | None = None
    ignore: Any = None
    has_keypoints: Annotated[bool, BeforeValidator(bool)] = Field(False, alias="keypoints")
    attributes: Annotated[_Attributes | None, WrapValidator(_or_none)] = None
    shape: Annotated[type | None, BeforeValidator(lambda v: type(v) if v else None)] = Field(
        None, alias="segmentation"
    )  # A list for polygons, and a dict for a mask.

    @model_validator(mode="before")
    @classmethod
    def _with_bbox(cls, fields: Any) -> Any:
        """Fill in a missing `bbox` from the annotation's mask, polygons or keypoints."""
        if isinstance(fields, dict) and not fields.get("bbox") and (box := _outline(fields)):
            return fields | {"bbox": (box[0], box[1], box[2] - box[0], box[3] - box[1])}
        return fields

    @property
    def is_crowd(self) -> bool:
        """Return whether the annotation marks a crowd of objects.

        `iscrowd` alone does not show that, because CVAT also sets it on every mask and ellipse.
        """
        return bool(self.iscrowd) and not (self.attributes and self.shape is dict)

    @property
    def is_ignored(self) -> bool:
        """Return whether the annotation is flagged `ignore`, or as being outside this frame."""
        return is_set(self.ignore) or bool(self.attributes and is_set(self.attributes.outside))

    @property
    def track(self) -> str:
        """Return the id of the object's track in a video, or "" if it has none."""
        return (self.attributes.track_id or "") if self.attributes else ""

    @property
    def box(self) -> Corners | None:
        """Return the axis-aligned bounding box after any rotation, or None if there is no box."""
        if not (bbox := self.bbox or self.bbox_relative):
            return None
        left, top, width, height = bbox
        box = bounding_box((left, top, left + width, top + height))
        # The bbox of a polygon or a mask encloses the rotated shape already.
        rotation = self.attributes.rotation if self.attributes and not self.shape else 0
        return around_rotated(box, rotation or 0)


def _outline(fields: Mapping[str, Any]) -> Corners | None:
    """Return the box around an annotation's mask, polygons or labelled keypoints, if it has any."""
    shape, keypoints = fields.get("segmentation"), fields.get("keypoints")
    try:
        if shape and isinstance(shape, dict):
            return around_coco_mask(shape["counts"], shape["size"][0])
        if shape:
            return bounding_box([number for polygon in shape for number in polygon])
        if keypoints and not EARLIER_RULES.get():
            triples = zip(keypoints[::3], keypoints[1::3], keypoints[2::3], strict=True)
            return bounding_box(
                [number for *point, flag in triples if flag for number in point] or (0, 0)
            )
    except (TypeError, LookupError):
        raise ValueError("it has no bbox, and no polygon, mask or keypoints to give one") from None
    return None


class _Category(Entry):
    id: _Id
    name: str


class _Document(Entry):
    images: list[_Image]
    annotations: list[_Annotation] | None = None
    categories: list[_Category] | None = None
    info: Any = None

    @property
    def is_from_label_studio(self) -> bool:
        return isinstance(self.info, dict) and self.info.get("contributor") == "Label Studio"


def is_coco(name: str, ends: str) -> bool:
    """Return whether a file is COCO JSON, given its `name` and the text of its start and end.

    The file is not parsed, so that a truncated file is recognised too.
    """
    fields = not ends.startswith("[") and _LISTS.search(ends) and _FIELDS.search(ends)
    return bool(fields) or name.endswith(".coco.json")


def read_coco(path: Path, context: LoadContext) -> Table:
    """Read a COCO JSON file into a table with a row for each annotated object.

    An image without objects also gets a row, which has no label.
    """
    document = read_checked(path, _Document, FORM, context)
    return table_of(FORM, path, _rows(document, path, context), context, _image_roots(path))


def _rows(document: _Document, path: Path, context: LoadContext) -> Iterator[Row]:
    """Validate the ids in a COCO document, and yield a row for each usable annotation.

    An image without a usable annotation gets a row without a label. Crowds, ignored objects and
    corrupt images are left out and reported.
    """
    names = {category.id: category.name for category in document.categories or ()}
    ids = {image.id for image in document.images}
    if len(ids) < len(document.images) or len(names) < len(document.categories or ()):
        raise InputError(
            f"{path} uses the same id for two images or for two categories. Export it again."
        )
    by_image, crowds, ignored, corrupt = defaultdict(list), [], [], []
    # Label Studio pools all the keypoints of an image, under a category that is no object's class.
    pools_keypoints, pooled = document.is_from_label_studio and not EARLIER_RULES.get(), []
    annotated = {annotation.image_id for annotation in document.annotations or ()}
    for index, annotation in enumerate(document.annotations or ()):
        place = f"annotation {annotation.id:.40}" if annotation.id else f"annotations[{index}]"
        category = annotation.category_id
        if annotation.image_id not in ids:
            problem = f"no image has the id {quoted(annotation.image_id)}"
            raise InputError(f"{path}, {place}: {problem}. Correct it, or export it again.")
        if names and category is not None and category not in names:
            problem = f"no category has the id {quoted(category)}"
            raise InputError(f"{path}, {place}: {problem}. Correct it, or export it again.")
        if EARLIER_RULES.get():
            annotation.attributes = annotation.ignore = None
        if annotation.attributes and annotation.attributes.rotation is None:
            problem = "its attribute rotation is not a number of degrees"
            raise InputError(f"{path}, {place}: {problem}. Correct it, or rename the attribute.")
        if annotation.is_crowd:
            crowds.append(place)
        elif annotation.has_keypoints and pools_keypoints:
            pooled.append(place)
        elif annotation.is_ignored:
            ignored.append(place)
        else:
            label = names.get(category or "", category or "")
            row = Row(place, "", label, annotation.box, track=annotation.track)
            by_image[annotation.image_id].append(row)
    if pooled and not by_image:
        raise InputError(
            f"{path} has only Label Studio's keypoints, which name no object's class. Draw "
            "rectangles, polygons or ellipses around the objects, and export it again."
        )
    for image in document.images:
        others = image.model_extra or {}
        if others.get("corrupt") is True:
            corrupt.append(quoted(image.file_name))
            continue
        size = (image.width, image.height) if image.width and image.height else None
        unmarked = Row(f"image {image.id:.40}", "", empty=image.id not in annotated)
        objects, columns = by_image[image.id] or [unmarked], _metadata(others)
        # Camera Traps files may label an image as a whole, and its animals too.
        for row in [row for row in objects if row.box] or objects:
            yield row._replace(path=image.file_name, size=size, columns=columns)
    note_left_out("objects marked ignore or outside", ignored, path, context)
    note_left_out("sets of keypoints", pooled, path, context)
    note_left_out("crowds", crowds, path, context)
    note_left_out("images marked corrupt", corrupt, path, context)


def _metadata(fields: Mapping[str, Any]) -> dict[str, str]:
    """Convert an image's extra fields to metadata columns, keeping only strings and numbers."""
    return {
        name: str(value)
        for name, value in fields.items()
        if name not in _UNUSED
        and (isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)))
    }


def splits_in(name: str) -> set[str]:
    """Return the splits that a name such as `instances_train2017` mentions."""
    words = words_of(re.sub("[0-9]+", " ", name))
    return {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}


def _image_roots(path: Path) -> list[Path]:
    """Return the folders in which the images of the COCO file `path` may be, likeliest first.

    A split's own folder comes first, since different splits may reuse file names.
    """
    export_folder = path.parent
    bases = (
        [export_folder, export_folder / ".."]
        if "annot" in export_folder.absolute().name.lower()
        else [export_folder]
    )
    bases += [
        base / name for base in bases for name in ("images", "data") if (base / name).is_dir()
    ]
    folders = [folder for base in bases for folder in subfolders(base)]
    split = splits_in(path.name) or splits_in(export_folder.absolute().name)
    named = [folder for folder in folders if path.stem.endswith(f"_{folder.name}")]
    named += [folder for folder in folders if split and splits_in(folder.name) == split]
    others = [
        folder
        for folder in folders
        if "annot" not in folder.name.lower() and not splits_in(folder.name)
    ]
    split_roots = [root for folder in named for root in (folder, folder / "images")]
    return [*split_roots, *bases, *(others if len(others) == 1 else []), export_folder / ".."]
