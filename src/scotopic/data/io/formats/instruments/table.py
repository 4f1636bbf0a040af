"""Which library reads which instrument's files."""

from importlib import import_module

from scotopic.data.io.formats.hyperstack import Stack
from scotopic.data.io.formats.suffixes import MRC_SUFFIXES, ZARR_SUFFIX
from scotopic.errors import InputError, needs

# By suffix, the module here and the library that it imports.
_READERS = {
    ".nd2": ("nikon", "nd2"),
    ".czi": ("zeiss", "czifile"),
    ".lif": ("leica", "liffile"),
    ZARR_SUFFIX: ("ome_zarr", "zarr"),
    **dict.fromkeys(MRC_SUFFIXES, ("mrc", "mrcfile")),
}


def instrument_stacks(path: str, suffix: str, axes: str | None) -> list[Stack]:
    module, library = _READERS[suffix.lower()]
    needs("it", library)
    stacks: list[Stack] = import_module(f"{__package__}.{module}").stacks_in(path, axes)
    if not stacks:
        raise InputError("it holds no image. Check the path, or remove it.")
    return stacks
