"""What holds for every instrument's format: damage, limits, folders and missing libraries."""

import os

import h5py
import mrcfile
import numpy as np
import pytest
import tifffile
from astropy.io import fits

import scotopic
from scotopic.cli import main
from scotopic.data.io.walk import files_under, is_image, is_restorable

from instrument_files import gatan, leica, nikon, zeiss
from instrument_files.checks import noise, opened

VALUES = noise((5, 18, 20), "u1")


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["movie"] = VALUES


WRITERS = {
    "a.lif": lambda path: leica.write_lif(path, leica.series(VALUES, "ZYX")),
    "b.nd2": lambda path: nikon.write_nd2(path, VALUES[:, None, ..., None], "Z"),
    "c.czi": lambda path: zeiss.write_czi(path, [zeiss.tile(VALUES[z], Z=z) for z in range(5)]),
    "d.mrc": lambda path: mrcfile.write(path, VALUES.astype("f4") / 255),
    "e.fits": lambda path: fits.writeto(path, VALUES),
    "f.h5": write_hdf5,
    "g.dm3": lambda path: gatan.write_dm(path, gatan.image(VALUES)),
    "h.dm4": lambda path: gatan.write_dm(path, gatan.image(VALUES)),
}


@pytest.mark.parametrize("name", [*WRITERS, "i.zarr", "j.nwb"])
@pytest.mark.parametrize("content", [b"", b"\xff" * 2000], ids=["empty", "other"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(scotopic.InputError, match=f"^Cannot read .*{name}: .{{9,300}}$"):
        opened(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    content = path.read_bytes()
    for share in np.linspace(0.02, 0.8, 14):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(scotopic.InputError, match=f"{name}.*damaged or cut short"):
            [list(stack.planes()) for stack in opened(path)]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("limit", ["SCOTOPIC_MAX_PIXELS", "SCOTOPIC_MAX_ARCHIVE_BYTES"])
def test_size_limits_apply(tmp_path, monkeypatch, name, limit):
    if (name, limit) == ("d.mrc", "SCOTOPIC_MAX_ARCHIVE_BYTES"):
        return  # An MRC file is never compressed, so it cannot exceed its own size.
    WRITERS[name](tmp_path / name)
    monkeypatch.setenv(limit, "100")
    with pytest.raises(scotopic.InputError, match=limit):
        opened(tmp_path / name)


def test_every_format_is_restored_and_a_cut_file_gives_status_2(restorer, tmp_path, capsys):
    (folder := tmp_path / "in").mkdir()
    for name, write in WRITERS.items():
        write(folder / name)
        content = (folder / name).read_bytes()
        (folder / f"cut-{name}").write_bytes(content[: len(content) // 2])
    command = ["predict", restorer, folder, "--out", tmp_path / "out", "--float32", "--axes", "ZYX"]
    assert main(list(map(os.fspath, command))) == 2
    message = capsys.readouterr().err
    assert all(f"cut-{name}" in message for name in WRITERS)
    expected = scotopic.predict(restorer, VALUES, axes="ZYX")
    for stem in "abcfgh":
        np.testing.assert_array_equal(tifffile.imread(tmp_path / f"out/{stem}.ome.tif"), expected)
    np.testing.assert_array_equal(fits.getdata(tmp_path / "out/e.fits"), expected)
    np.testing.assert_allclose(mrcfile.read(tmp_path / "out/d.mrc") * 255, expected, atol=1e-3)


def test_a_preview_does_not_hide_a_file_to_restore_and_weights_are_no_photographs(tmp_path):
    for name in ("cells.nd2", "cells.png", "weights.h5"):
        (tmp_path / name).touch()
    assert all(map(is_restorable, files_under(tmp_path)))
    assert list(filter(is_image, files_under(tmp_path))) == [str(tmp_path / "cells.png")]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("a.nd2", "microscopy. Run: pip install nd2"),
        ("a.fits", "fits. Run: pip install astropy"),
        ("a.nwb", "hdf5. Run: pip install h5py hdf5plugin"),
        ("a.dm4", "gatan. Run: pip install ncempy"),
    ],
)
def test_a_missing_library_is_named_with_its_remedy(tmp_path, monkeypatch, name, remedy):
    monkeypatch.setattr("scotopic.errors.find_spec", lambda _: None)
    (tmp_path / name).touch()
    with pytest.raises(scotopic.InputError, match=f"extra {remedy}"):
        opened(tmp_path / name)
