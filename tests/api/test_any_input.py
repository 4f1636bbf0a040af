import csv
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import scotopic
from scotopic.cli import main
from scotopic.errors import InputError

from helpers import CLASSES, QUICK, UNTRIED, pictures, write_folders, write_video

IMAGES, LABELS = pictures(2, (16, 20), seed=7)
CHANNELS_FIRST = IMAGES.transpose(0, 3, 1, 2)


def rows_in(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def file_predictions(calibrated, tmp_path_factory):
    folder = write_folders(tmp_path_factory.mktemp("files"), IMAGES, LABELS)
    return scotopic.predict(calibrated, folder)


@pytest.mark.parametrize(
    "given",
    [
        lambda: IMAGES,
        lambda: CHANNELS_FIRST,
        lambda: IMAGES.astype(np.int64),
        lambda: IMAGES.astype(np.float32),
        lambda: IMAGES.astype(np.uint16) * 257,
        lambda: (torch.from_numpy(CHANNELS_FIRST) / 255).requires_grad_(),
        lambda: list(CHANNELS_FIRST),
        lambda: map(Image.fromarray, IMAGES),
        lambda: [
            IMAGES[:4],
            Image.fromarray(IMAGES[4]).convert("RGBA"),
            torch.tensor(CHANNELS_FIRST[5]),
        ],
    ],
)
def test_pixels_get_the_answers_of_their_files(given, calibrated, file_predictions):
    rows = scotopic.predict(calibrated, given())
    assert [row.label for row in rows] == [CLASSES[label] for label in LABELS]
    assert [row.confidence for row in rows] == pytest.approx(
        [row[2] for row in file_predictions], abs=2e-3
    )
    assert rows[5].path == "image 5 of the input"


def test_one_image_is_upright_and_gives_one_row(calibrated, file_predictions):
    turned = Image.fromarray(IMAGES[0][::-1, ::-1])
    turned.getexif()[274] = 3
    for image in (turned, IMAGES[0], CHANNELS_FIRST[0]):
        ((_, label, confidence),) = scotopic.predict(calibrated, image)
        assert (label, confidence) == pytest.approx(file_predictions[0][1:], abs=2e-3)
    assert len(scotopic.predict(calibrated, IMAGES[..., 0], axes="TYX")) == len(IMAGES)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (IMAGES[..., 0], "cannot be told.*Give axes="),
        (np.zeros((3, 16, 3), np.uint8), "cannot be told"),
        (np.zeros((16, 16, 4), np.uint8), "Drop an alpha channel"),
        (IMAGES / 64 - 2, "Do not normalise them"),
        (IMAGES * np.nan, "holds NaN"),
        (np.zeros(5), "Give at least one image"),
        ([IMAGES[0], "a.png"], "Both paths and images"),
        ([[1, 2]], "Cannot label a list"),
    ],
)
def test_what_cannot_be_told_is_refused(given, message, calibrated):
    with pytest.raises(InputError, match=message):
        scotopic.predict(calibrated, given)


def test_the_likeliest_labels_come_in_order(calibrated, tmp_path):
    row = scotopic.predict(calibrated, IMAGES, tmp_path / "a.csv", top=9, probabilities=True)[0]
    line = rows_in(tmp_path / "a.csv")[0]
    ranked = sorted(((float(line[f"p_{name}"]), name) for name in CLASSES), reverse=True)
    assert [name for name, _ in row.top] == [name for _, name in ranked]
    assert (line["label_3"], float(line["confidence_3"])) == pytest.approx(
        ranked[2][::-1], abs=1e-6
    )
    assert list(line)[:3] == ["path", "label", "confidence"]
    assert pickle.loads(pickle.dumps(row)).top == row.top


def test_a_clip_gets_rows_and_a_verdict_and_a_cut_one_is_named(calibrated, tmp_path, capsys):
    frames = pictures(30, (16, 16), seed=3)[0][60:]
    frames[:20] = 0  # The lights come on after two seconds.
    write_video(tmp_path / "in/gate.mp4", frames)
    (tmp_path / "in/cut.mp4").write_bytes((tmp_path / "in/gate.mp4").read_bytes()[:900])
    first, *rest = map(Image.fromarray, IMAGES[:2])
    first.save(tmp_path / "in/a.gif", save_all=True, append_images=rest, duration=1000)
    line = ["predict", str(calibrated.folder), "--every", "1", "--out", str(tmp_path / "a.csv")]
    assert main([*line, str(tmp_path / "in")]) == 2
    assert "cut.mp4: it is damaged or cut short" in capsys.readouterr().err
    rows = {row["path"].rpartition("/")[2]: row for row in rows_in(tmp_path / "a.csv")}
    names = [f"gate.mp4#t={second}.000" for second in range(3)]
    assert list(rows) == ["a.gif#t=0.000", "a.gif#t=1.000", "a.gif", *names, "gate.mp4"]
    assert [rows[name]["reason"] for name in names] == ["too dark", "too dark", ""]
    assert rows["gate.mp4"] | {"path": ""} == rows[names[2]] | {"path": ""}
    assert (rows["gate.mp4"]["label"], rows["a.gif"]["label"]) == ("top", "bottom")
    assert main([*line, "--overwrite", str(tmp_path / "in/gate.mp4")]) == 0
    assert "Trusted: 1. Not trusted: 2 too dark.\nClips: " in capsys.readouterr().out


def test_clips_train_and_each_stays_in_one_split(tmp_path):
    images, _ = pictures(30, (16, 16))
    for n, frames in enumerate(images.reshape(18, 5, 16, 16, 3)):
        write_video(tmp_path / "data" / CLASSES[n // 6] / f"{chr(97 + n)}.mp4", frames)
    run = scotopic.train(tmp_path / "data", tmp_path / "run", **QUICK | UNTRIED)
    rows = rows_in(run.folder / "splits.csv")
    clip_splits = {(row["path"].partition("#")[0], row["split"]) for row in rows}
    assert (len(rows), len(clip_splits)) == (90, 18)
    assert {split for _, split in clip_splits} == {"train", "val", "test"}


def test_a_table_of_frames_and_boxes_gets_its_own_rows_only(calibrated, tmp_path):
    write_video(tmp_path / "a.mp4", IMAGES)
    lines = ["path,xmin,ymin,xmax,ymax", "a.mp4#t=0,2,0,18,16", "a.mp4#t=0.5,2,0,18,16"]
    (tmp_path / "frames.csv").write_text("\n".join(lines))
    rows = scotopic.predict(calibrated, tmp_path / "frames.csv")
    assert [(row.label, row.box) for row in rows] == [
        (label, (2, 0, 18, 16)) for label in ("bottom", "top")
    ]
