"""The formats of phones and cameras: HEIC, AVIF, JPEG's other names, PNM, JPEG 2000 and DNG."""

import subprocess
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

import scotopic
from scotopic.data.io.formats.decode import Box, ImageFile, decode, probe
from scotopic.data.io.formats.stack_files import NewStack, write_stacks
from scotopic.data.io.formats.stacks import open_stack
from scotopic.data.pixels.resizing import resize_to_shape

SCENE = np.random.default_rng(0).random((32, 48, 3))
COLOUR = (SCENE * 255).round().astype(np.uint8)
LOSSLESS_HEIC = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}
BLACK, WHITE = 512, 4000


def counts(bits, scene=SCENE):
    return (scene * (2**bits - 1)).round().astype("u1" if bits <= 8 else "u2")


def write_heic(path, values, bits):
    mode = ("RGB" if values.ndim == 3 else "L") + (f";{bits}" if bits > 8 else "")
    image = pillow_heif.from_bytes(mode, values.shape[1::-1], values.tobytes())
    image.save(path, **LOSSLESS_HEIC)


def write_avif(path, values, bits):
    path.write_bytes(imagecodecs.avif_encode(values, 100, speed=10, bitspersample=bits))


def write_jp2(path, values, bits):
    form = path.suffix[1:]
    path.write_bytes(imagecodecs.jpeg2k_encode(values, 0, codecformat=form, bitspersample=bits))


def write_pnm(path, values, bits, white=None):
    white, (height, width) = white or 2**bits - 1, values.shape[:2]
    header = f"P{values.ndim + 3}\n# A comment\n{width} {height}\n{white}\n"
    path.write_bytes(header.encode() + values.astype(">u2" if white > 255 else "u1").tobytes())


def write_dng(path, light, *, orientation=1, tags=(), mosaic=True):
    """Write `light` [H, W, 3], in fractions of white, as a DNG with a preview on its first page."""
    values = (BLACK + light * (WHITE - BLACK)).round().astype("u2")
    sensor = [(50714, "H", 1, BLACK), (50717, "H", 1, WHITE), *tags]
    if mosaic:
        rows, columns = np.indices(light.shape[:2])
        values = values[rows, columns, rows % 2 + columns % 2]
        sensor += [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    camera = [
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "A camera"),
        (
            50721,
            "2i",
            9,
            [part for numerator in (9, -2, -1, -4, 12, 2, -1, 2, 6) for part in (numerator, 10)],
        ),
        (50728, "2I", 3, (1, 2, 1, 1, 2, 3)),  # The white balance.
    ]
    with tifffile.TiffWriter(path) as file:
        file.write(COLOUR[::4, ::4], subfiletype=1, subifds=1, extratags=camera, metadata=None)
        kind = "cfa" if mosaic else "linear_raw"
        planar = None if mosaic else "contig"
        file.write(values, photometric=kind, planarconfig=planar, extratags=sensor, metadata=None)


def ramp(height=32, width=48):
    """Make a smooth image, which demosaicing reproduces."""
    rows, columns = np.indices((height, width))
    return np.dstack([rows / height, columns / width, 1 - rows / height]) * 0.8


WRITERS = {"heic": write_heic, "avif": write_avif, "jp2": write_jp2, "j2k": write_jp2}
WRITERS |= {"pnm": write_pnm, "dng": lambda path, *_: write_dng(path, SCENE)}


def read(path):
    image = scotopic.read_image(path)
    assert probe(ImageFile(str(path)), None)[0] == image.shape
    return image.permute(1, 2, 0).numpy()


@pytest.mark.parametrize("suffix", ["heic", "avif", "jp2", "j2k", "pnm"])
@pytest.mark.parametrize("bits", [8, 10, 12])
@pytest.mark.parametrize("scene", [SCENE, SCENE[..., 0]], ids=["colour", "grey"])
def test_every_bit_is_kept_and_the_declared_depth_is_white(tmp_path, suffix, bits, scene):
    path, values = tmp_path / f"a.{suffix}", counts(bits, scene)
    WRITERS[suffix](path, values, bits)
    np.testing.assert_allclose(read(path), np.atleast_3d(values) / (2**bits - 1), atol=1e-6)
    assert probe(ImageFile(str(path)), None)[1] == bits


