"""Build a network from the user's own code, which is named as `package.module:factory`."""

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


def import_callable(name: str, option: str) -> Any:
    """Import and return the function or class that `name` gives as `package.module:name`.

    The current folder is searched too. `option` is the flag to mention in an error message.
    """
    here = str(Path.cwd())
    sys.path.append(here)  # An installed command does not look there, as `python` would.
    try:
        target = resolve_name(name)
        inspect.signature(target)
    except Exception as error:  # The module's own code may raise anything.
        raise InputError(
            f"Cannot import {option} {name} ({type(error).__name__}: {error}). Name something in "
            "a module that is installed, or that lies in the current folder."
        ) from None
    finally:
        del sys.path[max(index for index, entry in enumerate(sys.path) if entry == here)]
    return target


def import_network_factory(
    name: str, option: str = "--model", *, dense: bool = False
) -> Callable[[Sequence[int], int], nn.Module]:
    """Import a user's network factory, and wrap it as a function of (shape, outputs).

    The wrapper builds the network, and checks the shape of its output in a trial forward pass. With
    `dense`, the output must be an image as large as the input. Otherwise it must be logits.
    `option` is the flag to mention in an error message.
    """
    make = import_callable(name, option)
    parameters = inspect.signature(make).parameters
    first = next(iter(parameters.values()), None)
    by_position = first and first.kind <= first.POSITIONAL_OR_KEYWORD and first.name != "in_chans"
    keywords = any(other.kind == other.VAR_KEYWORD for other in parameters.values())
    by_keyword = "num_classes" in parameters or (keywords and not by_position)

    def factory(shape: Sequence[int], outputs: int) -> nn.Module:
        arguments: dict[str, Any] = {"in_chans": shape[0]} if "in_chans" in parameters else {}
        try:
            arguments |= {"num_classes": outputs} if by_keyword else {}
            positional = [outputs] if first and not by_keyword else []
            network: nn.Module = make(*positional, **arguments)
            with torch.no_grad():
                output_shape = list(network.eval()(torch.zeros(2, *shape)).shape)
        except Exception as error:
            raise InputError(
                f"{option} {name} failed on images {list(shape)} ({type(error).__name__}: "
                f"{error}). {_CONTRACT}, and must return an nn.Module."
            ) from None
        if dense and output_shape != [2, outputs, *shape[1:]]:
            raise InputError(
                f"{option} {name} gives {output_shape} for images {[2, *shape]}, not images of "
                f"that shape. {_CONTRACT}; num_classes is then the number of channels."
            )
        if not dense and output_shape != [2, outputs] and (outputs, output_shape) != (1, [2]):
            raise InputError(
                f"{option} {name} gives {output_shape} for two images, not the logits "
                f"[2, {outputs}]. {_CONTRACT}, and needs one output for each class."
            )
        return network.train()

    return factory
