import csv
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import scotopic
from scotopic.runs.models import SavedModel

from helpers import CLASSES, exporting, pairs, pictures, write_folders, write_video

IMAGES, LABELS = pictures(4, (16, 16), seed=5)
NAMES = [CLASSES[label] for label in LABELS]


@pytest.fixture(scope="module")
def predictor(calibrated):
    return scotopic.Predictor(calibrated, top=2)


def test_every_kind_of_input_gives_the_row_of_predict(predictor, calibrated, tmp_path, monkeypatch):
    Image.fromarray(IMAGES[0]).save(file := tmp_path / "frame.png")
    (row,) = scotopic.predict(calibrated, file, top=2)
    monkeypatch.delattr(SavedModel, "build")  # It is loaded already.
    tensor = torch.from_numpy(IMAGES[0]).movedim(2, 0)
    for image in (file, str(file), IMAGES[0], Image.fromarray(IMAGES[0]), tensor):
        actual = predictor(image)
        assert (actual.label, actual.trusted, actual.reason, actual.box) == (
            NAMES[0],
            True,
            "",
            None,
        )
        assert (actual.confidence, actual.top) == (row.confidence, row.top)


@pytest.mark.parametrize("size", [(600, 600), (1100, 400)])
def test_a_large_frame_gets_one_answer_in_every_form(predictor, tmp_path, size):
    image = Image.fromarray(IMAGES[0] // 8).resize(size)
    image.save(file := tmp_path / "frame.png")
    expected = predictor(file)
    for given in (image, np.asarray(image), np.asarray(image) / 255):
        actual = predictor(given)
        assert (actual.label, actual.reason) == (expected.label, expected.reason)
        assert actual.confidence == pytest.approx(expected.confidence, abs=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_one_bad_value_in_a_large_float_frame_is_refused(predictor, bad):
    frame = np.full((600, 600, 3), 0.5, np.float32)
    frame[301, 302, 1] = bad
    with pytest.raises(scotopic.InputError, match="NaN or infinity"):
        predictor(frame)


def test_predict_labels_each_frame_of_an_animation_that_pillow_refills(calibrated, tmp_path):
    first, *rest = map(Image.fromarray, IMAGES)
    first.save(tmp_path / "a.png", save_all=True, append_images=rest)
    with Image.open(tmp_path / "a.png") as animation:
        rows = scotopic.predict(calibrated, ImageSequence.Iterator(animation))
    assert [row.label for row in rows] == NAMES


def one_buffer(requested):
    """Yield each image in the same reused buffer, as a camera does, and log it in `requested`."""
    buffer = np.empty_like(IMAGES[0])
    for image in IMAGES:
        requested.append(image)
        buffer[:] = image
        yield buffer


def test_a_camera_gets_each_answer_before_its_next_frame(predictor):
    requested = []
    answers = [(row.label, len(requested)) for row in predictor.stream(one_buffer(requested))]
    assert answers == list(zip(NAMES, range(1, 13), strict=True))
    assert list(predictor.stream(iter([]))) == []


def test_predict_labels_each_frame_of_a_buffer_that_is_refilled(calibrated):
    assert [row.label for row in scotopic.predict(calibrated, one_buffer([]))] == NAMES


def test_large_frames_are_not_all_held(predictor):
    frame = IMAGES[0].repeat(68, 0).repeat(120, 1)  # 6 MB.
    tracemalloc.start()
    try:
        assert len(list(predictor.predict(frame for _ in range(30)))) == 30
        assert tracemalloc.get_traced_memory()[1] < 25 * frame.nbytes
    finally:
        tracemalloc.stop()


def test_a_stream_has_a_row_for_each_frame_of_a_clip_or_a_folder(predictor, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", IMAGES[::4].repeat(10, 0))
    rows = list(predictor.stream(clip))
    assert all("#t=" in row.path for row in rows)
    assert (rows[0].label, rows[-1].label) == (NAMES[0], NAMES[-1])
    folder = write_folders(tmp_path / "photos", IMAGES, LABELS)
    assert [row.label for row in predictor.stream(folder)] == NAMES
    assert [row.label for row in predictor.stream(iter(sorted(folder.glob("*/*"))))] == NAMES
    for several in (clip, folder, IMAGES):
        with pytest.raises(scotopic.InputError, match="use its method stream"):
            predictor(several)


def test_a_stream_stops_at_a_frame_that_cannot_be_used(predictor):
    frames = [IMAGES[0] / 255, np.full((16, 16, 3), np.nan), IMAGES[1] / 255]
    rows = predictor.stream(iter(frames))
    assert next(rows).label == NAMES[0]
    with pytest.raises(scotopic.InputError, match="image 1 of the input holds NaN"):
        next(rows)


@exporting
def test_an_exported_file_gives_the_same(predictor, calibrated, tmp_path):
    scotopic.export(calibrated, tmp_path / "m.onnx")
    actual, from_run = scotopic.Predictor(tmp_path / "m.onnx")(IMAGES[5]), predictor(IMAGES[5])
    assert (actual.label, actual.trusted) == (from_run.label, from_run.trusted)
    assert actual.confidence == pytest.approx(from_run.confidence, abs=1e-4)


WITHOUT_TORCH = """
import sys
import numpy as np
import scotopic
from scotopic.cli import main

assert main(["predict", "m.onnx", "in", "--out", "onnx.csv", "--bursts", "5", "--top", "2"]) == 0
assert scotopic.Predictor("m.onnx")(np.zeros((90, 200, 3), np.uint8)).reason == "too dark"
assert not {"torch", "matplotlib", "scipy"} & sys.modules.keys()
"""


@exporting
def test_an_exported_file_runs_without_torch(calibrated, tmp_path):
    scotopic.export(calibrated, tmp_path / "m.onnx")
    folder = write_folders(tmp_path / "in", IMAGES, LABELS)
    write_video(folder / "clip.mp4", IMAGES)
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], cwd=tmp_path, check=True)
    actual = list(csv.DictReader((tmp_path / "onnx.csv").read_text("utf-8").splitlines()))
    expected = scotopic.predict(calibrated, folder)
    assert [row["label"] for row in actual] == [row.label for row in expected]
    confidences = [float(row["confidence"]) for row in actual]
    assert confidences == pytest.approx([row.confidence for row in expected], abs=1e-4)


def test_a_restorer_gives_arrays(restorer):
    noisy, predictor = pairs(2)[0], scotopic.Predictor(restorer)
    expected = [scotopic.predict(restorer, image) for image in noisy]
    np.testing.assert_array_equal(predictor(noisy[0]), expected[0])
    np.testing.assert_array_equal(list(predictor.stream(iter(noisy))), expected)
    with pytest.raises(scotopic.InputError, match="To restore files, call `predict`"):
        predictor("frame.png")
