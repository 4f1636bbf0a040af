import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps

import scotopic
from scotopic.data.io.formats.decode import Box, ImageFile, decode, probe
from scotopic.data.pixels.resizing import resize_to_shape

from helpers import Payload

COLOUR = np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8)


def assert_reads_as(path, expected, atol=1e-6):
    image = scotopic.read_image(path)
    assert image.dtype == torch.float32
    assert probe(ImageFile(str(path)), None)[0] == image.shape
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
    try:
        tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    except NotImplementedError:
        pytest.skip("Older releases of imagecodecs read packed samples, but cannot write them.")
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
        probe(ImageFile(str(tmp_path / f"a.{suffix}")), None)


def test_an_imagej_stack_behind_one_page_is_noticed(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif",
        np.zeros((5, 8, 8), np.uint8),
        imagej=True,
        truncate=True,
        metadata={"axes": "ZYX"},
    )
    with pytest.raises(scotopic.InputError, match="5 pages"):
        probe(ImageFile(str(tmp_path / "a.tif")), None)


PLANES = np.random.default_rng(1).integers(0, 65536, (5, 20, 30), dtype=np.uint16)
WRITERS = [{"imagej": True}, {"ome": True}, {}, {"imagej": True, "truncate": True}]


@pytest.mark.parametrize("writer", WRITERS, ids=str)
def test_pages_that_are_recorded_as_channels_are_read_so(tmp_path, writer):
    tifffile.imwrite(tmp_path / "a.tif", PLANES, metadata={"axes": "CYX"}, **writer)
    assert_reads_as(tmp_path / "a.tif", PLANES.transpose(1, 2, 0) / 65535)
    assert probe(ImageFile(str(tmp_path / "a.tif")), None) == ((5, 20, 30), 16)


@pytest.mark.parametrize("writer", WRITERS, ids=str)
@pytest.mark.parametrize(("axes", "kind"), [("ZYX", "3 depths"), ("TYX", "3 time points")])
def test_three_planes_of_a_stack_are_not_taken_for_colour(tmp_path, writer, axes, kind):
    options = {"metadata": {"axes": axes}, "photometric": "minisblack", **writer}
    tifffile.imwrite(tmp_path / "a.tif", PLANES[:3], **options)
    with pytest.raises(scotopic.InputError, match=kind):
        probe(ImageFile(str(tmp_path / "a.tif")), None)


def test_pages_of_unknown_meaning_are_asked_about(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES, metadata=None)
    np.save(tmp_path / "a.npy", PLANES)
    for path in (tmp_path / "a.tif", tmp_path / "a.npy"):
        with pytest.raises(scotopic.InputError, match="--axes CYX"):
            probe(ImageFile(str(path)), None)
        np.testing.assert_allclose(scotopic.read_image(path, "CYX"), PLANES / 65535, atol=1e-7)


def test_channels_at_several_depths_are_never_one_image(tmp_path):
    stack = np.stack([PLANES, PLANES])
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    with pytest.raises(
        scotopic.InputError, match="10 pages, at 2 depths. Save each frame as a file.$"
    ):
        probe(ImageFile(str(tmp_path / "a.tif")), "CYX")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (COLOUR, COLOUR / 255),
        (COLOUR.transpose(2, 0, 1), COLOUR / 255),
        (np.asfortranarray(COLOUR[..., 0]), COLOUR[..., 0] / 255),
        (PLANES.transpose(1, 2, 0).astype(">u2"), PLANES.transpose(1, 2, 0) / 65535),
        (COLOUR > 99, COLOUR > 99),
        (COLOUR.astype(np.int16), COLOUR / 65535),
        (COLOUR / 64, COLOUR / 64),
    ],
)
def test_npy_files(tmp_path, stored, expected):
    np.save(tmp_path / "a.npy", stored)
    assert_reads_as(tmp_path / "a.npy", expected)


def test_a_pickle_in_an_npy_file_is_not_run(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[Payload(tmp_path / "ran")]]))
    with pytest.raises(scotopic.InputError, match="pickled"):
        scotopic.read_image(tmp_path / "a.npy")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "webp", "gif", "npy"])
