import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import scotopic
from scotopic.corruptions import CORRUPTIONS, corrupter_for
from scotopic.corruptions.streams import Streams

from helpers import assert_identical

RANDOM = ["gaussian_noise", "shot_noise", "snow"]


@pytest.mark.parametrize("name", CORRUPTIONS)
@given(
    shape=st.tuples(st.sampled_from([1, 2, 3, 5]), st.integers(1, 20), st.integers(5, 45)),
    dtype=st.sampled_from([torch.float16, torch.float32, torch.float64]),
    ladder=st.sampled_from(["cifar", "imagenet64", "imagenet"]),
)
def test_shape_type_range_and_input_are_kept(name, shape, dtype, ladder):
    shape = (3, *shape[1:]) if name == "saturate" else shape
    images = torch.rand(6, *shape).to(dtype)
    before = images.clone()
    result = scotopic.corrupt(images, name, torch.arange(6), ladder)
    assert (result.shape, result.dtype) == (images.shape, dtype)
    assert 0 <= result.min() <= result.max() <= 1
    assert_identical(images, before)
    assert_identical(result[0], images[0])


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_an_image_gets_the_same_pixels_in_any_batch_and_memory_layout(name):
    images, ids = torch.rand(12, 3, 9, 11), torch.arange(12)
    images[::2] = (images[::2] * 255).round() / 255  # 8-bit images among deeper ones.
    corrupter, severities = corrupter_for(name, "imagenet"), ids // 2
    last = images.contiguous(memory_format=torch.channels_last)
    whole = corrupter(last, severities, Streams.of(ids, 7))
    alone = [corrupter(images[i], severities[i], Streams.of(i, 7)) for i in ids.split(1)]
    torch.testing.assert_close(torch.cat(alone), whole, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", RANDOM)
def test_the_seed_fixes_the_noise_and_each_image_has_its_own(name):
    twins = torch.rand(1, 3, 32, 32).expand(2, -1, -1, -1)
    first = scotopic.corrupt(twins, name, 3, seed=1)
    assert_identical(first, scotopic.corrupt(twins, name, 3, seed=1))
    assert not torch.equal(first[0], first[1])
    assert not torch.equal(first, scotopic.corrupt(twins, name, 3, seed=2))
    assert not torch.equal(scotopic.corrupt(twins, name, 3), scotopic.corrupt(twins, name, 3))


@pytest.mark.parametrize(
    ("ladder", "qualities"),
    [
        ("cifar", (80, 65, 58, 50, 40)),
        ("imagenet64", (65, 58, 50, 40, 25)),
        ("imagenet", (25, 18, 15, 10, 7)),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_equals_a_file_saved_at_the_published_quality(ladder, qualities, channels):
    picture = np.random.default_rng(0).integers(0, 256, (17, 45, channels), dtype=np.uint8)
    images = torch.tensor(picture).permute(2, 0, 1).expand(5, -1, -1, -1) / 255
    result = scotopic.corrupt(images, "jpeg_compression", [1, 2, 3, 4, 5], ladder)
    for image, quality in zip(result, qualities, strict=True):
        file = io.BytesIO()
        Image.fromarray(picture.squeeze()).save(file, "JPEG", quality=quality)
        saved = np.atleast_3d(Image.open(file))
        np.testing.assert_array_equal((image * 255).round().permute(1, 2, 0), saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"corruption": "shot-noise"}, "Did you mean shot_noise"),
        ({"ladder": "cifar10"}, "Did you mean cifar"),
        ({"severity": 6}, "0 to 5"),
        ({"severity": -1}, "0 to 5"),
        ({"severity": 1.5}, "whole number"),
        ({"severity": "3"}, "whole number"),
        ({"severity": [1, 2, 3]}, "2 of them"),
        ({"batch": torch.zeros(2, 3, 8, 8, dtype=torch.uint8)}, "white level"),
        ({"batch": torch.zeros(3, 8, 8)}, r"image\[None\]"),
        ({"batch": torch.zeros(2, 8, 8, 3)}, "channels last"),
        ({"batch": torch.full((2, 3, 8, 8), 255.0)}, "255"),
        ({"batch": torch.full((2, 3, 8, 8), torch.nan)}, "NaN"),
        ({"batch": np.zeros((2, 3, 8, 8))}, "torch.as_tensor"),
    ],
)
def test_bad_input_is_refused_with_what_was_expected(change, message):
    good = {"batch": torch.zeros(2, 3, 8, 8), "corruption": "snow", "severity": 1}
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.corrupt(**good | change)
