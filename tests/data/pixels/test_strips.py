import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from scotopic.data.inputs.in_memory import FrameImages, images_in
from scotopic.data.io.images import ArrayImages
from scotopic.data.pixels.resizing import resampled, resize_to_shape
from scotopic.data.pixels.strips import shrink_rows
from scotopic.errors import InputError

NOISE = np.random.default_rng(0).integers(0, 256, (70, 101, 3), np.uint8)
PLANES = NOISE.transpose(2, 0, 1)


def in_shape(image, shape):
    return FrameImages(list(images_in(image, "it", shape[0], None)), "it").image(0, shape)


@given(st.integers(1, 70), st.integers(1, 70))
def test_strips_have_the_filter_of_pillow(first, second):
    wanted, height = sorted([first, second])
    for pixels in (PLANES[:, :height], PLANES[::-1, :height], PLANES[:1, :height].copy()):
        actual = shrink_rows(lambda rows, pixels=pixels: pixels[:, rows], pixels.shape, wanted)
        np.testing.assert_allclose(actual, resampled(pixels, (wanted, 101), None), atol=1e-3)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16, np.int32, np.float64])
def test_a_frame_is_shrunk_as_a_training_image_is(dtype):
    frame = (PLANES % 2).astype(dtype)  # Its light lies between whole counts.
    actual, expected = in_shape(frame, (3, 9, 12)), ArrayImages([frame], "it").image(0, (3, 9, 12))
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=int(actual.dtype == np.uint16))


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "P"])
@pytest.mark.parametrize("shape", [(3, 9, 12), (3, 60, 60)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_pil_image_gives_the_pixels_of_its_upright_array(orientation, shape, mode):
    image = Image.fromarray(NOISE).convert(mode)
    image.getexif()[274] = orientation
    pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGB")).transpose(2, 0, 1)
    np.testing.assert_allclose(
        in_shape(image, shape), resize_to_shape(pixels, shape), atol=1, rtol=0
    )


def test_a_turned_tiff_is_turned_once(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.tif", tiffinfo={274: 3})
    with Image.open(tmp_path / "a.tif") as image:
        np.testing.assert_array_equal(in_shape(image, PLANES.shape), PLANES[:, ::-1, ::-1])


def test_colour_is_refused_for_a_grey_model_though_shrinking_would_hide_it():
    for image in (NOISE, Image.fromarray(NOISE)):
        with pytest.raises(InputError, match="image 0 of it: it has 3 channels"):
            in_shape(image, (1, 1, 1))
