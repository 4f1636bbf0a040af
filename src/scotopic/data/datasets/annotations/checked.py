"""Parse an export's JSON against the fields that its format requires."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.files import read_text
from scotopic.errors import InputError

T = TypeVar("T")


class Entry(BaseModel):
    """Ids and names may be numbers or text, and are read as text."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


def read_checked(path: Path, kind: type[T], form: str, context: LoadContext) -> T:
    try:
        return TypeAdapter(kind).validate_json(read_text(path, context))
    except ValidationError as error:
        raise refusal(error, str(path), form) from None


def refusal(error: ValidationError, source: str, form: str) -> InputError:
    first = error.errors(include_input=False)[0]
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key:.40}" for key in first["loc"])
    if first["type"] == "json_invalid":
        return InputError(f"{source} is cut short or damaged ({first['msg']}). Export it again.")
    where = f", {place.lstrip('.')}" * bool(place)
    return InputError(f"{source}{where}: this is not {form} ({first['msg']}). Export it again.")
