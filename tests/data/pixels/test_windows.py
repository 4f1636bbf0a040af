import csv

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import scotopic
from scotopic.data.pixels.tensors import windows
from scotopic.data.pixels.windows import proportions_of

from helpers import UNTRIED, write_folders

SIDES = st.integers(4, 90)


def discs(count, width=16, shift=0):
    """Draw circles and ovals, and return the images and their labels."""
    rng, (rows, columns), labels = (
        np.random.default_rng(width),
        np.mgrid[:16, :width],
        np.arange(count) % 2,
    )
    radius, down, across = (
        rng.uniform(*limits, (count, 1, 1)) for limits in ((5, 6.5), (7, 9), (-1, 1))
    )
    narrowed = (columns - width / 2 + shift + across) / np.where(labels, 0.58, 1)[:, None, None]
    inside = np.hypot(narrowed, rows - down) < radius
    return (inside * 170 + rng.normal(40, 6, inside.shape)).astype(np.uint8), labels


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    images, labels = discs(300)
    data = {"x": images, "y": labels, "classes": ["round", "oval"]}
    return scotopic.train(
        data, tmp_path_factory.mktemp("discs"), epochs=10, progress=False, **UNTRIED
    )


@pytest.mark.parametrize("shift", [0, 6])
def test_circles_in_wide_frames_stay_circles_wherever_they_are(run, tmp_path, shift):
    images, labels = discs(40, 28, shift)
    folder = write_folders(tmp_path / "wide", images, labels, ("round", "oval"))
    rows = scotopic.predict(run, folder)
    assert np.mean([f"/{row.label}/" in row.path for row in rows]) >= 0.95
    loaded = scotopic.load(run)(torch.stack([scotopic.read_image(row.path) for row in rows]))
    wanted = pytest.approx([row.confidence for row in rows], abs=1e-4)
    assert loaded.softmax(1).amax(1).tolist() == wanted
    scotopic.evaluate(run, folder, tmp_path / "scores")
    with (tmp_path / "scores/predictions.csv").open() as file:
        assert [float(row["confidence"]) for row in csv.DictReader(file)] == wanted


@given(SIDES, SIDES)
def test_windows_keep_the_proportions_and_show_both_ends(height, width):
    ramps = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    square = proportions_of(np.array([[1, 20, 20]]))
    seen = windows(torch.stack(ramps)[None] + 0.5, (40, 40), square)[:, 0]
    assert seen[0, :, 0, 0].tolist() == pytest.approx([0, 0], abs=1.5)
    assert seen[-1, :, -1, -1].tolist() == pytest.approx([height, width], abs=1.5)
    if 1 / 3 < height / width < 3 and min(height, width) > 20:
        tall, wide = (seen[0, :, -1, -1] - seen[0, :, 0, 0]).tolist()
        assert tall == pytest.approx(wide, rel=0.06)


def test_crops_of_many_proportions_are_stretched_and_a_cameras_second_format_is_not():
    crops = np.array([[3, 100, width] for width in range(40, 200, 5)])
    assert proportions_of(crops).cover((100, 190), (32, 32)) == (32, 32)
    cameras = np.array([[3, 300, 400]] * 9 + [[3, 400, 300]] * 4)
    assert proportions_of(cameras).cover((300, 400), (30, 40)) == (30, 40)
    assert proportions_of(cameras).cover((400, 300), (30, 40)) == (52, 40)
