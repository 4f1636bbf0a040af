"""The methods by name, and the options that each takes."""

import inspect
from typing import Any, get_type_hints

from scotopic.methods.base import Method
from scotopic.methods.erm import ERM
from scotopic.methods.groupdro import GroupDRO
from scotopic.methods.sam import SAM
from scotopic.methods.sharpdro import SharpDRO
from scotopic.methods.sharpdro_agnostic import SharpDROAgnostic

METHODS: dict[str, type[Method]] = {
    "erm": ERM,
    "sam": SAM,
    "groupdro": GroupDRO,
    "sharpdro": SharpDRO,
    "sharpdro-agnostic": SharpDROAgnostic,
}


def defaults_of(method: type[Method]) -> dict[str, Any]:
    """A method's own options, with their default values."""
    parameters = inspect.signature(method.__init__).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}


def takers_of(option: str) -> list[str]:
    return [name for name, method in METHODS.items() if option in defaults_of(method)]


def build_method(name: str, groups: int, options: dict[str, Any]) -> Method:
    method = METHODS[name]
    return method(groups=groups, **options) if method.needs_groups else method(**options)


# The annotation of each option that some method takes.
METHOD_OPTIONS: dict[str, Any] = {
    option: get_type_hints(method.__init__, include_extras=True)[option]
    for method in METHODS.values()
    for option in defaults_of(method)
}
