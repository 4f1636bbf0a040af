"""A second device that holds values, for what must both stay on a GPU and be read from it.

Its tensors say that they are on the meta device, and compute on the CPU. Like CUDA, it refuses to
mix devices and to give arrays to numpy. It shows nothing of a real GPU's kernels or speed.
"""

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

# With a number, since some tables are cached by device, and other tests use plain `meta`.
GPU = torch.device("meta", 1)

aten = torch.ops.aten
_MOVES = (aten._to_copy.default, aten.copy_.default)
_INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default)


class _There(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        there = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=GPU
        )
        there.held = held
        return there

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), keywords=None):
        raise AssertionError(f"{operation} ran after the fake GPU was closed.")

    def __repr__(self):
        return f"{self.held} on the fake GPU"

    def new_tensor(self, values):
        return _There(self.held.new_tensor(values))

    def tolist(self):
        return self.held.tolist()


class FakeGpu(TorchDispatchMode):
    """`refuse` sees each operation there with its arguments, and may raise what a GPU would."""

    def __init__(self, *, float64=True, refuse=lambda operation, arguments: None):
        super().__init__()
        self._float64, self._refuse = float64, refuse

    def __enter__(self):
        # torch.tensor(..., device=...) reaches no dispatch mode with its values.
        self._tensor = make = torch.tensor
        torch.tensor = lambda values, device=None, **rest: make(values, **rest).to(device)
        # A module keeps its parameter objects on the way to a real GPU, and optimizers rely on it.
        torch.__future__.set_swap_module_params_on_conversion(True)
        return super().__enter__()

    def __exit__(self, *error):
        torch.tensor = self._tensor
        torch.__future__.set_swap_module_params_on_conversion(False)
        return super().__exit__(*error)

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        tensors = list(filter(torch.is_tensor, tree_leaves((arguments, keywords))))
        there = any(isinstance(one, _There) for one in tensors)
        if there and operation not in _MOVES:
            checked = tensors[:1] if operation in _INDEXING else tensors
            if any(one.ndim and not isinstance(one, _There) for one in checked):
                raise AssertionError(f"{operation} mixes devices.")
            self._refuse(operation, arguments)
        if keywords.get("device") is not None:
            there, keywords["device"] = keywords["device"] == GPU, torch.device("cpu")
        given = {id(getattr(one, "held", one)): one for one in tensors}
        arguments, keywords = tree_map_only(_There, lambda one: one.held, (arguments, keywords))
        result = operation(*arguments, **keywords)

        def placed(value):
            if not there or not torch.is_tensor(value):
                return value
            if value.dtype == torch.float64 and not self._float64:
                raise TypeError(f"{operation} needs float64, which this device lacks.")
            if id(value) not in given:
                return _There(value)
            if (own := given[id(value)]).shape != value.shape:  # As after `squeeze_`.
                with no_dispatch():
                    own.as_strided_(value.shape, value.stride())
            return own

        return tree_map(placed, result)


def out_of_memory_above(most):
    """A `refuse` for a GPU on which a convolution takes at most so many images."""

    def refuse(operation, arguments):
        if operation is aten.convolution.default and len(arguments[0]) > most:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    return refuse


def pretend_gpus(monkeypatch, capabilities, built=("sm_75", "sm_80", "sm_90a", "compute_100")):
    """What torch says of a machine with these GPUs. Nothing can run on them."""

    def capability(device):
        return capabilities[device if isinstance(device, int) else torch.device(device).index or 0]

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(built))
    monkeypatch.setattr(torch.cuda, "get_device_capability", capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Quadro")
    monkeypatch.setattr("scotopic.devices.device._runs_a_kernel", lambda index: False)
