"""The options of a diagnosis."""

from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from pydantic import BeforeValidator, Field

from scotopic.errors import InputError, suggest
from scotopic.options.checks import as_tuple, validate_options

MEASURES = ("sharpness", "hessian", "surface", "norms", "calibration", "ood", "tail", "capacity")


def _measures(value: Any) -> tuple[str, ...]:
    """Validate the names of measures, and return them in the standard order."""
    names = as_tuple(value)
    for name in names:
        if name not in MEASURES:
            raise ValueError(suggest(str(name), MEASURES).removesuffix("."))
    return tuple(name for name in MEASURES if name in names)


@dataclass(frozen=True)
class DiagnoseOptions:
    """The measures to take, the number of images for each group, and the radii for sharpness."""

    measures: Annotated[tuple[str, ...], BeforeValidator(_measures), Field(min_length=1)] = MEASURES
    images: Annotated[int | None, Field(ge=2)] = None
    radii: Annotated[
        tuple[Annotated[float, Field(gt=0)], ...], BeforeValidator(as_tuple), Field(min_length=1)
    ] = (0.001, 0.01, 0.05, 0.1, 0.2)


def diagnose_options(**given: Any) -> DiagnoseOptions:
    """Validate the user's keywords, and return them as `DiagnoseOptions`."""
    values = validate_options(given, get_type_hints(DiagnoseOptions, include_extras=True))
    if "radii" in values:
        values["radii"] = tuple(sorted(set(values["radii"])))
        if "sharpness" not in values.get("measures", MEASURES):
            raise InputError("--radii is for sharpness. Add that to --measures, or drop --radii.")
    return DiagnoseOptions(**values)