def test_the_limit_on_pixels_holds_for_every_format_and_can_be_raised(
    tmp_path, monkeypatch, suffix
):
    path = tmp_path / f"a.{suffix}"
    np.save(path, COLOUR) if suffix == "npy" else Image.fromarray(COLOUR).save(path)
    monkeypatch.setenv("SCOTOPIC_MAX_PIXELS", "599")
    with pytest.raises(scotopic.InputError, match="600 pixels.*SCOTOPIC_MAX_PIXELS"):
        scotopic.read_image(path)
    monkeypatch.setenv("SCOTOPIC_MAX_PIXELS", "600")
    assert scotopic.read_image(path).shape == (3, 20, 30)


def test_a_header_that_claims_a_huge_picture_is_refused_from_the_header(tmp_path):
    content = bytearray(imagecodecs.png_encode(COLOUR))
    content[16:24] = (100_000).to_bytes(4) * 2
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(scotopic.InputError, match="10,000,000,000 pixels"):
        scotopic.read_image(tmp_path / "a.png")


@pytest.mark.parametrize("box", [None, Box(96, 200, 600, 1000)])
def test_a_large_jpeg_decodes_at_reduced_scale_to_nearly_the_same_pixels(
    tmp_path, monkeypatch, box
):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(COLOUR).resize((1203, 801)).save(tmp_path / "a.jpg", exif=exif)
    file, sizes = ImageFile(str(tmp_path / "a.jpg"), box), []
    expected = resize_to_shape(decode(file, None), (3, 30, 20))
    monkeypatch.setattr(
        "scotopic.data.io.formats.decode.resize_to_shape",
        lambda p, *rest: sizes.append(p.shape) or resize_to_shape(p, *rest),
    )
    difference = decode(file, None, (3, 30, 20)).astype(int) - expected
    assert sizes[0][1] <= 301
    assert np.abs(difference).mean() < 257


@pytest.mark.parametrize(
    ("shape", "stored", "given"),
    [
        ((4, 6, 7), "CYX", None),
        ((4, 6, 7), None, "CYX"),
        ((6, 7, 2), "YXC", None),
        ((6, 7, 2), None, "YXC"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_array_saved_with_tifffiles_defaults_keeps_every_channel(tmp_path, shape, stored, given):
    pixels = np.arange(np.prod(shape), dtype=np.uint16).reshape(shape)
    tifffile.imwrite(tmp_path / "a.tif", pixels, metadata={"axes": stored} if stored else {})
    expected = pixels if "CYX" in (stored, given) else pixels.transpose(2, 0, 1)
    image = scotopic.read_image(tmp_path / "a.tif", given)
    np.testing.assert_array_equal((image * 65535).round(), expected)


@pytest.mark.parametrize(("planes", "axes"), [(3, "ZYX"), (4, "TYX")])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_short_stack_is_not_taken_for_colour(tmp_path, planes, axes):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((planes, 6, 7), "u2"), metadata={"axes": axes})
    with pytest.raises(scotopic.InputError, match="stack"):
        probe(ImageFile(str(tmp_path / "a.tif")), None)
    assert scotopic.read_image(tmp_path / "a.tif").shape == (planes, 1, 6, 7)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_damaged_exif_does_not_make_a_picture_unreadable(tmp_path, name):
    Image.new("RGB", (5, 4)).save(tmp_path / name, exif=b"Exif\0\0garbagegarbage", dpi=(72, 72))
    assert scotopic.read_image(tmp_path / name).shape == (3, 4, 5)


def test_a_12_bit_jpeg_is_not_called_damaged(tmp_path):
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(PLANES[0] // 16, bitspersample=12))
    with pytest.raises(scotopic.InputError, match="encoding is not supported.*12-bit"):
        scotopic.read_image(tmp_path / "a.jpg")


def test_an_orientation_in_xmp_alone_counts_under_any_pillow(tmp_path):
    xmp = b'http://ns.adobe.com/xap/1.0/\0<rdf:Description tiff:Orientation="6"/>'
    Image.fromarray(COLOUR).save(tmp_path / "a.webp", xmp=xmp)
    plain = imagecodecs.jpeg8_encode(COLOUR)
    segment = b"\xff\xe1" + (len(xmp) + 2).to_bytes(2) + xmp
    (tmp_path / "a.jpg").write_bytes(plain[:2] + segment + plain[2:])
    for name in ("a.jpg", "a.webp"):
        assert scotopic.read_image(tmp_path / name).shape == (3, 30, 20)
