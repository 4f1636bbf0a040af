"""The options that only `evaluate` has."""

from dataclasses import dataclass
from os import PathLike, fspath
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Field

from scotopic.options.checks import as_tuple
from scotopic.options.data import DATA_OPTIONS, PathText, Size
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.options.train import COMMON_OPTIONS

# Values of --classes that replace a list of names.
ALPHABETICAL, NUMBERS = "alphabetical", "numbers"


def _as_name(value: Any) -> Any:
    """Convert a path or an integer to a string. Leave other values for the validator."""
    value = fspath(value) if isinstance(value, PathLike) else value
    return str(value) if type(value) is int else value


_Name = Annotated[str, BeforeValidator(_as_name)]
_ONE_OR_MORE = BeforeValidator(as_tuple), Field(min_length=1)


@dataclass(frozen=True, kw_only=True)
class ForeignOptions:
    """The weights, classes and preprocessing of a model that was not trained with scotopic."""

    weights: Annotated[
        PathText | None,
        Field(
            description="The safetensors or state-dict file to load, if the model is "
            "given as timm:NAME or package.module:factory."
        ),
    ] = None
    classes: Annotated[
        Annotated[tuple[_Name, ...], *_ONE_OR_MORE] | None,
        Field(
            description="The model's classes, in the order of its outputs. Give their "
            "names; a .txt or .json file that lists them; alphabetical, for the data's "
            "classes sorted as ImageFolder does; or numbers, if the labels are the "
            "indices of the outputs."
        ),
    ] = None
    image_size: Annotated[
        Size | None,
        Field(
            description="The input size of the model, such as 224 or 320x240. Default: "
            "the size that the model declares."
        ),
    ] = None
    resize: Annotated[
        Literal["stretch", "crop"] | None,
        Field(
            description="How to fit an image to the model's input size: stretch it, or "
            "keep its aspect ratio and crop it. Default: the timm model's setting, or "
            "stretch for other models."
        ),
    ] = None
    crop: Annotated[
        float | None,
        Field(
            gt=0,
            le=1,
            description="The fraction of each side to keep in a centre crop, such as "
            "0.875 to keep 224 of 256 pixels.",
        ),
    ] = None
    interpolation: Annotated[
        Literal["bilinear", "bicubic", "lanczos", "nearest"] | None,
        Field(
            description="The interpolation filter for resizing. Default: the timm model's "
            "setting, or bilinear for other models."
        ),
    ] = None
    channel_order: Annotated[
        Literal["rgb", "bgr"] | None,
        Field(description="The order of the colour channels that the model expects. Default: rgb."),
    ] = None
    scale: Annotated[
        float | None,
        Field(
            gt=0,
            description="The pixel value of white that the model expects before --mean "
            "and --std are applied, such as 255. Default: 1.",
        ),
    ] = None
    mean: Annotated[
        Annotated[tuple[float, ...], *_ONE_OR_MORE] | None,
        Field(
            description="The mean to subtract from each channel. Default: the timm "
            "model's setting, or 0 for other models."
        ),
    ] = None
    std: Annotated[
        Annotated[tuple[Annotated[float, Field(gt=0)], ...], *_ONE_OR_MORE] | None,
        Field(
            description="The standard deviation to divide each channel by, after "
            "subtracting --mean. Default: the timm model's setting, or 1 for other models."
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions:
    """The options for choosing a decision threshold that rarely misses one class."""

    target_class: Annotated[
        _Name | None,
        Field(
            description="A class that the model must rarely miss. A probability threshold "
            "is chosen for it, to meet --miss-rate."
        ),
    ] = None
    miss_rate: Annotated[
        float | None,
        Field(
            gt=0,
            lt=1,
            description="The largest fraction of the images of --target-class that may be "
            "missed, such as 0.05.",
        ),
    ] = None


FOREIGN_OPTIONS = get_type_hints(ForeignOptions, include_extras=True)
THRESHOLD_OPTIONS = get_type_hints(ThresholdOptions, include_extras=True)


# The options for evaluating a model that scotopic trained. Such a model fixes the image size.
EVALUATE_OPTIONS = {
    name: COMMON_OPTIONS[name]
    for name in (*NOISE_OPTIONS, "report_by", "seed", "device", *DATA_OPTIONS)
    if name != "image_size"
}
# The options for diagnosing a run. `diagnose` does not report by slice.
RUN_OPTIONS = {name: kind for name, kind in EVALUATE_OPTIONS.items() if name != "report_by"}
