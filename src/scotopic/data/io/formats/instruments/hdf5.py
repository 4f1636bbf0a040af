"""Read one array of images from an HDF5 file, or from an NWB file, which is HDF5 with a schema."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (importing it registers Blosc, LZ4, Zstandard and other filters)

from scotopic.data.io.formats.frames import LARGEST_FRAME, Fetch
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage
from scotopic.data.io.formats.instruments.images import Image, stacks_of
from scotopic.data.io.formats.instruments.request import Request
from scotopic.data.io.limits import ARCHIVE
from scotopic.errors import InputError, abbreviated_list

_TABLE_COLUMNS = 4  # An array with no more columns than this is taken for a table of coordinates.
_MOST_LISTED = 20
_PHOTON_SERIES = ("OnePhotonSeries", "TwoPhotonSeries")
_NWB_SERIES = ("ImageSeries", "OpticalSeries", *_PHOTON_SERIES)
_NWB_IMAGES = ("Image", "GrayscaleImage", "RGBImage", "RGBAImage")


def stacks_in(path: str, request: Request) -> list[Stack | UnreadImage]:
    """List the stacks of the array that the request names, or of the file's only image array."""
    with h5py.File(path, "r") as file:
        array = _chosen_array(file, request.dataset)
        if array.external or array.is_virtual or array.file != file:
            raise InputError(f"the pixels of {array.name} lie in other files. Give those files.")
        chunk = math.prod(array.chunks or ()) * array.dtype.itemsize
        ARCHIVE.check(chunk, "each of its chunks holds")
        axes = request.axes_of(array.shape, _nwb_axes(array) or _labelled_axes(array))
        opener, steps = partial(_fetching, path, array.name), _steps(array, axes)
        image = Image(axes, array.shape, array.dtype, opener, steps, title=array.name.strip("/"))
        return stacks_of(replace(image, recorded=_written_frames(array, axes)), path)


def _written_frames(array: h5py.Dataset, axes: str) -> set[tuple[int, ...]] | None:
    """Return the indices along the first axis that hold data, or None if all of them do.

    A recording that was stopped early leaves its other chunks unallocated, and they read as zeros.
    """
    if not array.id.get_storage_size() and array.size:
        raise InputError(f"nothing was written to {array.name}. Replace or remove it.")
    if not array.chunks or axes[0] in "CYXS":
        return None
    starts: set[int] = set()
    array.id.chunk_iter(lambda chunk: starts.add(chunk.chunk_offset[0]))
    step = array.chunks[0]
    written: set[tuple[int, ...]] = {
        (index,) for index in range(len(array)) if index - index % step in starts
    }
    return written if len(written) < len(array) else None


@contextmanager
def _fetching(path: str, name: str) -> Iterator[Fetch]:
    """Open the HDF5 file, and yield a function that indexes its array `name`."""
    # A chunk may span many planes, and the cache keeps it from being unpacked for each of them.
    with h5py.File(path, "r", rdcc_nbytes=LARGEST_FRAME) as file:
        yield file[name].__getitem__


def _chosen_array(file: h5py.File, name: str | None) -> h5py.Dataset:
    """Return the array called `name` or, if `name` is None, the file's only array of images.

    Otherwise raise an `InputError` that lists the arrays to choose from.
    """
    if name is not None:
        named = file.get(name)
        named = named.get("data") if isinstance(named, h5py.Group) else named
        if isinstance(named, h5py.Dataset):
            return named
    candidates = _candidates(file)
    if name is None and len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError("it holds no array of images. Check the path, or remove it.")
    listed = abbreviated_list(
        (f"{array.name} {list(array.shape)}" for array in candidates), _MOST_LISTED
    )
    problem = "it holds several arrays that may be images" if name is None else f"it has no {name}"
    raise InputError(
        f"{problem}: {listed}. Name one with --hdf5-dataset, or with the argument image of "
        "read_image."
    )


def _candidates(file: h5py.File) -> list[h5py.Dataset]:
    """List the arrays that may be images. An NWB file says which those are."""
    items: list[Any] = []
    file.visititems(lambda _, item: items.append(item))
    arrays = [
        item
        for item in items
        if isinstance(item, h5py.Dataset)
        and item.dtype.kind in "buif"
        and sum(size > _TABLE_COLUMNS for size in item.shape or ()) >= 2
    ]
    return list(filter(_nwb_axes, arrays)) if "nwb_version" in file.attrs else arrays


def _text(value: Any) -> str:
    """Convert an HDF5 attribute to a string, decoding it if it is bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _nwb_type(item: Any) -> str:
    """Return the NWB type of an HDF5 group or array, such as "ImageSeries", or else ""."""
    return _text(item.attrs.get("neurodata_type", ""))


def _nwb_axes(array: h5py.Dataset) -> str | None:
    """Return the axis letters of an NWB image or image series, or None for any other array.

    The first spatial axis of the array is taken as the rows, and the second as the columns.
    """
    if _nwb_type(array) in _NWB_IMAGES:
        return {2: "YX", 3: "YXS"}.get(array.ndim)
    if not array.name.endswith("/data") or (kind := _nwb_type(array.parent)) not in _NWB_SERIES:
        return None
    is_colour = array.shape[-1:] == (3,) and kind not in _PHOTON_SERIES
    return {3: "TYX", 4: "TYXS" if is_colour else "TYXZ"}.get(array.ndim)


def _labelled_axes(array: h5py.Dataset) -> str | None:
    """Return the axis letters from HDF5's dimension labels or ilastik's tags, or else None."""
    labels = [dimension.label for dimension in array.dims]
    with suppress(LookupError, TypeError, ValueError):
        labels = [axis["key"] for axis in json.loads(array.attrs["axistags"])["axes"]]
    words = {"TIME": "T", "CHANNEL": "C"}
    letters = [words.get(label.upper(), label.upper()) for label in labels]
    is_valid = {*"YX"} <= {*letters} <= {*"TZCYX"} and len({*letters}) == array.ndim
    return "".join(letters) if is_valid else None


def _steps(array: h5py.Dataset, axes: str) -> dict[str, tuple[Any, Any]]:
    """Return each axis's step and unit, from Fiji's attribute or from an NWB series' metadata."""
    steps: dict[str, tuple[Any, Any]] = {}
    with suppress(KeyError, TypeError):
        sizes = zip("XYZ", array.attrs["element_size_um"][::-1], strict=False)
        steps |= {letter: (size, "µm") for letter, size in sizes}
    if not _nwb_axes(array):
        return steps
    with suppress(KeyError, ZeroDivisionError):
        steps["T"] = (1 / float(array.parent["starting_time"].attrs["rate"]), "s")
    with suppress(KeyError):
        times = array.parent["timestamps"]
        if len(times) > 1:
            steps["T"] = ((times[-1] - times[0]) / (len(times) - 1), "s")
    with suppress(KeyError):
        grid = array.parent["imaging_plane/grid_spacing"]
        unit = _text(grid.attrs.get("unit", "meters")).removesuffix("s")
        steps |= {letter: (size, unit) for letter, size in zip(axes[1:], grid[:3], strict=False)}
    return steps
