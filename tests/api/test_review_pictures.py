"""Tests of the large pictures in the review page."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

import scotopic
from scotopic.reviewing import labeller
from scotopic.reviewing.pictures import brightened

from helpers import pictures, write_folders


def frames_in(folder):
    page = (folder / "report.html").read_text("utf-8")
    return json.loads(re.search('type="application/json">(.*?)</script>', page)[1])["frames"]


def decoded(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))


def test_frames_have_their_own_size_until_the_page_would_be_too_large(
    calibrated, tmp_path, monkeypatch
):
    photos = write_folders(tmp_path / "photos", *pictures(10, (16, 16), seed=4))
    images, labels = pictures(1, (300, 400), seed=5)
    night = write_folders(tmp_path / "night", images // 8, labels)
    scotopic.review(calibrated, photos, tmp_path / "large", unlabelled=night)
    recorded, bright = map(decoded, frames_in(tmp_path / "large")[0]["pictures"])
    assert recorded.shape == bright.shape == (300, 400, 3)
    assert recorded.mean() == pytest.approx((images // 8).mean(), abs=1)
    assert bright.mean() > 90

    monkeypatch.setattr(labeller, "_PICTURE_BYTES", 60_000)
    scotopic.review(calibrated, photos, tmp_path / "small", unlabelled=night)
    urls = [url for frame in frames_in(tmp_path / "small") for url in frame["pictures"]]
    assert len(urls) == 6
    assert sum(map(len, urls)) <= 60_000


def test_brightening_copes_with_a_black_frame_and_a_single_lit_pixel():
    image = np.zeros((1, 32, 32), np.float32)
    assert not brightened(image).any()
    image[0, 0, 0] = 0.01
    assert brightened(image).sum() == 1


def test_a_review_of_arrays_has_no_script(calibrated, tmp_path):
    images, labels = pictures(20, (16, 16), seed=9)
    labels[3] = 2
    assert scotopic.review(calibrated, (images, labels), tmp_path)["wrong_labels"]
    assert "<script" not in (tmp_path / "report.html").read_text("utf-8")
