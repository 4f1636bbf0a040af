"""The options that only `evaluate` has."""

from dataclasses import dataclass
from os import PathLike, fspath
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Field

from scotopic.options.checks import as_tuple
from scotopic.options.data import DATA_OPTIONS, PathText, Size
from scotopic.options.noise import NOISE_OPTIONS
from scotopic.options.train import COMMON_OPTIONS

ALPHABETICAL, NUMBERS = "alphabetical", "numbers"  # In place of a list of classes.


def _as_name(value: Any) -> Any:
    value = fspath(value) if isinstance(value, PathLike) else value
    return str(value) if type(value) is int else value


_Name = Annotated[str, BeforeValidator(_as_name)]
_Some = BeforeValidator(as_tuple), Field(min_length=1)


@dataclass(frozen=True, kw_only=True)
class ForeignOptions:
    """What a model that was trained elsewhere does not say of itself."""

    weights: Annotated[
        PathText | None,
        Field(description="A safetensors or state-dict file, for a factory or a timm name."),
    ] = None
    classes: Annotated[
        Annotated[tuple[_Name, ...], *_Some] | None,
        Field(
            description="The classes in the order of the outputs: their names; a .txt or .json "
            "file of them; alphabetical, as ImageFolder orders the data's; or numbers, if the "
            "labels are the outputs' places."
        ),
    ] = None
    image_size: Annotated[
        Size | None,
        Field(description="The model's input, such as 224 or 320x240. Default: its own."),
    ] = None
    resize: Annotated[
        Literal["stretch", "crop"] | None,
        Field(description="crop keeps the proportions. Default: timm's, or else stretch."),
    ] = None
    crop: Annotated[
        float | None,
        Field(
            gt=0, le=1, description="Keep this central share of each side: 0.875 for 224 of 256."
        ),
    ] = None
    interpolation: Annotated[
        Literal["bilinear", "bicubic", "lanczos", "nearest"] | None,
        Field(description="The filter for resizing. Default: timm's, or else bilinear."),
    ] = None
    channel_order: Annotated[
        Literal["rgb", "bgr"] | None,
        Field(description="The order that the model expects. Default: rgb."),
    ] = None
    scale: Annotated[
        float | None,
        Field(gt=0, description="White, before --mean and --std: 1 (the default), or such as 255."),
    ] = None
    mean: Annotated[
        Annotated[tuple[float, ...], *_Some] | None,
        Field(description="Subtracted from each channel. Default: timm's, or else 0."),
    ] = None
    std: Annotated[
        Annotated[tuple[Annotated[float, Field(gt=0)], ...], *_Some] | None,
        Field(description="Each channel is then divided by it. Default: timm's, or else 1."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions:
    target_class: Annotated[
        _Name | None, Field(description="A class that must not be missed. It needs --miss-rate.")
    ] = None
    miss_rate: Annotated[
        float | None,
        Field(gt=0, lt=1, description="The share of --target-class that may be missed, as 0.05."),
    ] = None


FOREIGN_OPTIONS = get_type_hints(ForeignOptions, include_extras=True)
THRESHOLD_OPTIONS = get_type_hints(ThresholdOptions, include_extras=True)


# Those that suit a model of our own, which fixes the size.
EVALUATE_OPTIONS = {
    name: COMMON_OPTIONS[name]
    for name in (*NOISE_OPTIONS, "report_by", "seed", "device", *DATA_OPTIONS)
    if name != "image_size"
}
# Those of `diagnose`, which has no slices.
RUN_OPTIONS = {name: kind for name, kind in EVALUATE_OPTIONS.items() if name != "report_by"}