@pytest.mark.parametrize("suffix", ["heic", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_phones_picture_is_turned_once(tmp_path, suffix, orientation):
    path, stored = tmp_path / f"a.{suffix}", Image.fromarray(COLOUR[..., 0]).convert("RGB")
    stored.getexif()[274] = orientation
    exif = stored.getexif().tobytes()
    if suffix == "heic":
        image = pillow_heif.from_bytes("RGB", stored.size, stored.tobytes())
        image.save(path, exif=exif, **LOSSLESS_HEIC)
    else:
        stored.save(path, exif=exif, quality=100, speed=10)
    expected = np.asarray(ImageOps.exif_transpose(stored)) / 255
    np.testing.assert_allclose(read(path), expected, atol=2 / 255)


def test_a_burst_is_never_cut_to_its_first_frame(tmp_path):
    frames = [Image.fromarray(COLOUR[..., channel]) for channel in range(3)]
    frames[0].save(tmp_path / "a.avif", save_all=True, append_images=frames[1:], speed=10)
    burst = pillow_heif.HeifFile()
    for frame in frames:
        burst.add_from_pillow(frame)
    burst.save(tmp_path / "a.heic")
    for name in ("a.avif", "a.heic"):
        with pytest.raises(scotopic.InputError, match="of 3 frames"):
            scotopic.read_image(tmp_path / name)


def test_a_jpeg_with_a_second_picture_is_its_first(tmp_path):
    first = Image.fromarray(COLOUR)
    first.save(tmp_path / "a.jpg")
    first.save(tmp_path / "a.mpo", save_all=True, append_images=[ImageOps.invert(first)])
    np.testing.assert_array_equal(read(tmp_path / "a.mpo"), read(tmp_path / "a.jpg"))


@pytest.mark.parametrize(("white", "bits"), [(65535, 16), (4095, 12), (1000, 0), (15, 0), (1, 1)])
def test_the_maxval_of_a_ppm_is_white(tmp_path, white, bits):
    values = (SCENE * white).round()
    write_pnm(tmp_path / "a.ppm", values, None, white)
    np.testing.assert_allclose(read(tmp_path / "a.ppm"), values / white, atol=1e-6)
    assert probe(ImageFile(str(tmp_path / "a.ppm")), None)[1] == bits


@pytest.mark.parametrize(
    "content", [b"P1\n3 1\n1 0 1\n", b"P4\n3 1\n\xa0", b"P2\n3 1\n300\n0 300 0\n"]
)
def test_bitmaps_and_pnm_files_of_text(tmp_path, content):
    (tmp_path / "a.pnm").write_bytes(content)
    assert read(tmp_path / "a.pnm").tolist() == [[[0], [1], [0]]]


def test_values_above_the_maxval_are_refused(tmp_path):
    write_pnm(tmp_path / "a.pgm", counts(16), 12)
    with pytest.raises(scotopic.InputError, match="declared maximum, 4095"):
        scotopic.read_image(tmp_path / "a.pgm")


@pytest.mark.parametrize("mosaic", [True, False])
@pytest.mark.parametrize("light", [(0, 0, 0), (1, 1, 1), (0.01, 0.02, 0.005), (0.8, 0.5, 0.25)])
def test_a_dng_is_linear_between_its_black_and_white_levels(tmp_path, light, mosaic):
    expected = np.broadcast_to(light, SCENE.shape)
    write_dng(tmp_path / "a.dng", expected, mosaic=mosaic)
    np.testing.assert_allclose(read(tmp_path / "a.dng"), expected, atol=2e-4)
    assert probe(ImageFile(str(tmp_path / "a.dng")), None) == ((3, 32, 48), 0)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_dng_is_cropped_and_turned_as_it_says(tmp_path, orientation):
    crop = [(50719, "H", 2, (4, 2)), (50720, "H", 2, (40, 26))]
    write_dng(tmp_path / "a.dng", ramp(), orientation=orientation, tags=crop)
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "a.tif", ramp()[2:28, 4:44], photometric="rgb", extratags=tags)
    np.testing.assert_allclose(read(tmp_path / "a.dng"), read(tmp_path / "a.tif"), atol=5e-4)


@pytest.mark.parametrize("mosaic", [True, False])
@pytest.mark.parametrize("box", [None, Box(20, 100, 180, 280)])
def test_a_large_dng_shrinks_to_nearly_the_same_pixels(tmp_path, box, mosaic):
    write_dng(tmp_path / "a.dng", ramp(202, 302), orientation=6, mosaic=mosaic)
    file = ImageFile(str(tmp_path / "a.dng"), box)
    expected = resize_to_shape(decode(file, None), (3, 8, 8))
    difference = decode(file, None, (3, 8, 8)) - expected
    assert np.abs(difference[:, 1:-1, 1:-1]).max() < 4e-3


@pytest.mark.parametrize("name", ["a.dng", "renamed.tif"])
def test_a_dng_is_restored_as_its_picture_and_not_its_preview_or_mosaic(tmp_path, name):
    write_dng(tmp_path / name, ramp())
    stack = open_stack(ImageFile(str(tmp_path / name)), None)
    with (tmp_path / "out.tif").open("wb") as file:
        write_stacks(file, ".tif", [NewStack(stack, np.dtype("f4"), stack.planes())])
    np.testing.assert_allclose(read(tmp_path / "out.tif"), ramp(), atol=0.03)


@pytest.mark.parametrize(("name", "cause"), [("a.dng", "no sensor data"), ("a.NEF", "to DNG")])
def test_a_raw_files_preview_is_never_taken_for_it(tmp_path, name, cause):
    tifffile.imwrite(tmp_path / name, COLOUR, subfiletype=1)
    for opened in (probe, open_stack):
        with pytest.raises(scotopic.InputError, match=f"{name}.*{cause}"):
            opened(ImageFile(str(tmp_path / name)), None)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_cut_short_is_named(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    WRITERS[suffix](path, COLOUR, 8)
    whole = path.read_bytes()
    for share in (0.002, 0.05, 0.6, 0.98):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(scotopic.InputError, match=f"cut.{suffix}.*remove it"):
            scotopic.read_image(path)


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_limit_on_pixels_holds_from_the_header(tmp_path, monkeypatch, suffix):
    WRITERS[suffix](tmp_path / f"a.{suffix}", COLOUR, 8)
    monkeypatch.setenv("SCOTOPIC_MAX_PIXELS", "1535")
    with pytest.raises(scotopic.InputError, match="1,536 pixels.*SCOTOPIC_MAX_PIXELS"):
        probe(ImageFile(str(tmp_path / f"a.{suffix}")), None)


def test_the_decoders_of_heic_and_raw_files_are_loaded_only_for_them():
    code = "import sys, scotopic.data.io.formats.decode"
    code += "; print({'rawpy', 'pillow_heif'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
