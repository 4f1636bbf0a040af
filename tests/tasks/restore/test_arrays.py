"""`predict` of an array, with a model that restores."""

import numpy as np
import pytest
import tifffile
import torch

import scotopic

from helpers import pairs

PLANES = pairs(6, (13, 18), seed=2)[0]


@pytest.mark.parametrize("axes", ["YX", "ZYX", "YXC", "CZYX", "TZYXC"])
def test_an_array_gives_what_its_file_would(restorer, tmp_path, axes):
    array = {
        "YX": PLANES[0],
        "ZYX": PLANES,
        "YXC": PLANES.transpose(1, 2, 0),
        "CZYX": PLANES.reshape(2, 3, 13, 18),
        "TZYXC": PLANES.reshape(3, 2, 13, 18, 1),
    }[axes]
    np.save(tmp_path / "a.npy", array)
    (row,) = scotopic.predict(restorer, tmp_path / "a.npy", tmp_path / "o", axes=axes, float32=True)
    found = scotopic.predict(restorer, array, axes=axes)
    assert (found.shape, found.dtype) == (array.shape, np.float32)
    np.testing.assert_array_equal(found, np.load(row.output))


def test_a_tensor_gives_a_tensor_in_its_own_units(restorer, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0])
    image = scotopic.read_image(tmp_path / "a.tif")
    expected = torch.from_numpy(scotopic.predict(restorer, PLANES[0]))[None] / 255
    torch.testing.assert_close(scotopic.predict(restorer, image), expected)
    assert image.equal(scotopic.read_image(tmp_path / "a.tif"))


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (PLANES, {}, "--axes.*ZYX"),
        (PLANES, {"axes": "TZYX"}, "does not have the axes TZYX"),
        (PLANES, {"axes": "ZZYX"}, "one letter for each axis"),
        (PLANES[0], {"out": "folder"}, "Remove the `out` argument"),
        (PLANES[0, :0], {}, "no pixels"),
    ],
)
def test_bad_arrays_are_named(restorer, array, options, message):
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.predict(restorer, array, **options)
