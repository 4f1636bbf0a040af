"""Micro-Manager's files. Reading one file gives only the planes that it holds."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import scotopic

from instrument_files.checks import assert_kept, assert_values, noise, opened, stored_planes
from instrument_files.tiffs import write_micromanager, write_ndtiff

VALUES = noise((2, 4, 3, 2, 6, 7))  # [P, T, Z, C, Y, X]
SPACING = {"T": 0.4, "Z": 1.5, "Y": 0.25, "X": 0.25}


def by_position(position, *_):
    return position


def in_one_file(*_):
    return 0


def names_of(stack):
    return [channel["Name"] for channel in stack.ome["Channel"]]


@given(st.tuples(*[st.integers(1, 3)] * 4), st.sampled_from([by_position, in_one_file]))
def test_values_equal_the_librarys(tmp_path_factory, sizes, file_of):
    values = noise((*sizes, 6, 7))
    paths = write_micromanager(tmp_path_factory.mktemp("micromanager"), values, file_of)
    expected = tifffile.imread(paths[0]).reshape(values.shape)
    stacks = [stack for path in paths for stack in opened(path)]
    for stack, position in zip(stacks, expected, strict=True):
        assert_values(stack, position)


@pytest.mark.parametrize("with_ome", [True, False])
def test_names_spacing_and_the_time_step_are_kept(tmp_path, with_ome):
    _, second = write_micromanager(tmp_path, VALUES, by_position, with_ome=with_ome)
    (stack,) = assert_kept(second.rename(tmp_path / "renamed.tif"), [("TZCYX", VALUES[1])])
    assert stack.spacing == pytest.approx(SPACING)
    assert names_of(stack) == ["dye 0", "dye 1"]
    assert stack.ome["Name"] == ("Well 1" if with_ome else "Position 1")


def test_a_folder_of_positions_is_restored_file_by_file(restorer, tmp_path):
    values = noise((2, 3, 1, 2, 18, 20))
    (folder := tmp_path / "in").mkdir()
    paths = write_micromanager(folder, values, by_position)
    rows = scotopic.predict(restorer, folder, tmp_path / "out", float32=True)
    for row, path, position in zip(rows, paths, values, strict=True):
        expected = scotopic.predict(restorer, position[:, 0], axes="TCYX")
        np.testing.assert_array_equal(tifffile.imread(row.output), expected)
        assert (row.output.name, names_of(opened(row.output)[0])) == (path.name, ["dye 0", "dye 1"])


def test_an_acquisition_that_stopped_early_gains_no_blank_planes(tmp_path):
    (path,) = write_micromanager(
        tmp_path, VALUES[:1], in_one_file, lambda _, t, z, c: (t, z) < (2, 2)
    )
    assert_kept(path, [("TZCYX", VALUES[0, :2]), ("ZCYX", VALUES[0, 2, :2])])


def test_a_channel_that_skips_frames_and_depths_is_an_image_of_its_own(tmp_path):
    def acquired(_, time, depth, channel):
        return channel == 0 or (depth == 1 and time % 2 == 0)

    (path,) = write_micromanager(tmp_path, VALUES[:1], in_one_file, acquired)
    _, rare = assert_kept(path, [("TZYX", VALUES[0, :, :, 0]), ("TYX", VALUES[0, ::2, 1, 1])])
    assert (names_of(rare), rare.spacing["T"]) == (["dye 1"], pytest.approx(0.8))


@given(st.integers(2, 23))
def test_files_that_were_split_by_size_hold_every_plane_once(tmp_path_factory, pages):
    def file_of(*place):
        return np.ravel_multi_index(place, VALUES.shape[:4]) // pages

    paths = write_micromanager(tmp_path_factory.mktemp("micromanager"), VALUES[:1], file_of)
    planes = [plane for path in paths for stack in opened(path) for plane in stored_planes(stack)]
    actual = sorted(page.tobytes() for plane in planes for page in plane)
    assert actual == sorted(page.tobytes() for page in VALUES[0].reshape(-1, 6, 7))


def test_a_position_of_one_plane_is_a_picture(tmp_path):
    _, second = write_micromanager(tmp_path, VALUES[:, :1, :1], by_position)
    np.testing.assert_allclose(scotopic.read_image(second), VALUES[1, 0, 0] / 65535, 1e-6)


def test_ndtiff_files_are_laid_out_by_their_index(tmp_path):
    planes = [
        ({"time": t, "position": p, "z": z - 1, "channel": ["GFP", "DAPI"][c]}, VALUES[p, t, z, c])
        for t, p, z, c in np.ndindex(4, 2, 3, 2)
    ]
    first, second = write_ndtiff(tmp_path, [planes[:24], planes[24:]])
    np.testing.assert_array_equal(tifffile.imread(first), VALUES.swapaxes(0, 1))
    stack, _ = assert_kept(second, [("TZCYX", position[2:]) for position in VALUES])
    assert names_of(stack) == ["GFP", "DAPI"]
