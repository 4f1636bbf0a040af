"""The options that say how to read data. `train`, `evaluate` and `inspect` share them."""

import re
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import BeforeValidator, Field

from scotopic.options.checks import Options

# As a column's name, this means to use no column, even if the data seems to have a suitable one.
NONE = "none"
ALL = "all"  # The name of the single group when the data is not divided into groups.
# The column that records each image's folder when several folders make up one split, such as
# test_day and test_night.
FOLDER = "split folder"


def _as_names(value: Any) -> Any:
    """Convert one name or a list of names to a tuple. Leave other values for the validator."""
    return (value,) if isinstance(value, str) else tuple(value) if type(value) is list else value


def _as_text(value: Any) -> Any:
    """Convert a path object to a string. Leave other values for the validator."""
    return fspath(value) if isinstance(value, PathLike) else value


def _as_paths(value: Any) -> Any:
    """Convert one path or several to absolute paths, so that a run resumes from any folder."""
    paths = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(path, str | PathLike) for path in paths):
        raise ValueError("Give the paths of files or folders")
    return tuple(str(Path(path).expanduser().absolute()) for path in paths)


def _as_size(value: Any) -> str:
    """Convert an image size such as 224 or "320x240" to the form "WIDTHxHEIGHT"."""
    match = re.fullmatch(r"([1-9][0-9]{0,4})(?:[x×]([1-9][0-9]{0,4}))?", str(value).lower())
    if not match:
        raise ValueError(
            "Give the size in pixels: one number, or the width and the height as in 320x240"
        )
    return f"{match[1]}x{match[2] or match[1]}"


def _as_axes(value: Any) -> str:
    """Validate a string of axis letters, such as "ZYX", and return it in canonical form.

    A final S means a pixel's samples, as in tifffile, and becomes C. Anywhere else, S means
    separate images and becomes P.
    """
    axes = re.sub("S$", "C", str(value).upper()).replace("S", "P")
    if not re.fullmatch("[TZCPQ]*YX[TZC]?", axes) or any(axes.count(axis) > 1 for axis in "TZC"):
        raise ValueError(
            "Give one letter for each axis, such as ZYX, TYX, CYX, YXC or TZCYX: T for time, "
            "Z for depth, C for channels, P for positions, and YX for rows and columns"
        )
    return axes


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names), Field(min_length=1)]
Size = Annotated[str, BeforeValidator(_as_size)]
PathText = Annotated[str, BeforeValidator(_as_text)]
PathTexts = Annotated[tuple[str, ...], BeforeValidator(_as_paths), Field(min_length=1)]


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """The options that control how data is read. None means to infer the value from the data."""

    image_size: Annotated[
        Size | None,
        Field(
            description="Resize every image to this size, such as 224 or 320x240. "
            "Default: the images keep their size if they all have the same one, of up to "
            "256 pixels. Otherwise they get their median size, reduced to a longer side of 224 if "
            "that exceeds 256."
        ),
    ] = None
    white_level: Annotated[
        float | None,
        Field(
            gt=0,
            description="The pixel value that represents full white, such as 4095 for a "
            "12-bit camera. Default: detected from the images.",
        ),
    ] = None
    keep_proportions: Annotated[
        bool | None,
        Field(
            description="If an image's aspect ratio differs from that of the training "
            "images, classify several windows of it instead of stretching it. Default: on."
        ),
    ] = None
    axes: Annotated[
        Annotated[str, BeforeValidator(_as_axes)] | None,
        Field(
            description="The order of the axes in files and arrays, such as ZYX, TYX or "
            "YXC (T is time, Z depth, C channels, Y rows and X columns). Default: read "
            "from each file's metadata."
        ),
    ] = None
    hdf5_dataset: Annotated[
        str | None,
        Field(description="The array to read from each HDF5 or NWB file, if it holds several."),
    ] = None
    skip_unreadable: Annotated[
        bool | None,
        Field(
            description="Skip the files that cannot be read and report their number, "
            "instead of stopping with an error."
        ),
    ] = None
    group: Annotated[
        Names | None,
        Field(
            description="The manifest columns that divide the images into groups, such as "
            "camera or site; label is allowed too. Each combination of their values is "
            "one group, and is scored separately. Give none for no groups. Default: the "
            "column named group, if there is one."
        ),
    ] = None
    split_by: Annotated[
        str | None,
        Field(
            description="A manifest column, such as patient. Images that share a value in "
            "it always go to the same split (train, val or test)."
        ),
    ] = None
    path_column: Annotated[
        str | None,
        Field(
            description="The manifest column that holds the image paths. Default: "
            "detected from the column names."
        ),
    ] = None
    label_column: Annotated[
        str | None,
        Field(
            description="The manifest column that holds the class labels. Default: "
            "detected from the column names."
        ),
    ] = None
    target_column: Annotated[
        str | None,
        Field(
            description="For --task restore: the manifest column that holds the paths of "
            "the target images, or none. Default: detected from the column names."
        ),
    ] = None
    split_column: Annotated[
        str | None,
        Field(
            description="The manifest column that assigns each image to train, val or "
            "test, or none to ignore such a column. Default: detected from the column "
            "names."
        ),
    ] = None
    severity_column: Annotated[
        str | None,
        Field(
            description="The manifest column that says how corrupted each image already "
            "is, from 0 to 5, or none to ignore such a column. Default: the severities "
            "recorded by scotopic corrupt, CIFAR-C or ImageNet-C."
        ),
    ] = None
    box_columns: Annotated[
        Names | None,
        Field(
            description="Crop each image to the bounding box in these manifest columns. "
            "Give four columns, or one that holds all four numbers, and then the format, "
            "xyxy or xywh. Give none to use whole images. Default: detected from the "
            "column names."
        ),
    ] = None
    empty_class: Annotated[
        str | None,
        Field(
            pattern=r"^\S(.*\S)?$",
            description="For an annotation export, such as COCO: the class to give to "
            "images that contain no object, or none to leave those images out. Default: "
            "empty.",
        ),
    ] = None
    split_names: Annotated[
        Annotated[Names, Field(min_length=3, max_length=3)] | None,
        Field(
            description="The names that your data uses for the train, val and test "
            "splits, in that order. Write none for a split that it does not have."
        ),
    ] = None
    image_root: Annotated[
        PathText | None,
        Field(
            description="The folder that a manifest's relative paths start from. Default: "
            "the manifest's own folder."
        ),
    ] = None

    @property
    def size(self) -> tuple[int, int] | None:
        """Return `image_size` as (height, width), or None if it is not set."""
        if self.image_size is None:
            return None
        width, height = map(int, self.image_size.split("x"))
        return height, width


DATA_OPTIONS = get_type_hints(DataOptions, include_extras=True)
MANIFEST_OPTIONS = (
    "path_column",
    "label_column",
    "target_column",
    "split_column",
    "box_columns",
    "image_root",
)


def data_options(values: Options) -> DataOptions:
    """Build a `DataOptions` from the relevant entries of the already validated `values`."""
    return DataOptions(**{name: values[name] for name in DATA_OPTIONS if name in values})
