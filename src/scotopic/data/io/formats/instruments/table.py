"""Choose the reader for an instrument's file from its suffix."""

from importlib import import_module
from pathlib import Path

from scotopic.data.io.formats import suffixes
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage
from scotopic.data.io.formats.instruments.request import Request
from scotopic.errors import InputError, require_packages

# For each suffix, the reader's module in this package and the libraries that it imports.
_READERS: dict[str, tuple[str, ...]] = {
    ".nd2": ("nikon", "nd2"),
    ".czi": ("zeiss", "czifile"),
    ".lif": ("leica", "liffile"),
    suffixes.ZARR_SUFFIX: ("ome_zarr", "zarr"),
    **dict.fromkeys(suffixes.MRC_SUFFIXES, ("mrc", "mrcfile")),
    **dict.fromkeys(suffixes.FITS_SUFFIXES, ("fits", "astropy")),
    **dict.fromkeys(suffixes.GATAN_SUFFIXES, ("gatan", "ncempy")),
    **dict.fromkeys(suffixes.HDF5_SUFFIXES, ("hdf5", "h5py", "hdf5plugin")),
}


def instrument_stacks(path: str, request: Request) -> list[Stack | UnreadImage]:
    """List the images in an instrument's file, with the library that its suffix calls for."""
    module, *libraries = _READERS[Path(path).suffix.lower()]
    require_packages("it", *libraries)
    reader = import_module(f"{__package__}.{module}")
    stacks: list[Stack | UnreadImage] = reader.stacks_in(path, request)
    if not stacks:
        raise InputError("it holds no image. Check the path, or remove it.")
    return stacks
