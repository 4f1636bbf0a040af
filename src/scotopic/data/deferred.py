"""Import torch lazily, on first attribute access, so that `inspect` starts without it.

This is for modules that hold images as NumPy arrays and only sometimes return tensors.
`lazy_loader.load` is not used because it puts a placeholder in `sys.modules`, where other libraries
would access it and trigger the import.
"""

import sys
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any

__all__ = ["F", "is_torch", "torch"]


class _Deferred:
    """A proxy that imports a module when one of its attributes is first accessed."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        # `torch.compile` can trace a lookup in `sys.modules`, but not an import.
        module = sys.modules.get(self._module)
        if module is None or not hasattr(module, name):  # Another thread may be importing it.
            module = import_module(self._module)
        return getattr(module, name)


if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F
else:
    torch, F = _Deferred("torch"), _Deferred("torch.nn.functional")


def is_torch(value: object, kind: str) -> bool:
    """Return whether `value` is an instance of the torch class named `kind`, such as "Tensor".

    This never imports torch: if torch has not been imported, no value can be such an instance.
    """
    return "torch" in sys.modules and isinstance(value, attrgetter(kind)(torch))
