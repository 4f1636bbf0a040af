"""Which frames count as night."""

import io

import numpy as np
import pytest
from PIL import Image

from scotopic.data.conditions.darkness import grey_share, night_frames
from scotopic.pipeline.night_camera import describe_fit, fitted_camera

from helpers import cells, pictures, read_splits, split_of, write_folders

DAY = 255 * cells(3 * 40, 48).reshape(40, 3, 48, 48)
GREY = 40 + 150 * cells(20, 48, seed=1)[:, None].repeat(3, 1)


def split_from(*parts):
    pixels = np.concatenate(parts).clip(0, 255).round().astype(np.uint8)
    return split_of(pixels, np.arange(len(pixels)) % 2, ["a", "b"])


def per_channel(*values):
    return np.array(values)[:, None, None]


def with_logo(frames):
    frames = frames.copy()
    frames[:, :, -8:, :8] = per_channel(255, 120, 0)
    return frames


def with_bar(frames):
    frames = frames.copy()
    frames[:, :, -4:] = 255
    frames[:, :, -3:-1, 4::5] = 0
    return frames


def as_jpeg(frames):
    decoded = []
    for frame in frames.clip(0, 255).astype(np.uint8):
        Image.fromarray(frame.transpose(1, 2, 0)).save(file := io.BytesIO(), "JPEG", quality=60)
        decoded.append(np.asarray(Image.open(file)).transpose(2, 0, 1))
    return np.stack(decoded)


INFRARED = {
    "grey": GREY,
    "tinted by a gain": GREY * per_channel(1.05, 0.95, 1.08),
    "tinted by an offset": GREY + per_channel(0, 4, -2),
    "chroma noise": GREY + np.random.default_rng(0).normal(0, 1.2, GREY.shape),
    "a logo, as a JPEG": as_jpeg(with_logo(GREY)),
    "tinted, with a bar": with_bar(GREY * per_channel(1.05, 0.95, 1.08)),
}


@pytest.mark.parametrize("kind", INFRARED)
def test_infrared_frames_among_colour_ones_are_night(kind):
    assert night_frames(split_from(DAY, INFRARED[kind])).tolist() == [False] * 40 + [True] * 20


def test_grey_frames_are_night_only_if_training_was_in_colour():
    grey = split_from(GREY)
    assert not night_frames(grey).any()
    assert not night_frames(grey, grey_share(grey)).any()
    assert night_frames(grey, grey_share(split_from(DAY))).all()


def test_a_few_black_and_white_photographs_in_every_split_are_not_night():
    mixed = split_from(DAY, GREY[:2])
    assert not night_frames(mixed, grey_share(mixed)).any()
    assert night_frames(mixed, 0).sum() == 2


def test_a_white_bar_does_not_hide_a_dark_frame():
    frames = with_bar(np.concatenate([DAY, DAY[:10] / 12]))
    assert night_frames(split_from(frames)).tolist() == [False] * 40 + [True] * 10


@pytest.mark.parametrize(
    ("folders", "night"),
    [
        (("test_day", "test_night"), [False] * 6 + [True] * 6),
        (("test_night",), [True] * 6),
        (("test_a", "test_b"), [True, False] * 6),
        (("test_day_1", "test_day_and_night"), [True, False] * 6),
    ],
)
def test_a_folder_named_for_day_or_night_is_believed(tmp_path, folders, night):
    write_folders(tmp_path / "train", *pictures(2))
    for seed, folder in enumerate(folders, 1):
        images, labels = pictures(2, seed=seed)
        images[::2] //= 8
        write_folders(tmp_path / folder, images, labels)
    assert night_frames(read_splits(tmp_path)["test"]).tolist() == night


def test_the_name_of_a_whole_data_set_says_nothing(tmp_path):
    root = write_folders(tmp_path / "night_survey", *pictures(2))
    assert not night_frames(read_splits(root)["train"]).any()


@pytest.mark.parametrize("flash", [0.9, 1.4])
def test_the_simulated_night_is_fitted_to_infrared_frames(flash):
    day, frames = split_from(DAY), split_from(GREY * flash, DAY[:10, ::-1])
    camera, count = fitted_camera(day, frames)
    assert (camera[2], count) == (1, 20)
    assert 0.6 < camera[0] < 1
    assert "20 infrared unlabelled frames" in describe_fit(day, camera, count)
    assert fitted_camera(day, frames, robust=False) is None
    assert fitted_camera(split_from(GREY * flash), split_from(GREY * flash)) is None


def test_a_bar_does_not_change_the_fitted_night():
    day, night = DAY * 0.8, DAY[:20, ::-1] / 10
    plain, _ = fitted_camera(split_from(day), split_from(night))
    barred, count = fitted_camera(split_from(with_bar(day)), split_from(with_bar(night)))
    assert count == 20
    assert barred == pytest.approx(plain, rel=0.1, abs=0.001)
