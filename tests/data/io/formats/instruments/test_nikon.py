"""Nikon's ND2 files."""

import nd2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scotopic

from instrument_files.checks import GREEN, assert_kept, assert_values, noise, opened, opened_in_part
from instrument_files.nikon import write_nd2


@given(
    loops=st.lists(st.sampled_from("TZ"), unique=True).map("".join),
    components=st.sampled_from([(1, 1), (2, 1), (3, 1), (1, 3)]),
    dtype=st.sampled_from(["u1", "u2", "f4"]),
    padding=st.integers(0, 3),
    compressed=st.booleans(),
)
def test_values_equal_the_librarys(tmp_path_factory, loops, components, dtype, padding, compressed):
    values = noise((*[2, 3][: len(loops)], components[0], 6, 7, components[1]), dtype)
    path = tmp_path_factory.mktemp("nd2") / "a.nd2"
    expected = nd2.imread(write_nd2(path, values, loops, padding=padding, compressed=compressed))
    np.testing.assert_array_equal(expected, values.squeeze())
    assert_values(opened(path)[0], expected[..., ::-1] if components[1] == 3 else expected)


def test_a_colour_camera_stores_blue_first(tmp_path):
    red = np.broadcast_to(np.uint8([0, 51, 255]), (1, 6, 7, 3))
    image = scotopic.read_image(write_nd2(tmp_path / "a.nd2", red))
    assert image[:, 0, 0].tolist() == pytest.approx([1, 0.2, 0])


def test_two_components_of_one_channel_are_not_scrambled(tmp_path):
    values = noise((1, 6, 7, 2))
    assert_kept(write_nd2(tmp_path / "a.nd2", values), [("YXS", values[0])])


def test_positions_become_images(tmp_path):
    values = noise((2, 3, 2, 6, 7, 1))
    path = write_nd2(tmp_path / "a.nd2", values, "TP")
    stack, *_ = assert_kept(path, [("TCYX", values[:, p, ..., 0]) for p in range(3)])
    assert stack.spacing == {"T": 0.25, "Y": 0.5, "X": 0.5}
    assert stack.ome["Channel"][1] == {"Name": "dye 1", "Color": GREEN}


def test_frames_that_were_never_acquired_are_not_made_up(tmp_path):
    values = noise((4, 3, 1, 6, 7, 1))
    path = write_nd2(tmp_path / "a.nd2", values, "TZ", frames=range(8))
    assert_kept(path, [("TZYX", values[:2].squeeze()), ("ZYX", values[2, :2].squeeze())])


def test_a_frame_that_is_declared_and_missing_is_named(tmp_path):
    values = noise((4, 1, 6, 7, 1))
    path = write_nd2(tmp_path / "a.nd2", values, "T", frames=[0, 1, 3], declared=4)
    (stack,), message = opened_in_part(path)
    assert_values(stack, values[[0, 1, 3]])
    assert "1 of its frames are missing" in message
