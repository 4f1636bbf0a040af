"""Leica's LIF files."""

import os

import liffile
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import scotopic
from scotopic.cli import main

from instrument_files.checks import GREEN, RED, assert_kept, assert_values, noise, opened
from instrument_files.leica import LIFETIME, series, write_lif


@given(
    outer=st.lists(st.sampled_from("TZC"), unique=True).map("".join),
    inner=st.sampled_from(["YX", "YXS"]),
    dtype=st.sampled_from(["u1", "u2", "f4"]),
    bgr=st.booleans(),
    length=st.integers(2, 3),
)
def test_values_equal_the_librarys(tmp_path_factory, outer, inner, dtype, bgr, length):
    values = noise([length] * len(outer) + [6, 7, 3][: len(inner)], dtype)
    image = series(values, outer + inner, bgr=bgr and "S" in inner)
    path = write_lif(tmp_path_factory.mktemp("lif") / "a.lif", image)
    np.testing.assert_array_equal(liffile.imread(path), values)
    assert_kept(path, [(outer + inner, values)])


@pytest.mark.parametrize("axes", ["ZYX", "CYX", "ZYXS"])
def test_the_padding_of_rows_is_left_out(tmp_path, axes):
    values = noise([3, 6, 7, 3][: len(axes)], "u1")
    path = write_lif(tmp_path / "a.lif", series(values, axes, padding=1, bgr="S" in axes))
    assert_values(opened(path)[0], values)


def test_channels_may_alternate_row_by_row(tmp_path):
    values = noise((4, 6, 2, 7))
    path = write_lif(tmp_path / "a.lif", series(values, "ZYCX"))
    assert_kept(path, [("ZCYX", values.swapaxes(1, 2))])


def test_tiles_become_images_and_wavelengths_stay_an_axis(tmp_path):
    values = noise((2, 5, 3, 6, 7))
    path = write_lif(tmp_path / "a.lif", series(values, "MECYX"))
    _, second = assert_kept(path, [("ECYX", tile) for tile in values])
    assert (second.letters, second.ome["Name"]) == ("PCYX", "cells 2")
    assert second.spacing == pytest.approx({"Y": 2, "X": 1})
    assert [channel.get("Color") for channel in second.ome["Channel"]] == [RED, GREEN, None]


@pytest.mark.parametrize(
    ("axes", "shape", "spacing"),
    [
        ("CZX", (2, 6, 7), {"Y": 3, "X": 1}),
        ("CZYX", (2, 6, 1, 7), {"Y": 3, "X": 1}),
        ("CTX", (2, 6, 7), {"X": 1}),
    ],
)
def test_a_scan_without_y_takes_depth_or_time_as_its_rows(tmp_path, axes, shape, spacing):
    values = noise(shape)
    path = write_lif(tmp_path / "a.lif", series(values, axes))
    (stack,) = assert_kept(path, [("CYX", values.squeeze())])
    assert stack.spacing == pytest.approx(spacing)


def test_series_that_share_a_name_are_all_read(tmp_path):
    values = noise((2, 6, 7))
    path = write_lif(tmp_path / "a.lif", *(series(plane, "YX") for plane in values))
    assert_kept(path, [("YX", plane) for plane in values])


def test_an_unread_series_is_named_and_the_others_are_restored(restorer, tmp_path, capsys):
    values = noise((4, 18, 20), "u1")
    images = series(values, "TZX"), series(values[0, 0], "X", "profile")
    path = write_lif(tmp_path / "a.lif", *images, others=LIFETIME)
    command = ["predict", restorer, path, "--out", tmp_path / "out", "--float32"]
    assert main(list(map(os.fspath, command))) == 2
    message = capsys.readouterr().err
    assert "decay holds raw lifetime data" in message
    assert "profile has no rows and columns" in message
    expected = scotopic.predict(restorer, values, axes="TYX")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/a.ome.tif"), expected)
    assert scotopic.read_image(path, image=0).shape == (4, 1, 18, 20)
    with pytest.raises(scotopic.InputError, match="(?s)lifetime.*--skip-unreadable"):
        scotopic.train(path, tmp_path / "run", task="restore", epochs=1)
