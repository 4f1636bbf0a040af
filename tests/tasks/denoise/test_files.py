"""`scotopic denoise` on files."""

import json

import numpy as np
import pytest
import tifffile

import scotopic
from scotopic.cli import main

from movies import calcium, counted

MOVIE = counted(calcium(frames=12)).astype(np.uint16)


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in" / "<b>.tif"
    path.parent.mkdir()
    metadata = {"axes": "TYX", "finterval": 0.25}
    tifffile.imwrite(path, MOVIE, imagej=True, resolution=(4, 4), metadata=metadata)
    return path


def test_the_files_hold_what_the_array_gives(source, tmp_path, capsys):
    out = tmp_path / "new/out.tif"
    assert main(["denoise", str(source), "--out", str(out), "--uncertainty"]) == 0
    assert "of its amplitude" in capsys.readouterr().out
    names = {"out.tif", "out.uncertainty.tif", "out.report.html", "out.report.json"}
    assert {path.name for path in out.parent.iterdir()} == names
    values, widths = scotopic.denoise(MOVIE, axes="TYX", uncertainty=True)
    np.testing.assert_array_equal(tifffile.imread(out.with_suffix(".uncertainty.tif")), widths)
    with tifffile.TiffFile(out) as file:
        np.testing.assert_array_equal(file.asarray(), values)
        assert (file.series[0].axes, file.imagej_metadata["finterval"]) == ("TYX", 0.25)
        assert file.pages[0].resolution == (4, 4)
    page = out.with_suffix(".report.html").read_text("utf-8")
    assert "&lt;b&gt;.tif" in page
    assert "<b>" not in page


def test_a_folder_is_denoised_as_far_as_it_can_be_read(source, tmp_path):
    (source.parent / "cut.tif").write_bytes(source.read_bytes()[:6])
    with pytest.raises(scotopic.InputError, match=r"cut\.tif"):
        scotopic.denoise(source.parent, tmp_path / "out", keep_dtype=True, budget=0.01)
    result = tifffile.imread(tmp_path / "out" / source.name)
    assert result.dtype == np.uint16
    assert result.mean() == pytest.approx(MOVIE.mean(), rel=0.01)
    (written,) = json.loads((tmp_path / "out/report.json").read_text("utf-8"))["files"]
    assert written["input"] == str(source)


@pytest.mark.parametrize("out", ["in/<b>.tif", "in", "link.tif"])
def test_the_input_is_never_overwritten(source, tmp_path, out):
    (tmp_path / "link.tif").hardlink_to(source)
    before = source.read_bytes()
    with pytest.raises(scotopic.InputError, match="write over the input"):
        scotopic.denoise(source, tmp_path / out, overwrite=True)
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("existing", "out", "message"),
    [
        ("out.tif", "out.tif", "--overwrite"),
        ("out.report.html", "out.tif", "--overwrite"),
        ("other", "out.jpg", "without loss"),
    ],
)
def test_an_output_that_would_lose_something_is_refused(source, tmp_path, existing, out, message):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.denoise(source, tmp_path / out)
    assert {path.name for path in tmp_path.iterdir()} == {"in", existing}
