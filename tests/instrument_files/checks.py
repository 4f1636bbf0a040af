"""Open stacks, gather their values and write them again."""

import numpy as np
import tifffile

from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.stack_files import NewStack, write_stacks
from scotopic.data.io.formats.stacks import open_stacks

RED, GREEN = "-16776961", "16711935"  # As OME holds them.


def noise(shape, dtype="u2", seed=0):
    """Draw values from the whole range of an integer type, or floats around zero."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.normal(size=shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


def opened(path, axes=None, **options):
    return open_stacks(ImageFile(str(path)), axes, **options)


def opened_in_part(path):
    """Return the stacks that can be read, and the error messages about the other images."""
    messages = []
    return opened(path, on_unread=messages.append), "\n".join(messages)


def stored_planes(stack):
    """Read the planes [C, H, W] in the file's own type."""
    with stack.open() as fetch:
        return [stack.as_plane(fetch(stack.key(index))) for index in range(len(stack))]


def values_of(stack):
    """Gather a stack's planes into one array of its shape."""
    planes = stored_planes(stack)
    values = np.zeros(stack.shape, planes[0].dtype.newbyteorder("="))
    for view, plane in zip(stack.views(values), planes, strict=True):
        view[:] = plane
    return values


def assert_values(stack, expected):
    """Compare the values and their type, but not the byte order or axes of length 1."""
    expected = np.squeeze(expected).astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(values_of(stack).squeeze(), expected, strict=True)


def copied(stacks, out):
    """Write the stacks unchanged, as a restorer would write its results."""
    copies = []
    for stack in stacks:
        dtype = (planes := stored_planes(stack))[0].dtype.newbyteorder("=")
        copies.append(NewStack(stack, dtype, [plane.astype(dtype) for plane in planes]))
    with out.open("wb") as file:
        write_stacks(file, out.suffix, copies)
    return out


def assert_kept(path, expected, folder=None):
    """Check each image's axes and pixels in an OME-TIFF copy, and return the copy's stacks."""
    stacks = opened(path)
    out = copied(stacks, (folder or path.parent) / "copy.tif")
    with tifffile.TiffFile(out) as file:
        for series, (axes, pixels) in zip(file.series, expected, strict=True):
            assert (series.kind, series.axes) == ("ome", axes)
            np.testing.assert_array_equal(series.asarray(), pixels, strict=True)
    assert [stack.spacing for stack in opened(out)] == [stack.spacing for stack in stacks]
    return opened(out)
