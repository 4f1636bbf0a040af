import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps

import scotopic

COLOUR = np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8)


def assert_reads_as(path, expected, atol=1e-6):
    image = scotopic.read_image(path)
    assert image.dtype == torch.float32
    np.testing.assert_allclose(image.permute(1, 2, 0), np.atleast_3d(expected), rtol=0, atol=atol)


@pytest.mark.parametrize("write", [imagecodecs.imwrite, tifffile.imwrite])
def test_16_bit_files_keep_their_depth(tmp_path, write):
    path = tmp_path / ("a.tif" if write is tifffile.imwrite else "a.png")
    write(path, np.array([[0, 256, 32768, 65535]], np.uint16))
    assert_reads_as(path, [[0, 0.0039, 0.5, 1]], atol=1e-5)
    dim_colour = np.arange(180, dtype=np.uint16).reshape(6, 10, 3)
    write(path, dim_colour)
    assert_reads_as(path, dim_colour / 65535, atol=1e-9)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_upright(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(COLOUR).save(path, exif=exif)
    with Image.open(path) as image:
        assert_reads_as(path, np.asarray(ImageOps.exif_transpose(image)) / 255)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *[("png", mode) for mode in ("1", "L", "LA", "P", "RGBA")],
        *[("tif", mode) for mode in ("1", "L", "LA", "P", "RGBA", "CMYK")],
        *[("bmp", "1"), ("bmp", "P"), ("gif", "P"), ("jpg", "L"), ("jpg", "CMYK")],
    ],
)
def test_colour_modes_read_as_pillow_shows_them(tmp_path, suffix, mode):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(COLOUR).convert(mode).save(path)
    with Image.open(path) as image:
        shown = image.convert("L" if mode in ("1", "L", "LA") else "RGB")
    assert_reads_as(path, np.asarray(shown) / 255, atol=1 / 255)


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (COLOUR.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": 2}, COLOUR / 255),
        (COLOUR[..., 0], {"photometric": "miniswhite"}, 1 - COLOUR[..., 0] / 255),
        (np.array([[0, 4095]], np.uint16), {"bitspersample": 12}, [[0, 1]]),
        (np.array([[0, 65535]], np.uint16), {"byteorder": ">"}, [[0, 1]]),
        (np.array([[0.25, 7.5]], np.float32), {}, [[0.25, 7.5]]),
    ],
)
def test_tiff_variants(tmp_path, stored, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert_reads_as(tmp_path / "a.tif", expected)


def test_the_content_chooses_the_decoder(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.jpg", "PNG")
    assert_reads_as(tmp_path / "a.jpg", COLOUR / 255)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "webp"])
@pytest.mark.parametrize("share", [0, 0.02, 0.6, 0.95])
def test_a_file_cut_short_is_named(tmp_path, suffix, share):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(COLOUR).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(scotopic.InputError, match=f"cut.{suffix}.*remove it"):
        scotopic.read_image(path)


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_several_frames_are_never_cut_to_the_first(tmp_path, suffix):
    first, *others = (Image.fromarray(COLOUR[..., channel]) for channel in range(3))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=others)
    with pytest.raises(scotopic.InputError, match="of 3 (pages|frames)"):
        scotopic.read_image(tmp_path / f"a.{suffix}")


def test_an_imagej_stack_behind_one_page_is_noticed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((5, 8, 8), np.uint8), imagej=True, truncate=True)
    with pytest.raises(scotopic.InputError, match="5 pages"):
        scotopic.read_image(tmp_path / "a.tif")
