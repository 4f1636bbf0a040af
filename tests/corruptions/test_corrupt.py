import io

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import scotopic
from scotopic.corruptions import base
from scotopic.corruptions.registry import CORRUPTIONS
from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import corrupter_for
from scotopic.options.corruptions import EXTRA, STANDARD

from helpers import assert_identical

NAMES = [*STANDARD, *EXTRA]
LADDERS = ["cifar", "imagenet64", "imagenet"]
DETERMINISTIC = [
    *("defocus_blur", "zoom_blur", "gaussian_blur", "pixelate", "jpeg_compression"),
    *("brightness", "contrast", "saturate"),
]
RANDOM = [name for name in NAMES if name not in DETERMINISTIC]


def test_the_fifteen_standard_corruptions_and_the_four_others_have_three_ladders_of_five():
    assert (len(STANDARD), len(EXTRA), list(CORRUPTIONS)) == (15, 4, NAMES)
    for corruption in CORRUPTIONS.values():
        lengths = {ladder: len(set(steps)) for ladder, steps in corruption.ladders.items()}
        assert lengths == dict.fromkeys(LADDERS, 5)


@pytest.mark.parametrize("name", CORRUPTIONS)
@settings(max_examples=10)
@given(
    shape=st.tuples(st.sampled_from([1, 2, 3, 5]), st.integers(1, 20), st.integers(5, 45)),
    dtype=st.sampled_from([torch.float16, torch.float32, torch.float64]),
    ladder=st.sampled_from(LADDERS),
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
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 17, 45), (5, 12, 12), (3, 1, 1), (3, 90, 1)])
def test_black_white_and_odd_shapes_stay_in_range(name, shape):
    shape = (3, *shape[1:]) if name == "saturate" else shape
    images = (torch.arange(10.0) % 2)[:, None, None, None].expand(10, *shape)
    severities, streams = torch.arange(10) // 2 + 1, Streams.of(torch.arange(10), 0)
    for ladder in ("cifar", "imagenet"):
        result = corrupter_for(name, ladder)(images, severities, streams)
        assert result.shape == images.shape
        assert 0 <= result.min() <= result.max() <= 1


@pytest.mark.parametrize("name", [n for n in NAMES if n not in ("shot_noise", "jpeg_compression")])
def test_sixteen_bit_detail_is_not_rounded_away(name):
    images = torch.randint(2**13, 2**14, (1, 3, 16, 16)) / 65535
    first, second = (scotopic.corrupt(images + step, name, 1, seed=0) for step in (0, 1 / 65535))
    assert 0.1 < ((second - first).abs() * 65535).median() < 2


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_one_severity_for_all_leaves_the_input_alone_and_ignores_autocast(name):
    images = torch.rand(2, 3, 16, 16, requires_grad=True)
    before = images.detach().clone()
    result = scotopic.corrupt(images, name, 3, seed=0)
    with torch.autocast("cpu"):
        assert_identical(scotopic.corrupt(images, name, 3, seed=0), result)
    assert not torch.equal(result, before)
    result.zero_()
    scotopic.corrupt(images, name, 0).zero_()
    assert_identical(images.detach(), before)
    assert scotopic.corrupt(images[:0], name, 3).shape == (0, 3, 16, 16)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_batch_too_large_for_one_piece_gets_the_same_pixels(name, monkeypatch):
    images = torch.rand(7, 3, 9, 11)
    for severities in (2, [4, 4, 4, 0, 4, 1, 4]):
        whole = scotopic.corrupt(images, name, severities, seed=0)
        with monkeypatch.context() as patch:
            patch.setattr(base, "_CPU_VALUES", 2 * images[0].numel())
            pieces = scotopic.corrupt(images, name, severities, seed=0)
        assert_identical(pieces, whole)


# The excluded corruptions read pixel values, which meta tensors do not have. So does spatter's
# water, but this severity is mud.
@pytest.mark.parametrize(
    "name", [n for n in NAMES if n not in ("shot_noise", "jpeg_compression", "glass_blur")]
)
def test_the_work_stays_on_the_images_device(name):
    corruption, streams = CORRUPTIONS[name], Streams.of(torch.arange(2, device="meta"), 0)
    images = torch.empty(2, 3, 17, 45, device="meta")
    result = corruption.apply(images, corruption.ladders["cifar"][3], streams)
    assert (result.device, result.shape) == (images.device, images.shape)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_an_image_gets_the_same_pixels_in_any_batch_and_memory_layout(name):
    images, ids = torch.rand(12, 3, 9, 11), torch.arange(12)
    images[::2] = (images[::2] * 255).round() / 255  # 8-bit images among deeper ones.
    corrupter, severities = corrupter_for(name, "imagenet"), ids // 2
    last = images.contiguous(memory_format=torch.channels_last)
    whole = corrupter(last, severities, Streams.of(ids, 7))
    alone = [corrupter(images[i], severities[i], Streams.of(i, 7)) for i in ids.split(1)]
    torch.testing.assert_close(torch.cat(alone), whole, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", [*CORRUPTIONS, "night", "sensor"])
def test_the_memory_layout_changes_no_bit_of_the_result(name):
    for channels in (3,) if name == "saturate" else (1, 3):
        decoded = torch.rand(6, 20, 36, channels).permute(0, 3, 1, 2)
        planes = decoded.clone(memory_format=torch.contiguous_format)
        for severity in (3, torch.arange(6)):
            expected = scotopic.corrupt(planes, name, severity, seed=0)
            for other in (decoded, planes.mT.contiguous().mT, planes.repeat(1, 1, 1, 2)[..., :36]):
                result = scotopic.corrupt(other, name, severity, seed=0)
                assert_identical(result, expected)
                assert result.is_contiguous()
        assert_identical(decoded, planes)


@pytest.mark.parametrize("name", RANDOM)
def test_the_seed_fixes_the_noise_and_each_image_has_its_own(name):
    twins = torch.rand(1, 3, 32, 32).expand(2, -1, -1, -1)
    first = scotopic.corrupt(twins, name, 3, seed=1)
    assert_identical(first, scotopic.corrupt(twins, name, 3, seed=1))
    assert not torch.equal(first[0], first[1])
    assert not torch.equal(first, scotopic.corrupt(twins, name, 3, seed=2))
    assert not torch.equal(scotopic.corrupt(twins, name, 3), scotopic.corrupt(twins, name, 3))


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_the_others_ignore_the_seed(name):
    images = torch.rand(1, 3, 8, 8)
    assert_identical(*(scotopic.corrupt(images, name, 3, seed=seed) for seed in (1, 2)))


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
        ({"seed": 1.5}, "integer"),
        ({"corruption": "jpeg_compression", "batch": torch.zeros(1, 1, 1, 65_501)}, "65,500"),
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
