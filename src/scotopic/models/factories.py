"""`package.module:factory`: a network from the user's own code."""

import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from torch import nn

from scotopic.errors import InputError

_CONTRACT = "It is called as factory(num_classes), with in_chans too if it takes that"


def imported(name: str, option: str) -> Any:
    """The function or the class `package.module:name`."""
    here = str(Path.cwd())
    sys.path.append(here)  # An installed command does not look there, as `python` would.
    try:
        found = resolve_name(name)
        inspect.signature(found)
    except Exception as error:  # The module's own code may raise anything.
        raise InputError(
            f"Cannot import {option} {name} ({type(error).__name__}: {error}). Name something in "
            "a module that is installed, or that lies in the current folder."
        ) from None
    finally:
        del sys.path[max(index for index, one in enumerate(sys.path) if one == here)]
    return found


def imported_factory(
    name: str, option: str = "--model", *, dense: bool = False
) -> Callable[[Sequence[int], int], nn.Module]:
    make = imported(name, option)
    parameters = inspect.signature(make).parameters
    first = next(iter(parameters.values()), None)
    by_place = first and first.kind <= first.POSITIONAL_OR_KEYWORD and first.name != "in_chans"
    keywords = any(one.kind == one.VAR_KEYWORD for one in parameters.values())
    named = "num_classes" in parameters or (keywords and not by_place)

    def factory(shape: Sequence[int], outputs: int) -> nn.Module:
        given: dict[str, Any] = {"in_chans": shape[0]} if "in_chans" in parameters else {}
        try:
            given |= {"num_classes": outputs} if named else {}
            network: nn.Module = make(*[outputs] * bool(first and not named), **given)
            with torch.no_grad():
                found = list(network.eval()(torch.zeros(2, *shape)).shape)
        except Exception as error:
            raise InputError(
                f"{option} {name} failed on images {list(shape)} ({type(error).__name__}: "
                f"{error}). {_CONTRACT}, and must return an nn.Module."
            ) from None
        if dense and found != [2, outputs, *shape[1:]]:
            raise InputError(
                f"{option} {name} gives {found} for images {[2, *shape]}, not images of that "
                f"shape. {_CONTRACT}; num_classes is then the number of channels."
            )
        if not dense and found != [2, outputs] and (outputs, found) != (1, [2]):
            raise InputError(
                f"{option} {name} gives {found} for two images, not the logits [2, {outputs}]. "
                f"{_CONTRACT}, and needs one output for each class."
            )
        return network.train()

    return factory
