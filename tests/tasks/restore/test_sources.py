"""The stacks that training reads."""

import numpy as np
import pytest
import tifffile

import scotopic
from scotopic.tasks.restore.data.sources import list_pairs, read_pairs

from helpers import load_context

VALUES = np.random.default_rng(0).integers(0, 256, (5, 18, 20), dtype=np.uint8)


def read(data, **options):
    context = load_context(**options)
    return read_pairs(list_pairs(data, context)[1], context)["train"].inputs


def test_one_file_gives_each_of_its_images_with_its_axes(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as writer:
        writer.write(VALUES, metadata={"axes": "ZYX", "PhysicalSizeZ": 2})
        writer.write(VALUES[:2, :9], metadata={"axes": "TYX"})
    planes = read(tmp_path / "a.tif")
    assert [layout[1:3] for layout in planes.stacks] == [((("Z", 5),), {"Z": 2}), ((("T", 2),), {})]
    assert planes.owners.tolist() == [0] * 5 + [1] * 2
    assert planes.names[6].endswith("a.tif, image 1, plane 1")
    np.testing.assert_array_equal(planes[6][0], VALUES[1, :9])


@pytest.mark.parametrize(
    ("data", "count"), [(VALUES, 1), (np.stack([VALUES] * 2), 2), (([VALUES] * 3,), 3)]
)
def test_arrays_with_axes_are_stacks(data, count):
    assert [layout.leading for layout in read(data, axes="TYX").stacks] == [(("T", 5),)] * count
    with pytest.raises(scotopic.InputError, match="--axes TZCYX does not suit"):
        read(data, axes="TZCYX")
