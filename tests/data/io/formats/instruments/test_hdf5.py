"""HDF5 and NWB files."""

import json
import os

import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import scotopic
from scotopic.cli import main
from scotopic.data.context import LoadContext
from scotopic.data.io import cache
from scotopic.tasks.restore.data.planes import decode_planes

from instrument_files.checks import assert_kept, assert_values, noise, opened

MOVIE = noise((12, 32, 40), "u1")


def write_arrays(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


@given(
    axes=st.sampled_from(["YX", "TYX", "ZCYX", "CTYX", "TZCYX"]),
    dtype=st.sampled_from(["u1", "i1", "<u2", ">u2", ">i2", "u4", "f2", ">f4", "f8"]),
    options=st.sampled_from(
        [{}, {"chunks": True}, {"compression": "gzip", "shuffle": True}, dict(hdf5plugin.Zstd())]
    ),
)
def test_values_equal_the_librarys(tmp_path_factory, axes, dtype, options):
    path = tmp_path_factory.mktemp("hdf5") / "a.h5"
    with h5py.File(path, "w") as file:
        values = noise((2, 4, 3, 6, 7)[-len(axes) :], dtype)
        expected = file.create_dataset("a/b", data=values, **options)[()]
    (stack,) = opened(path, axes)
    assert stack.letters == axes
    assert_values(stack, expected)


def test_tables_beside_the_only_movie_are_no_candidates(tmp_path):
    path = write_arrays(tmp_path / "a.h5", movie=MOVIE, times=np.ones(12), shifts=np.ones((12, 2)))
    assert_kept(path, [("QYX", MOVIE)])


def test_several_candidates_are_listed_and_one_can_be_named(restorer, tmp_path, capsys):
    (folder := tmp_path / "in").mkdir()
    path = write_arrays(folder / "a.h5", red=MOVIE, green=MOVIE[:7])
    command = list(map(os.fspath, ["predict", restorer, folder, "--out", tmp_path / "out"]))
    for named in ([], ["--hdf5-dataset", "blue"]):
        assert main([*command, *named]) == 2
        message = " ".join(capsys.readouterr().err.split())
        assert "/green [7, 32, 40], /red [12, 32, 40]. Name one with --hdf5-dataset" in message
    assert main([*command, "--hdf5-dataset", "green", "--float32"]) == 0
    expected = scotopic.predict(restorer, MOVIE[:7], axes="QYX")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/a.ome.tif"), expected)
    np.testing.assert_allclose(scotopic.read_image(path, image="/red")[:, 0], MOVIE / 255, 1e-6)
    options = {"task": "restore", "noisy": True, "epochs": 1, "epoch_patches": 8}
    assert scotopic.train(folder, tmp_path / "run", hdf5_dataset="red", **options).results


def test_the_cache_tells_the_arrays_of_one_file_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FITS_IN_MEMORY", 0)
    path = write_arrays(tmp_path / "a.h5", red=MOVIE, green=~MOVIE)
    for name, movie in (("red", MOVIE), ("green", ~MOVIE)):
        planes = decode_planes(opened(path, dataset=name), "inputs", LoadContext())
        np.testing.assert_array_equal(planes[0][0], movie[0])


@pytest.mark.parametrize("ilastik", [False, True])
def test_labels_name_the_axes(tmp_path, ilastik):
    values = noise((2, 7, 6, 2))
    with h5py.File(path := write_arrays(tmp_path / "a.h5", data=values), "a") as file:
        file["data"].attrs["element_size_um"] = [3, 2, 1]
        if ilastik:
            file["data"].attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "zxyc"]})
        else:
            for dimension, label in zip(file["data"].dims, "zxyc", strict=True):
                dimension.label = label
    (stack,) = assert_kept(path, [("ZCYX", values.transpose(0, 3, 2, 1))])
    assert stack.spacing == {"Z": 3, "Y": 2, "X": 1}


def test_nwb_says_which_array_is_the_movie_and_what_its_axes_are(tmp_path):
    values = noise((2, 6, 7, 3))
    with h5py.File(path := tmp_path / "a.nwb", "w") as file:
        file.attrs["nwb_version"] = "2.8.0"
        file["processing/traces/data"] = np.ones((50, 9))
        file["general/plane/grid_spacing"] = [1e-6, 2e-6, 5e-6]
        series = file.create_group("acquisition/movie")
        series.attrs["neurodata_type"] = "TwoPhotonSeries"
        series.update(data=values, starting_time=0.0, imaging_plane=h5py.SoftLink("/general/plane"))
        series["starting_time"].attrs["rate"] = 4.0
    (stack,) = assert_kept(path, [("TZYX", values.transpose(0, 3, 1, 2))])
    assert stack.spacing == pytest.approx({"T": 0.25, "Z": 5, "Y": 1, "X": 2})
    assert opened(path, dataset="acquisition/movie")[0].shape == stack.shape


def test_pixels_in_a_missing_file_are_not_read_as_zeros(tmp_path):
    layout = h5py.VirtualLayout(MOVIE.shape, MOVIE.dtype)
    layout[:] = h5py.VirtualSource("gone.h5", "movie", MOVIE.shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("movie", layout)
    with pytest.raises(scotopic.InputError, match="lie in other files"):
        opened(tmp_path / "a.h5")


def test_planes_that_were_never_written_are_left_out(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("movie", (20, 32, 40), "u1", chunks=(2, 16, 40))[:12] = MOVIE
    assert_values(opened(path)[0], MOVIE)
