"""Check options against their annotated types, with messages that a user can act on."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from scotopic.errors import InputError, suggest

T = TypeVar("T")

_STRICT = ConfigDict(strict=True, allow_inf_nan=False)

Options = Mapping[str, Any]  # Option values by name, such as {"batch_size": 64}.
OptionTypes = dict[str, object]  # The annotated type of each option, by its name.


def flag(name: str) -> str:
    """Return the command-line flag of an option, such as `--batch-size` for `batch_size`."""
    return "--" + name.replace("_", "-")


def bare_type(annotation: Any) -> Any:
    """Return the plain type in `annotation`, without `Annotated` constraints.

    Of a union, only the first type is kept: `int | None` gives `int`, and so does `int | str`.
    """
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return bare_type(get_args(annotation)[0])
    return annotation


def choices_of(annotation: Any) -> tuple[str, ...]:
    """Return the values that a `Literal` option allows, or an empty tuple for any other type."""
    bare = bare_type(annotation)
    return get_args(bare) if get_origin(bare) is Literal else ()


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Return the value of an option that takes one value or several as a tuple."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def validate_option(name: str, annotation: Any, value: T) -> T:
    """Validate the option `name` against its type, and return its value as a plain Python value.

    Raises an `InputError` that names the flag if `annotation` does not allow `value`.
    """
    # Hyperparameter sweeps often pass NumPy or torch scalars.
    if getattr(value, "shape", None) == ():
        value = value.item()  # type: ignore[attr-defined]
    if isinstance(value, str | PurePath) and re.search("[\ud800-\udfff]", str(value)):
        raise InputError(
            f"{flag(name)} is not UTF-8 text, so a run could not record it: {str(value)!r}. "
            "If it names a file or folder, rename that, or link to it under a UTF-8 name."
        )
    try:
        valid: T = TypeAdapter(annotation, config=_STRICT).validate_python(value)
    except ValidationError as error:
        choices = choices_of(annotation)
        rule = error.errors()[0]["msg"].removeprefix("Value error, ")
        rule = re.sub("^(Input|Tuple|Value) should", "It must", rule).partition(" after valid")[0]
        remedy = suggest(str(value), choices) if choices else f"{rule}."
        raise InputError(f"{flag(name)} cannot be {value!r}. {remedy}") from None
    return valid


def validate_options(given: Options, known: OptionTypes) -> dict[str, Any]:
    """Validate each option in `given` against its type in `known`, and return the valid values.

    Options that are None are left out. An unknown name or a bad value raises an `InputError`.
    """
    for name in given:
        if name not in known:
            raise InputError(f"There is no option {name!r}. {suggest(name, known)}")
    return {
        name: validate_option(name, known[name], value)
        for name, value in given.items()
        if value is not None
    }
