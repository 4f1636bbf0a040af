"""Read the lists and byte arrays in a pickle, and call nothing that it names."""

import io
import pickle
import pickletools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.errors import InputError


class _Stub:
    """Stands in for one of NumPy's constructors, and only keeps what it is given."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _latin_bytes(text: str, _: str) -> bytes:
    return text.encode("latin-1")


_STAND_INS = {
    ("numpy", "ndarray"): _Stub,
    ("numpy", "dtype"): _Stub,
    **{(f"numpy.{core}.multiarray", "_reconstruct"): _Stub for core in ("core", "_core")},
    **{(f"numpy.{core}.numeric", "_frombuffer"): _Stub for core in ("core", "_core")},
    ("_codecs", "encode"): _latin_bytes,  # How Python 3 writes bytes for Python 2.
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _STAND_INS:
            raise InputError(
                f"it names the Python object {module}.{name}, which could run code, so it was "
                "not read. Download it again from its publisher."
            )
        return _STAND_INS[module, name]


def read_dict(content: bytes) -> dict[str, Any]:
    """The pickled dictionary, whose NumPy arrays must be of bytes."""
    # The unpickler allocates for lengths and indices before it checks them; `genops` does not.
    for code, argument, _ in pickletools.genops(content):
        if code.name.endswith("PUT") and not 0 <= (argument or 0) <= len(content):
            raise ValueError("an index is out of range")
    entries = _Unpickler(io.BytesIO(content), encoding="bytes").load().items()
    return {as_text(key): _array_of(one) if isinstance(one, _Stub) else one for key, one in entries}


def as_text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _array_of(array: _Stub) -> NDArray[np.uint8]:
    if array.state is None:
        content, dtype, shape, order = array.arguments
    else:
        *_, shape, dtype, fortran, content = array.state
        order = "F" if fortran else "C"
    if as_text(dtype.arguments[0]) != "u1" or order != "C":
        raise ValueError("an array does not hold rows of bytes")
    return np.frombuffer(content, np.uint8).reshape(shape)
