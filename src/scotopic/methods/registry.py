"""Look up training methods and their options by name.

torch is imported only when a method's class is needed.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, get_origin, get_type_hints

from pydantic import Field

from scotopic.errors import InputError, suggest
from scotopic.methods.specs import SPECS
from scotopic.options.checks import Options, OptionTypes
from scotopic.options.models import is_import_path
from scotopic.options.train import COMMON_OPTIONS

if TYPE_CHECKING:
    from scotopic.methods.base import Method

AUTO = "auto"


# The constructors' parameters that the trainer fills in. They are not options.
_FROM_THE_RUN = ("groups", "sizes", "steps", "outputs", "network")
_OF_THE_COMMANDS = (
    *("data", "out", "config", "resume", "overwrite", "allow_code", "progress", "format", "record"),
    *("methods", "seeds", "budget", "search", "jobs", "arms", "tests"),
)
_PLAIN = (bool, int, float, str)


class _Classes(Mapping[str, "type[Method]"]):
    """A mapping from the names of the built-in methods to their classes, imported on demand."""

    def __getitem__(self, name: str) -> type[Method]:
        method: type[Method] = resolve_name(f"scotopic.methods.{SPECS[name].place}")
        return method

    def __iter__(self) -> Iterator[str]:
        return iter(SPECS)

    def __len__(self) -> int:
        return len(SPECS)


METHODS = _Classes()


def method_class(name: str) -> type[Method]:
    """Return the class of the method `name`.

    A name of the form `package.module:Class` is imported, so the caller must first have checked
    that the user allows code to run.
    """
    if name in SPECS:
        return METHODS[name]
    if not is_import_path(name):
        raise InputError(f"--method cannot be {name!r}. {suggest(name, (AUTO, *SPECS))}")
    from scotopic.methods.base import Method
    from scotopic.models.factories import import_callable

    method = import_callable(name, "--method")
    if not isinstance(method, type) or not issubclass(method, Method) or inspect.isabstract(method):
        raise InputError(
            f"{name} is not a training method. Subclass scotopic.methods.Method, "
            "and define gradient(passes)."
        )
    _check_options(name, method)
    return method


def method_defaults(name: str) -> dict[str, Any]:
    """Return the options of the method `name`, with their default values.

    `auto` has no options, so that the method it stands for can change between releases.
    """
    if name == AUTO:
        return {}
    return dict(SPECS[name].defaults if name in SPECS else defaults_of(method_class(name)))


def _check_options(name: str, method: type[Method]) -> None:
    """Raise InputError if the options of a user's `method` cannot be used on the command line.

    An option must not share its name with a built-in one, and needs a number, a bool or a string as
    its default. The method's `search` ranges must be valid, and name its own options.
    """
    defaults = defaults_of(method)
    for option, default in defaults.items():
        if option in (*COMMON_OPTIONS, *_OF_THE_COMMANDS):
            raise InputError(f"{name} has an option {option}, and so have the commands. Rename it.")
        if type(default) not in _PLAIN:
            raise InputError(f"{name} needs a default for {option}: a number, a bool or a string.")
    for option, values in method.search.items():
        span = type(values) is tuple and len(values) == 2 and 0 < values[0] < values[1]
        if option not in defaults or not (span or (type(values) is list and values)):
            raise InputError(
                f"{name} cannot search {option} over {values!r}. For each of its own options, "
                "give (low, high) above zero, or a list of values."
            )


def _parameters(method: type[Method]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of the method's constructor, without self, *args and **kwargs."""
    _, *parameters = inspect.signature(method.__init__).parameters.values()
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {parameter.name: parameter for parameter in parameters if parameter.kind not in variadic}


def defaults_of(method: type[Method]) -> Options:
    """Return a method's own options, with their default values."""
    parameters = _parameters(method).items()
    return {name: parameter.default for name, parameter in parameters if name not in _FROM_THE_RUN}


@cache
def options_of(method: type[Method]) -> OptionTypes:
    """Return the annotation of each of a method's own options, or else its default's type."""
    hints, options = get_type_hints(method.__init__, include_extras=True), {}
    for name, default in defaults_of(method).items():
        hint = hints.get(name, type(default))
        described = Field(description=f"An option of {method.__name__}.")
        options[name] = hint if get_origin(hint) is Annotated else Annotated[hint, described]
    return options


def methods_taking(option: str) -> list[str]:
    """Return the names of the built-in methods that take this option."""
    return [name for name, spec in SPECS.items() if option in spec.defaults]


def needs_data_groups(method: type[Method]) -> bool:
    """Return whether `method` needs groups from the data, to weight them or to balance batches.

    A two-stage method that infers its own groups does not.
    """
    from scotopic.methods.staged import Staged

    return method.balanced or (method.needs_groups and not issubclass(method, Staged))


def build_method(name: str, options: Options, **run: Any) -> Method:
    """Construct the method `name` with its `options`.

    `run` describes the training run: the number of `groups`, their `sizes`, the total `steps`, and
    the shape of the `outputs`. Only the items that the constructor takes are passed on.
    """
    method = method_class(name)
    return method(**{key: run[key] for key in run if key in _parameters(method)}, **options)
