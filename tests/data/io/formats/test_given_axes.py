"""`--axes` replaces the axes that a file names."""

import numpy as np
import pytest
import tifffile

import scotopic

from instrument_files.checks import copied, noise, opened

KINDS = [{}, {"imagej": True}, {"ome": True}]


def write(path, axes, options):
    values = noise((2, 5, 4, 18, 20)[-len(axes) :], "u1")
    tifffile.imwrite(path, values, metadata={"axes": axes}, photometric="minisblack", **options)
    return values


@pytest.mark.parametrize("options", KINDS, ids=str)
@pytest.mark.parametrize(
    ("file_axes", "given", "expected"),
    [
        ("ZYX", "TYX", "TYX"),
        ("CYX", "TYX", "TYX"),
        ("ZYX", "CYX", "CYX"),
        ("ZCYX", "TZYX", "TZYX"),
        ("ZCYX", "TYX", "TCYX"),
        ("TZYX", "ZTYX", "ZTYX"),
        ("ZYX", "TZCYX", "ZYX"),
        ("TCYX", "CYX", "TCYX"),
    ],
)
def test_given_axes_are_read_and_written(tmp_path, options, file_axes, given, expected):
    values = write(tmp_path / "a.tif", file_axes, options)
    (stack,) = opened(tmp_path / "a.tif", given)
    with tifffile.TiffFile(copied([stack], tmp_path / "copy.tif")) as file:
        assert (stack.letters, file.series[0].axes) == (expected, expected)
        np.testing.assert_array_equal(file.asarray(), values)


def test_read_image_takes_channels_as_planes_when_told(tmp_path):
    write(tmp_path / "a.tif", "CYX", {"imagej": True})
    assert scotopic.read_image(tmp_path / "a.tif", "TYX").shape == (4, 1, 18, 20)


def test_axes_that_do_not_fit_are_refused(tmp_path):
    write(tmp_path / "a.tif", "TZYX", {})
    with pytest.raises(scotopic.InputError, match="does not have the axes TYX"):
        opened(tmp_path / "a.tif", "TYX")


def test_a_runs_axes_replace_a_new_files_own_only_when_given_again(tmp_path):
    options = {"task": "restore", "noisy": True, "epochs": 1, "epoch_patches": 8}
    run = scotopic.train(noise((12, 32, 40), "u1"), tmp_path / "run", axes="TYX", **options)
    write(tmp_path / "a.tif", "ZYX", {"imagej": True})
    for given, expected in ((None, "ZYX"), ("TYX", "TYX")):
        (row,) = scotopic.predict(run, tmp_path / "a.tif", tmp_path / expected, axes=given)
        assert opened(row.output)[0].letters == expected
