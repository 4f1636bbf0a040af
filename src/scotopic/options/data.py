"""The options that say how to read data. `train`, `evaluate` and `inspect` share them."""

import re
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import BeforeValidator, Field

from scotopic.options.checks import Options

NONE = "none"  # In place of a column's name: use none, although the data seems to have one.
ALL = "all"  # The name of the only group.
FOLDER = "split folder"  # The column that scotopic adds to a split that is made of several.


def _as_names(value: Any) -> Any:
    return (value,) if isinstance(value, str) else tuple(value) if type(value) is list else value


def _as_text(value: Any) -> Any:
    return fspath(value) if isinstance(value, PathLike) else value


def _as_paths(value: Any) -> Any:
    """Absolute, so that a run resumes from any folder."""
    paths = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(one, str | PathLike) for one in paths):
        raise ValueError("Give the paths of files or folders")
    return tuple(str(Path(one).expanduser().absolute()) for one in paths)


def _as_size(value: Any) -> str:
    match = re.fullmatch(r"([1-9][0-9]{0,4})(?:[x×]([1-9][0-9]{0,4}))?", str(value).lower())
    if not match:
        raise ValueError("Give pixels: one number, or the width and the height as in 320x240")
    return f"{match[1]}x{match[2] or match[1]}"


def _as_axes(value: Any) -> str:
    """S is a pixel's samples at the end, as in tifffile, and separate images elsewhere."""
    axes = re.sub("S$", "C", str(value).upper()).replace("S", "P")
    if not re.fullmatch("[TZCPQ]*YX[TZC]?", axes) or any(axes.count(one) > 1 for one in "TZC"):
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
    """None means that the data decides."""

    image_size: Annotated[
        Size | None,
        Field(
            description="Resize every image to this size, such as 224 or 320x240. "
            "Default: their own, if they share one of up to 256 pixels."
        ),
    ] = None
    white_level: Annotated[
        float | None,
        Field(gt=0, description="The value of white, such as 4095. Default: detected."),
    ] = None
    keep_proportions: Annotated[
        bool | None,
        Field(
            description="If a frame's aspect ratio differs from the training images', classify "
            "several windows of it and do not stretch it. Default: on."
        ),
    ] = None
    axes: Annotated[
        Annotated[str, BeforeValidator(_as_axes)] | None,
        Field(
            description="The axes of files and arrays, such as ZYX, TYX or YXC. Default: those "
            "that each file names."
        ),
    ] = None
    hdf5_dataset: Annotated[
        str | None,
        Field(description="The array to read from each HDF5 or NWB file, if it holds several."),
    ] = None
    skip_unreadable: Annotated[
        bool | None, Field(description="Leave out the files that cannot be read, and count them.")
    ] = None
    group: Annotated[
        Names | None,
        Field(
            description="Columns, which may include label. Each combination of their values is a "
            "group. Default: a column named group; none turns that off."
        ),
    ] = None
    split_by: Annotated[
        str | None, Field(description="A column, such as patient, whose images stay in one split.")
    ] = None
    path_column: Annotated[
        str | None, Field(description="A manifest's column of files. Default: found by its name.")
    ] = None
    label_column: Annotated[
        str | None, Field(description="A manifest's column of classes. Default: found by its name.")
    ] = None
    target_column: Annotated[
        str | None,
        Field(
            description="To restore: the column of targets, or none. Default: found by its name."
        ),
    ] = None
    split_column: Annotated[
        str | None,
        Field(description="A manifest's column of splits, or none. Default: found by its name."),
    ] = None
    severity_column: Annotated[
        str | None,
        Field(
            description="How dark each file is already, 0 to 5, or none. Default: that of "
            "corrupt's manifests, CIFAR-C and ImageNet-C."
        ),
    ] = None
    box_columns: Annotated[
        Names | None,
        Field(
            description="Crop to a box: four columns or one, and then xyxy or xywh; or none. "
            "Default: by their names."
        ),
    ] = None
    empty_class: Annotated[
        str | None,
        Field(
            pattern=r"^\S(.*\S)?$",
            description="The class of an export's images that have no object, or none to leave "
            "them out. Default: empty.",
        ),
    ] = None
    split_names: Annotated[
        Annotated[Names, Field(min_length=3, max_length=3)] | None,
        Field(description="Your names for train, val and test, in that order; none if absent."),
    ] = None
    image_root: Annotated[
        PathText | None,
        Field(description="Where a manifest's paths start. Default: beside the manifest."),
    ] = None

    @property
    def size(self) -> tuple[int, int] | None:
        """`image_size` as (H, W)."""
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
    """Select the data's options from `values`, which have been checked."""
    return DataOptions(**{name: values[name] for name in DATA_OPTIONS if name in values})
