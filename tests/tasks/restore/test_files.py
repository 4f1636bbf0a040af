"""`predict` with a model that restores."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import scotopic
from scotopic.data.io.formats import frames

from helpers import pairs

PLANES = pairs(6, (13, 18), seed=2)[0]


@pytest.fixture(scope="module")
def expected(restorer):
    """`PLANES` restored, with white at 1."""
    with torch.no_grad():
        return scotopic.load(restorer)(torch.tensor(PLANES)[:, None] / 255)[:, 0].numpy()


def assert_restored(found, expected, white):
    np.testing.assert_allclose(found, expected.clip(0, 1) * white, atol=0.51 + 1e-6 * white)


def restored(restorer, file, **options):
    (row,) = scotopic.predict(restorer, file, file.parent / "out", **options)
    return row.output


def test_names_folders_depths_and_densities_are_kept(restorer, expected, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    Image.fromarray(PLANES[0]).save(tmp_path / "in/a.png", dpi=(254, 508))
    Image.fromarray(PLANES[0]).save(tmp_path / "in/a.jpg")
    imagecodecs.imwrite(tmp_path / "in/deep/b.png", PLANES[1].astype(np.uint16) * 257)
    imagecodecs.imwrite(tmp_path / "in/colour.png", PLANES[:3].transpose(1, 2, 0).copy())
    rows = scotopic.predict(restorer, tmp_path / "in", tmp_path / "out", keep_dtype=True)
    names = [row.output.relative_to(tmp_path / "out").as_posix() for row in rows]
    assert names == ["a.jpg.png", "a.png", "colour.png", "deep/b.png"]
    with Image.open(tmp_path / "out/a.png") as picture:
        assert picture.info["dpi"] == pytest.approx((254, 508))
        assert_restored(np.asarray(picture), expected[0], 255)
    assert_restored(imagecodecs.imread(rows[2].output), expected[:3].transpose(1, 2, 0), 255)
    assert_restored(imagecodecs.imread(rows[3].output), expected[1], 65535)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        (
            {"imagej": True, "metadata": {"axes": "ZCYX", "spacing": 0.3, "unit": "um"}},
            "spacing=0.3",
        ),
        (
            {"ome": True, "metadata": {"axes": "TZYX", "PhysicalSizeX": 0.11}},
            'PhysicalSizeX="0.11"',
        ),
        ({"metadata": {"axes": "TZYX", "note": "kept"}, "compression": "zlib"}, '"note": "kept"'),
    ],
)
def test_a_stack_keeps_its_axes_and_pixel_size(
    restorer, expected, tmp_path, monkeypatch, options, kept, large
):
    if large:
        monkeypatch.setattr(frames, "LARGEST_FRAME", 10)
    stack = PLANES.reshape(3, 2, 13, 18).astype(np.uint16) * 257
    tifffile.imwrite(
        tmp_path / "s.tif", stack, resolution=(9.5, 4), photometric="minisblack", **options
    )
    with tifffile.TiffFile(restored(restorer, tmp_path / "s.tif")) as file:
        assert (file.series[0].axes, file.series[0].dtype) == (
            options["metadata"]["axes"],
            "float32",
        )
        assert file.pages.first.resolution == (9.5, 4)
        assert kept in file.pages.first.description
        assert_restored(file.asarray(), expected.reshape(stack.shape), 65535)


def test_pages_written_one_by_one_and_arrays_are_stacks(restorer, expected, tmp_path):
    for plane in PLANES:
        tifffile.imwrite(tmp_path / "s.tif", plane, append=True)
    np.save(tmp_path / "s.npy", PLANES)
    assert_restored(tifffile.imread(restored(restorer, tmp_path / "s.tif")), expected, 255)
    assert_restored(np.load(restored(restorer, tmp_path / "s.npy")), expected, 255)


def test_an_eight_bit_picture_becomes_a_sixteen_bit_png(restorer, expected, tmp_path, caplog):
    imagecodecs.imwrite(tmp_path / "a.png", PLANES[:3].transpose(1, 2, 0).copy())
    with caplog.at_level("INFO"):
        found = imagecodecs.imread(restored(restorer, tmp_path / "a.png"))
    assert_restored(found, expected[:3].transpose(1, 2, 0), 65535)
    assert "255 becomes 65535" in caplog.text


def test_two_output_types_are_refused(restorer, tmp_path):
    with pytest.raises(scotopic.InputError, match="--float32 and --keep-dtype"):
        restored(restorer, tmp_path / "a.png", float32=True, keep_dtype=True)


def test_float32_keeps_the_files_units_unrounded(restorer, expected, tmp_path):
    imagecodecs.imwrite(tmp_path / "a.png", PLANES[0])
    output = restored(restorer, tmp_path / "a.png", float32=True)
    assert output.name == "a.tif"
    np.testing.assert_allclose(tifffile.imread(output), 255 * expected[0], atol=1e-3)


def test_twelve_bits_stay_twelve_bits_under_their_white_level(restorer, expected, tmp_path, caplog):
    imagecodecs.imwrite(tmp_path / "a.png", PLANES[0].astype(np.uint16) * 16)
    output = restored(restorer, tmp_path / "a.png", white_level=4080)
    assert_restored(tifffile.imread(output), expected[0], 4080)
    assert not caplog.text
    with pytest.raises(scotopic.InputError, match=r"Cannot infer .*a\.png.*--white-level"):
        restored(restorer, tmp_path / "a.png", overwrite=True)


def test_the_output_is_in_the_targets_units(tmp_path):
    inputs, _ = pairs()
    targets = inputs.astype(np.float32) * 30 + 1000
    run = scotopic.train((inputs, targets), tmp_path / "run", task="restore", epochs=1, lr=1e-9)
    imagecodecs.imwrite(tmp_path / "a.png", inputs[0])
    np.testing.assert_allclose(tifffile.imread(restored(run, tmp_path / "a.png")), targets[0], 1e-4)


def test_nothing_is_lost(restorer, tmp_path):
    for name in ("a", "b"):
        imagecodecs.imwrite(tmp_path / f"{name}.png", PLANES[0])
    original = (tmp_path / "a.png").read_bytes()
    with pytest.raises(scotopic.InputError, match="write over the input"):
        scotopic.predict(restorer, tmp_path / "a.png", tmp_path, overwrite=True)
    (tmp_path / "b.png").write_bytes(original[:40])
    files = [tmp_path / "b.png", tmp_path / "a.png"]
    with pytest.raises(scotopic.InputError, match=r"(?s)b\.png.*The other 1"):
        scotopic.predict(restorer, files, tmp_path / "out")
    with pytest.raises(scotopic.InputError, match="--overwrite"):
        scotopic.predict(restorer, files, tmp_path / "out")
    assert (tmp_path / "a.png").read_bytes() == original


def untrained(data, out):
    return scotopic.train(data, out, task="restore", epochs=1, lr=1e-9, progress=False)


def test_a_file_of_another_depth_still_gives_the_targets_units(tmp_path, caplog):
    dark = pairs()[0] // 16
    data = dark.astype(np.uint16) * 4, dark.astype(np.uint16) * 1000
    run = untrained(data, tmp_path / "run")
    tifffile.imwrite(tmp_path / "same.tif", data[0][0])
    tifffile.imwrite(tmp_path / "floats.tif", data[0][0].astype(np.float32))
    caplog.clear()
    for name, options in (("same.tif", {}), ("floats.tif", {"white_level": 1023})):
        found = tifffile.imread(restored(run, tmp_path / name, **options))
        np.testing.assert_allclose(found, data[1][0], atol=1)
    assert not caplog.text  # They are dark, but so were the training images.
    scores = scotopic.evaluate(run, data, tmp_path / "scores", white_level=1023)["test"]
    assert scores == run.results["test"]


def test_signed_files_keep_their_negative_values(tmp_path):
    images = pairs()[1].astype(np.int16) * 4 - 500
    for side in ("input", "target"):
        (tmp_path / "data" / side).mkdir(parents=True)
        tifffile.imwrite(tmp_path / "data" / side / "s.tif", images)
    run = untrained(tmp_path / "data", tmp_path / "run")
    assert run.results["test"]["worst"] > 90
    output = restored(run, tmp_path / "data/input/s.tif", keep_dtype=True)
    np.testing.assert_array_equal(tifffile.imread(output), images, strict=True)


def test_metadata_that_cannot_be_copied_as_it_is(restorer, tmp_path):
    file = tmp_path / "micron.tif"
    tifffile.imwrite(file, PLANES, imagej=True, metadata={"unit": "Xm", "Labels": [*"αbcdef"]})
    file.write_bytes(file.read_bytes().replace(b"unit=Xm", b"unit=\xb5m"))
    with tifffile.TiffFile(restored(restorer, file)) as found:
        assert found.imagej_metadata["unit"] == r"\u00B5m"
        assert found.imagej_metadata["Labels"][0] == "α"
    tifffile.imwrite(tmp_path / "one-page.tif", PLANES, truncate=True, metadata={"axes": "ZYX"})
    with tifffile.TiffFile(restored(restorer, tmp_path / "one-page.tif")) as found:
        assert found.series[0].axes == "ZYX"
