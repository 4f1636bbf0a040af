"""OME-Zarr folders."""

import shutil

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st

import scotopic
from scotopic.data.io.walk import files_under, is_restorable

from instrument_files.checks import RED, assert_kept, assert_values, noise, opened, opened_in_part

VALUES = noise((2, 3, 5, 18, 20), "u1")
AXES = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
AXES += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
OMERO = {"channels": [{"label": name, "color": "FF0000"} for name in "abc"]}


def write_zarr(path, version="0.5", inner=None, values=VALUES, omero=OMERO, **options):
    root = zarr.open_group(path, mode="a", zarr_format=2 if version == "0.4" else 3)
    group = root.create_group(inner) if inner else root
    group.create_array("0", data=values, **options)
    scale = [{"type": "scale", "scale": [500, 1, 2000, 250, 250][-values.ndim :]}]
    pyramid = {"axes": AXES[-values.ndim :], "coordinateTransformations": None, "name": None}
    pyramid["datasets"] = [{"path": "0", "coordinateTransformations": scale}]
    described = {"multiscales": [pyramid], "omero": omero}
    group.attrs.update(described if version == "0.4" else {"ome": described | {"version": version}})
    return path


@given(
    planes=st.lists(st.integers(1, 2), max_size=3),
    dtype=st.sampled_from(["u1", "<u2", ">u2", ">i2", ">f4"]),
    version=st.sampled_from(["0.4", "0.5"]),
    chunk=st.integers(4, 8),
    order=st.sampled_from("CF"),
)
def test_values_equal_the_librarys(tmp_path_factory, planes, dtype, version, chunk, order):
    values = noise((*planes, 6, 7), dtype)
    options = {"chunks": [chunk] * values.ndim} | ({"order": order} if version == "0.4" else {})
    path = write_zarr(tmp_path_factory.mktemp("zarr") / "a.zarr", version, values=values, **options)
    assert_values(opened(path)[0], zarr.open(path, mode="r")["0"][:])


@pytest.mark.parametrize(("version", "inner"), [("0.4", None), ("0.5", None), ("0.5", "A/1/0")])
def test_spacing_and_channels_are_kept(tmp_path, version, inner):
    path = write_zarr(tmp_path / "a.ome.zarr", version, inner)
    assert list(filter(is_restorable, files_under(tmp_path))) == [str(path)]
    (stack,) = assert_kept(path, [("TCZYX", VALUES)])
    assert stack.spacing == {"T": 0.5, "Z": 2, "Y": 0.25, "X": 0.25}
    assert stack.ome["Channel"][1] == {"Name": "b", "Color": RED}


@pytest.mark.parametrize(
    "omero",
    [
        None,
        {"channels": None},
        {"channels": [{"label": None, "color": None}, {"color": "red"}, None]},
    ],
)
def test_a_folder_with_null_entries_is_restored_as_one_file(restorer, tmp_path, omero):
    path = write_zarr(tmp_path / "a.ome.zarr", omero=omero)
    (row,) = scotopic.predict(restorer, path, tmp_path / "out", float32=True)
    assert row.output == tmp_path / "out/a.ome.tif"
    expected = scotopic.predict(restorer, VALUES, axes="TCZYX")
    np.testing.assert_array_equal(tifffile.imread(row.output), expected)


def test_each_pyramid_of_a_group_is_an_image(tmp_path):
    root = zarr.open_group(path := write_zarr(tmp_path / "a.zarr", "0.4"))
    root.create_array("other", data=VALUES[0, 0, 0])
    other = {"axes": AXES[-2:], "datasets": [{"path": "other"}]}
    root.attrs["multiscales"] = [*root.attrs["multiscales"] * 2, other]
    assert_kept(path, [("TCZYX", VALUES), ("YX", VALUES[0, 0, 0])])


def test_a_missing_well_of_a_plate_is_named(tmp_path):
    for well in ("A/1", "A/2"):
        path = write_zarr(tmp_path / "a.zarr", "0.4", f"{well}/0")
    zarr.open_group(path).attrs["plate"] = {"wells": [{"path": "A/1"}, {"path": "A/2"}]}
    shutil.rmtree(path / "A/2")
    stacks, message = opened_in_part(path)
    assert len(stacks) == 1
    assert "A/2, which is missing" in message
