"""No picture in a folder is skipped without a message."""

import csv
import os
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

import scotopic
from scotopic.cli import main
from scotopic.data.io.walk import files_under, is_image

from helpers import QUICK, pictures, write_folders

IMAGES, LABELS = pictures(6)
PICTURE = Image.fromarray(np.full((9, 12, 3), 90, np.uint8))
UNREAD = {
    "a.CR3": (b"\0\0\0\x18ftypcrx \0\0\0\1crx isom", "Convert it to DNG"),
    "b.mp4": (b"\0\0\0\x14ftypisom\0\0\0\0mp41", "damaged"),
    "c.avi": (b"RIFF\0\0\0\0AVI LIST", "damaged"),
    "d.czi": (b"ZISRAWFILE", "Export it as TIFF"),
    "e.jxl": (b"\xff\x0a", "Convert it to PNG"),
    "f.HEIC": (b"\0\0\0\x18ftypheic" + bytes(99), "damaged"),
}


def write_unread(folder):
    for name, (content, _) in UNREAD.items():
        (folder / name).write_bytes(content)


def assert_named(message):
    for name, (_, cause) in UNREAD.items():
        assert any(name in line and cause in line for line in message.splitlines())


def test_predict_gives_each_picture_a_row_or_names_it(trained, tmp_path, capsys):
    (folder := tmp_path / "new").mkdir()
    for name in ("1.jfif", "2.JPE", "3.jif", "4.mpo"):
        PICTURE.save(folder / name, "JPEG")
    for name in ("5.ppm", "6.avif", "7.jp2"):
        PICTURE.save(folder / name)
    pillow_heif.from_pillow(PICTURE).save(folder / "8.HEIC")
    (folder / "8.MOV").touch()
    (folder / "notes.txt").touch()
    command = ["predict", os.fspath(trained), str(folder), "--out", str(tmp_path / "out.csv")]
    assert main(command) == 0
    write_unread(folder)
    assert main([*command, "--overwrite"]) == 2
    with (tmp_path / "out.csv").open() as file:
        assert [Path(row["path"]).stem for row in csv.DictReader(file)] == [*"12345678"]
    assert_named(capsys.readouterr().err)


def test_train_names_the_pictures_that_it_cannot_read(tmp_path):
    write_folders(tmp_path / "data", IMAGES, LABELS)
    write_unread(next((tmp_path / "data").iterdir()))
    with pytest.raises(scotopic.InputError, match="--skip-unreadable") as error:
        scotopic.train(tmp_path / "data", tmp_path / "run", **QUICK)
    assert sum(name in str(error.value) for name in UNREAD) >= 5


def test_a_raw_file_or_a_video_beside_its_picture_is_a_sidecar(tmp_path):
    counted = ["1.JPG", "2.heic", "3.dng", "4.jpg", "5.tif", "6.NEF", "7.mov", "8.dng"]
    for name in [*counted, "1.CR2", "1.xmp", "2.MOV", "2.AAE", "3.arw", "4.DNG", "5.czi"]:
        (tmp_path / name).touch()
    assert [Path(path).name for path in files_under(tmp_path) if is_image(path)] == counted
