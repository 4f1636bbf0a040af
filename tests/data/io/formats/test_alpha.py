import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import scotopic
from scotopic.data.datasets.layouts.arrays import as_array
from scotopic.data.io.formats.decode import Box, ImageFile, decode
from scotopic.data.io.formats.stacks import open_stack

RANDOM = np.random.default_rng(0)
INK = RANDOM.random((16, 24)) < 0.3
COLOUR = RANDOM.integers(0, 256, (16, 24, 3), dtype=np.uint8)
LOSSLESS_HEIC = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}


def drawing(ink):
    """Draw with ink of one shade, and hide other colours in the transparent pixels."""
    return np.dstack([np.where(INK[..., None], ink, COLOUR // 64 * 60), INK * 255]).astype("u1")


def premultiplied(rgba):
    alpha = rgba[..., 3:]
    return np.dstack([(rgba[..., :3] * (alpha / 255)).round().astype("u1"), alpha])


def indexed(rgba):
    """Convert to a palette image whose index 1 is red and transparent."""
    image = Image.fromarray((rgba[..., 3] == 0).astype("u1"))
    image.putpalette([*rgba[INK][0, :3], 200, 0, 0])
    image.info["transparency"] = 1
    return image


def keyed(rgba, dtype):
    """Convert to a grey image in which the value 7 is transparent."""
    image = Image.fromarray(
        np.where(INK, rgba[..., 0].astype(dtype) * (np.iinfo(dtype).max // 255), 7).astype(dtype)
    )
    image.info["transparency"] = 7
    return image


def tiff(path, samples, kind, **options):
    tifffile.imwrite(path, samples, photometric="rgb", extrasamples=[kind], **options)


def heic(path, rgba, mode="RGBA"):
    pillow_heif.from_bytes(mode, INK.shape[::-1], rgba.tobytes()).save(path, **LOSSLESS_HEIC)


def deep(rgba):
    return rgba * np.uint16(257)


WRITERS = {
    "rgba.png": lambda path, rgba: Image.fromarray(rgba).save(path),
    "la.png": lambda path, rgba: Image.fromarray(rgba[..., ::3]).save(path),
    "deep.png": lambda path, rgba: imagecodecs.imwrite(path, deep(rgba)),
    "palette.png": lambda path, rgba: indexed(rgba).save(path),
    "key.png": lambda path, rgba: keyed(rgba, "u1").save(path),
    "deep-key.png": lambda path, rgba: keyed(rgba, "u2").save(path),
    "a.gif": lambda path, rgba: indexed(rgba).save(path),
    "a.webp": lambda path, rgba: Image.fromarray(rgba).save(path, lossless=True, exact=True),
    "a.jp2": lambda path, rgba: Image.fromarray(rgba).save(path),
    "rgba.tif": lambda path, rgba: Image.fromarray(rgba).save(path),
    "la.tif": lambda path, rgba: Image.fromarray(rgba[..., ::3]).save(path),
    "array.tif": lambda path, rgba: tiff(path, rgba, "unassalpha"),
    "deep.tif": lambda path, rgba: tiff(path, deep(rgba), "unassalpha", metadata=None),
    "float.tif": lambda path, rgba: tiff(path, rgba / 255, "unassalpha", metadata=None),
    "planar.tif": lambda path, rgba: tiff(
        path, rgba.transpose(2, 0, 1), "unassalpha", planarconfig="separate", metadata=None
    ),
    "associated.tif": lambda path, rgba: tiff(path, premultiplied(rgba), "assocalpha"),
    "a.avif": lambda path, rgba: path.write_bytes(imagecodecs.avif_encode(rgba, 100, speed=10)),
    "a.heic": heic,
    "associated.heic": lambda path, rgba: heic(path, premultiplied(rgba), "RGBa"),
}
TWO_LEVELS = ("palette.png", "key.png", "deep-key.png", "a.gif")


def assert_shows(path, expected):
    image = scotopic.read_image(path).permute(1, 2, 0).numpy()
    expected = np.broadcast_to(np.atleast_3d(expected), image.shape)
    assert image.shape[2] in (1, 3)
    np.testing.assert_allclose(image, expected, atol=1.01 / 255)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("ink", "expected"), [(0, ~INK), (255, INK)], ids=["black", "white"])
def test_ink_on_transparency_stays_visible_and_hidden_colours_do_not(tmp_path, name, ink, expected):
    WRITERS[name](tmp_path / name, drawing(ink))
    assert_shows(tmp_path / name, expected)
    (plane,) = open_stack(ImageFile(str(tmp_path / name)), None).planes()
    np.testing.assert_array_equal(plane, decode(ImageFile(str(tmp_path / name)), None))


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in TWO_LEVELS])
def test_partly_transparent_ink_is_blended_with_white(tmp_path, name):
    rgba = np.dstack([np.full_like(COLOUR, 51), COLOUR[..., 0]])
    WRITERS[name](tmp_path / name, rgba)
    assert_shows(tmp_path / name, 1 - 0.8 * COLOUR[..., 0] / 255)


@pytest.mark.parametrize("name", ["rgba.png", "a.webp", "array.tif", "associated.tif", "a.heic"])
def test_an_opaque_file_keeps_its_exact_pixels(tmp_path, name):
    WRITERS[name](tmp_path / name, np.dstack([COLOUR, np.full_like(INK, 255, "u1")]))
    pixels = decode(ImageFile(str(tmp_path / name)), None)
    np.testing.assert_array_equal(pixels.transpose(1, 2, 0), COLOUR, strict=True)


@pytest.mark.parametrize("name", [*TWO_LEVELS, "rgba.png", "la.png", "a.webp", "associated.tif"])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_pillow_image_is_seen_as_its_file_is(tmp_path, name, ink):
    WRITERS[name](tmp_path / name, drawing(ink))
    with Image.open(tmp_path / name) as image:
        given = np.atleast_3d(as_array(image, "an image")).transpose(2, 0, 1)
    np.testing.assert_array_equal(given, decode(ImageFile(str(tmp_path / name)), None), strict=True)


def test_a_box_has_the_background_of_its_whole_file(tmp_path):
    rgba = drawing(0)
    rgba[:4, :4, :3] = 255
    Image.fromarray(rgba).save(tmp_path / "a.png")
    assert (decode(ImageFile(str(tmp_path / "a.png"), Box(0, 0, 4, 4)), None) == 255).all()


def test_an_empty_canvas_is_white_but_a_wholly_hidden_picture_is_refused(tmp_path):
    Image.new("RGBA", (5, 4)).save(tmp_path / "a.png")
    assert_shows(tmp_path / "a.png", 1)
    hidden = Image.fromarray(np.dstack([COLOUR, 0 * COLOUR[..., 0]]))
    hidden.save(tmp_path / "a.png")
    with pytest.raises(scotopic.InputError, match="a.png: it is wholly transparent"):
        scotopic.read_image(tmp_path / "a.png")
    with pytest.raises(scotopic.InputError, match="item 3: it is wholly transparent"):
        as_array(hidden, "item 3")
