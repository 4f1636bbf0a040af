"""Read the lists and byte arrays in a pickle, without running any code that it refers to."""

import io
import pickle
import pickletools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.errors import InputError


class _Stub:
    """A stand-in for a NumPy constructor, which only records its arguments and state."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _latin_bytes(text: str, _: str) -> bytes:
    """Rebuild pickled bytes from Latin-1 `text`, as a safe stand-in for `_codecs.encode`."""
    return text.encode("latin-1")


_STAND_INS = {
    ("numpy", "ndarray"): _Stub,
    ("numpy", "dtype"): _Stub,
    **{(f"numpy.{core}.multiarray", "_reconstruct"): _Stub for core in ("core", "_core")},
    **{(f"numpy.{core}.numeric", "_frombuffer"): _Stub for core in ("core", "_core")},
    ("_codecs", "encode"): _latin_bytes,  # Python 3 pickles bytes this way for Python 2.
}


class _Unpickler(pickle.Unpickler):
    """An unpickler that replaces NumPy's constructors with stubs and rejects all other objects."""

    def find_class(self, module: str, name: str) -> Any:
        """Return the stand-in for the named object if it has one, or else raise `InputError`."""
        if (module, name) not in _STAND_INS:
            raise InputError(
                f"it names the Python object {module}.{name}, which could run code, so it was "
                "not read. Download it again from its publisher."
            )
        return _STAND_INS[module, name]


def read_dict(content: bytes) -> dict[str, Any]:
    """Safely unpickle a dictionary. Any NumPy arrays in it must have the type uint8."""
    # The unpickler allocates memory for lengths and indices before it checks them. `genops` does
    # not, so it scans the pickle first.
    for code, argument, _ in pickletools.genops(content):
        if code.name.endswith("PUT") and not 0 <= (argument or 0) <= len(content):
            raise ValueError("an index is out of range")
    entries = _Unpickler(io.BytesIO(content), encoding="bytes").load().items()
    return {
        as_text(key): _array_of(value) if isinstance(value, _Stub) else value
        for key, value in entries
    }


def as_text(value: str | bytes) -> str:
    """Return `value` as a string, decoding bytes as UTF-8."""
    return value.decode() if isinstance(value, bytes) else value


def _array_of(array: _Stub) -> NDArray[np.uint8]:
    """Build the uint8 array that a stub has recorded."""
    if array.state is None:
        content, dtype, shape, order = array.arguments
    else:
        *_, shape, dtype, fortran, content = array.state
        order = "F" if fortran else "C"
    if as_text(dtype.arguments[0]) != "u1" or order != "C":
        raise ValueError("an array does not hold rows of bytes")
    return np.frombuffer(content, np.uint8).reshape(shape)
