import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from scotopic.data.pixels.resizing import choose_shape, resize_to_shape
from scotopic.data.pixels.tensors import stretched

from helpers import everything, read_splits

SIZES = st.tuples(st.integers(1, 60), st.integers(1, 60))


@given(SIZES, SIZES)
@example((7, 3), (2, 1))
def test_files_and_the_loaded_model_are_resized_alike(original, wanted):
    image = torch.rand(2, *original)
    ours = torch.from_numpy(resize_to_shape(image.numpy(), (2, *wanted)))
    torch.testing.assert_close(ours, stretched(image[None], wanted)[0], atol=2e-5, rtol=0)


def test_the_whole_frame_is_kept():
    image = np.zeros((1, 20, 200), np.uint8)
    image[:, :, :10], image[:, :, -10:] = 200, 100
    assert resize_to_shape(image, (1, 20, 20))[0, :, [0, 10, -1]].mean(1) / 257 == pytest.approx(
        [171, 0, 86], abs=1
    )


def test_resizing_keeps_the_depth():
    dim = np.arange(40, dtype=np.uint16).repeat(2)[None, None].repeat(4, 1)
    assert resize_to_shape(dim, (1, 2, 40))[0, 0] * 65535 == pytest.approx(np.arange(40), abs=0.2)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_shrinking_keeps_the_light_of_frames_with_under_a_count_a_pixel(dtype):
    frames = np.random.default_rng(0).poisson(0.2, (4, 64, 64)).astype(dtype)
    split = read_splits((frames, [0, 0, 1, 1]), image_size=8)["train"]
    counts = everything(split) * np.iinfo(dtype).max
    whole = torch.from_numpy(frames.astype(np.float32))[:, None]
    torch.testing.assert_close(counts, stretched(whole, (8, 8)), atol=0.003, rtol=0)


@pytest.mark.parametrize(
    ("shapes", "size", "chosen"),
    [
        ([(1, 17, 45)], None, (1, 17, 45)),
        ([(3, 256, 256)], None, (3, 256, 256)),
        ([(3, 3000, 4000)], None, (3, 168, 224)),
        ([(1, 30, 30), (1, 32, 40), (3, 900, 900)], None, (3, 32, 40)),
        ([(5, 30, 30)], (8, 9), (5, 8, 9)),
    ],
)
def test_the_training_images_choose_the_shape(shapes, size, chosen):
    assert choose_shape(np.array(shapes), size) == chosen


@pytest.mark.parametrize(("size", "antialias"), [((20, 9), False), ((20, 4), True)])
def test_on_mps_only_shrinking_is_antialiased_with_the_same_result(monkeypatch, size, antialias):
    images, calls, usual = torch.rand(2, 1, 7, 9), [], torch.nn.functional.interpolate
    expected = stretched(images, size)
    monkeypatch.setattr(torch.Tensor, "is_mps", property(lambda _: True))
    monkeypatch.setattr(
        "torch.nn.functional.interpolate",
        lambda *args, **options: calls.append(options["antialias"]) or usual(*args, **options),
    )
    actual = stretched(images, size)
    monkeypatch.undo()
    assert calls == [antialias]
    torch.testing.assert_close(actual, expected)
