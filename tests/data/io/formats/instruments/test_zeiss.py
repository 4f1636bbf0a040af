"""Zeiss's CZI files."""

import czifile
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from instrument_files.checks import RED, assert_kept, assert_values, noise, opened, opened_in_part
from instrument_files.zeiss import tile, write_czi


@given(
    sizes=st.tuples(*[st.integers(1, 3)] * 3),
    samples=st.sampled_from([(), (3,)]),
    dtype=st.sampled_from(["u1", "u2", "f4"]),
    corners=st.lists(st.tuples(st.integers(-8, 8), st.integers(-8, 8)), min_size=1, max_size=3),
)
def test_values_equal_the_librarys(tmp_path_factory, sizes, samples, dtype, corners):
    values = noise((*sizes, len(corners), 6, 7, *samples), dtype)
    tiles = [
        tile(values[t, z, c, m], T=t, Z=z + 4, C=c, M=m, Y=corners[m][0], X=corners[m][1])
        for t, z, c, m in np.ndindex(values.shape[:4])
    ]
    path = write_czi(tmp_path_factory.mktemp("czi") / "a.czi", tiles[::-1])
    with czifile.CziFile(path) as file:  # It leaves the gaps between tiles as it finds them.
        expected = file.asarray(out=np.zeros(file.shape, file.dtype), max_workers=1)
    assert_values(opened(path)[0], expected)


@pytest.mark.parametrize("compression", [0, 5, 6])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("shape", [(6, 7), (6, 7, 3)])
def test_zstandard_is_decoded_and_red_comes_first(tmp_path, compression, dtype, shape):
    values = noise(shape, dtype)
    assert_values(opened(write_czi(tmp_path / "a.czi", [tile(values, compression)]))[0], values)


def test_a_mosaic_does_not_hide_a_scene_of_one_tile(tmp_path):
    wide, small = noise((5, 6, 20)), noise((7, 8, 3), "u1")
    tiles = [
        tile(wide[z, :, 10 * m : 10 * m + 10], Z=z, M=m, Y=900, X=10 * m - 50)
        for z, m in np.ndindex(5, 2)
    ]
    tiles += [tile(wide[1, ::2, ::2], shrunk=2, Y=900, X=-50), tile(small, S=1)]
    metadata = (
        '<Metadata><Scaling><Items><Distance Id="Z"><Value>2e-6</Value></Distance></Items>'
        '</Scaling><DisplaySetting><Channels><Channel Id="0" Name="a"><Color>#FFFF0000</Color>'
        "</Channel></Channels></DisplaySetting></Metadata>"
    )
    path = write_czi(tmp_path / "a.czi", tiles, metadata)
    first, _ = assert_kept(path, [("ZYX", wide), ("YXS", small)])
    assert (first.spacing, first.ome["Channel"]) == ({"Z": 2}, [{"Name": "a", "Color": RED}])


def test_a_channel_that_was_taken_at_one_depth_is_not_padded_with_zeros(tmp_path):
    volume, single = noise((4, 6, 7)), noise((6, 7), seed=1)
    tiles = [*(tile(volume[z], Z=z) for z in range(4)), tile(single, Z=2, C=1)]
    assert_kept(write_czi(tmp_path / "a.czi", tiles), [("ZYX", volume), ("YX", single)])


def test_a_scan_in_x_and_z_is_one_plane(tmp_path):
    values = noise((6, 7))
    path = write_czi(tmp_path / "a.czi", [tile(values[z, None], Z=z) for z in range(6)])
    assert_kept(path, [("YX", values)])


def test_a_scene_with_an_unknown_compression_is_named(tmp_path):
    values = noise((6, 7))
    path = write_czi(tmp_path / "a.czi", [tile(values), tile(values, compression=100, S=1)])
    (stack,), message = opened_in_part(path)
    assert_values(stack, values)
    assert "compression of Scene 2 is not supported" in message
