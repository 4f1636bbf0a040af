"""torch, imported when one of its names is first used, so that `inspect` does not wait for it.

It is for the files that hold images as arrays and hand some out as tensors. `lazy_loader.load`
would put a stand-in in `sys.modules`, where other libraries would wake it.
"""

import sys
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any

__all__ = ["F", "is_torch", "torch"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        # `torch.compile` can trace a look in `sys.modules`, but not an import.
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
    """`isinstance` for a class such as "Tensor". Nothing is one until torch has been imported."""
    return "torch" in sys.modules and isinstance(value, attrgetter(kind)(torch))
