import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from scotopic.data.conditions.bins import bin_column
from scotopic.data.conditions.measured import by_brightness, by_noise, is_monochrome, noise_level
from scotopic.data.pixels.arrays import to_unit

from helpers import read_splits, split_of


def named(grouping):
    return [grouping.names[index] for index in grouping.ids]


def bins_of(cells, title="column"):
    return named(bin_column(title, np.array(list(map(str, cells))))[0])


@pytest.mark.parametrize(
    "cell",
    [
        "22:15",
        "10:15 PM",
        "2024-01-31T22:15:09.5+09:00",
        "2024-01-31 21:00:00Z",
        "2024:01:31 23:59:59",
        "1/31/2024 10:15:00 pm",
        "31.01.2024, 22:15",
        "10:15\u202fPM",
        "10:15 p.m.",
        "2024-01-31 22:15:09 EST",
        "2024-01-31 22:15:09+01",
        "31-Jan-24 22:15",
        "Jan 31, 2024, 10:15 PM",
    ],
)
def test_times_go_by_the_clock(cell):
    actual = bins_of([cell, "12:05 AM", "12:05 PM", ""])
    assert actual == ["21:00–24:00", "00:00–03:00", "12:00–15:00", "(blank)"]


def test_hours_are_times_and_dates_are_months():
    assert bins_of([0, 2.5, 23], "Hour") == ["00:00–03:00", "00:00–03:00", "21:00–24:00"]
    assert set(bins_of(np.arange("2024-01-20", "2024-02-20", dtype="M8[D]"))) == {
        "2024-01",
        "2024-02",
    }


def test_numbers_are_ordered_by_value_with_the_gaps_apart():
    slices, ordered = bin_column("lux", np.array([*map(str, range(100, 0, -1)), "", "NA"]))
    ranges = ["1 to 20", "21 to 40", "41 to 60", "61 to 80", "81 to 100"]
    assert (slices.counts(), ordered) == (dict.fromkeys(ranges, 20) | {"NA": 1, "(blank)": 1}, True)


@pytest.mark.parametrize(
    "cells",
    [
        ("1/250", "1/30", "0.5", "2"),
        ("0,5", "2,25", "10"),
        ("0.5", "900", "1,200"),
        ("200.0", "1600.0"),
    ],
)
def test_other_spellings_of_numbers(cells):
    assert bin_column("exposure", np.array(cells[::-1]))[0].names == cells


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("camera", range(12)),
        ("camera_id", range(50)),
        ("site", [f"{n:03}" for n in range(50)]),
        ("site", ["north", "south", "NA", "7"]),
    ],
)
def test_names_and_codes_stay_as_they_are(title, cells):
    assert bins_of(cells, title) == list(map(str, cells))


@given(
    st.lists(st.floats(-1e6, 1e6).map(lambda value: round(value, 1) + 0), min_size=1, max_size=80)
)
def test_a_larger_number_is_never_in_an_earlier_slice(values):
    slices, ordered = bin_column("x", np.array(list(map(str, sorted(values)))))
    assert len(slices.counts()) == len(slices.names) <= 20
    assert not ordered or (slices.ids.diff() >= 0).all()


def test_one_dark_frame_among_many_gets_its_own_slice():
    pixels = np.full((50, 1, 4, 4), 115, np.uint8)
    pixels[7] = 8
    assert by_brightness(split_of(pixels, [0] * 50, ["a"])).counts() == {"2–5%": 1, "40–50%": 49}


@pytest.mark.parametrize("sigma", [0.003, 0.05])
def test_noise_is_measured_through_shading_and_edges(sigma):
    scene = torch.linspace(0.2, 0.5, 96).expand(3, 96, 96) + 0.3 * torch.ones(96, 96).tril()
    assert noise_level(scene + sigma * torch.randn(3, 96, 96)) == pytest.approx(sigma, rel=0.1)


def test_noise_is_that_of_the_frame_before_it_was_shrunk():
    frames = 0.5 + torch.tensor([0.015, 0.06])[:, None, None, None] * torch.randn(2, 1, 64, 64)
    split = read_splits((frames, [0, 1]), image_size=8)["train"]
    assert named(by_noise(split)) == ["1–2%", "4–8%"]


def test_a_stamped_infrared_jpeg_is_monochrome_and_a_dim_colour_frame_is_not():
    grey = np.random.default_rng(0).integers(30, 120, (96, 96, 1), dtype=np.uint8).repeat(3, 2)
    grey[:12, :12] = 255, 120, 0
    file = io.BytesIO()
    Image.fromarray(grey).save(file, "JPEG")
    infrared = to_unit(np.asarray(Image.open(file)).transpose(2, 0, 1))
    assert is_monochrome(torch.stack([infrared, torch.rand(3, 96, 96) / 300])).tolist() == [1, 0]
