import csv

import numpy as np
import pytest

import scotopic
from scotopic.data.context import LoadContext
from scotopic.data.inputs import stream
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.pixels.white_level import Levels
from scotopic.diagnosis.ood import label_free_scores

from helpers import CLASSES, pictures, write_folders


@pytest.fixture
def files(tmp_path):
    return write_folders(tmp_path / "files", *pictures(10, seed=100))


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_it_agrees_with_the_loaded_model_and_with_the_runs_score(trained, files, tmp_path):
    scotopic.predict(trained, [files], tmp_path / "new/p.csv")
    model, rows = scotopic.load(trained), rows_of(tmp_path / "new/p.csv")
    assert list(rows[0]) == ["path", "label", "confidence"]
    for row in rows:
        confidence, label = model(scotopic.read_image(row["path"])[None])[0].softmax(0).max(0)
        assert row["label"] == CLASSES[label]
        assert float(row["confidence"]) == pytest.approx(confidence.item(), abs=1e-5)
    right = sum(f"/{row['label']}/" in row["path"] for row in rows)
    assert right / 30 == trained.results["test"]["groups"]["0"]["value"]


def test_grey_files_suit_a_colour_model(trained, tmp_path):
    grey = write_folders(tmp_path, *pictures(1, channels=1))
    assert tuple(prediction.label for prediction in scotopic.predict(trained, grey)) == CLASSES


def test_unusable_files_are_named_and_the_other_rows_kept(trained, files, tmp_path):
    (files / "broken.png").write_bytes(b"\x89PNG")
    np.save(files / "five.npy", np.zeros((9, 12, 5), np.uint8))
    with pytest.raises(
        scotopic.InputError, match="(?s)broken.png.*five.npy: it has 5 channels.*other 30"
    ):
        scotopic.predict(trained, files, tmp_path / "out")
    assert len(rows_of(tmp_path / "out/predictions.csv")) == 30


@pytest.mark.parametrize(
    ("path", "out", "message"),
    [
        ("missing", "p.csv", "does not exist"),
        ("empty", "p.csv", "holds no images"),
        ("files", "mine.csv", "--overwrite"),
        ("files", "mine.csv/p.csv", "not a folder"),
        ("files", "p.xlsx", "Name a .csv"),
    ],
)
def test_bad_paths_are_refused(trained, files, tmp_path, path, out, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.predict(trained, tmp_path / path, tmp_path / out)
    assert (tmp_path / "mine.csv").read_text() == "mine"


def test_an_onnx_file_is_not_called_damaged(tmp_path):
    (tmp_path / "night.onnx").write_bytes(b"graph")
    with pytest.raises(scotopic.InputError, match="only predict and evaluate take one"):
        scotopic.load(tmp_path / "night.onnx")


def test_every_class_gets_its_probability(trained, files, tmp_path):
    scotopic.predict(trained, files, tmp_path / "p.csv", probabilities=True)
    model = scotopic.load(trained)
    for row in rows_of(tmp_path / "p.csv"):
        expected = model(scotopic.read_image(row["path"])[None])[0].softmax(0).tolist()
        assert [float(row[f"p_{name}"]) for name in CLASSES] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(scotopic.InputError, match="Pass out="):
        scotopic.predict(trained, files, probabilities=True)


def test_files_are_read_as_the_rows_are_taken(trained, files, monkeypatch):
    monkeypatch.setattr(stream, "_MOST_AT_ONCE", 4)
    given = map(ImageFile, sorted(map(str, files.rglob("*.png"))))
    parts = stream.decode_in_batches(given, (3, 9, 12), Levels(), LoadContext(), stream.Failures())
    assert len(next(parts)) == 4
    parts.close()
    assert len(list(given)) == 30 - 2 * 4


def test_the_rows_do_not_depend_on_the_parts(trained, files, tmp_path, monkeypatch):
    whole = scotopic.predict(trained, files)
    monkeypatch.setattr(stream, "_MOST_AT_ONCE", 4)
    for index in range(9):  # Some chunks hold only bad files, and others a mix of good and bad.
        (files / f"middle/0{index}.png").write_bytes(b"")
    np.save(files / "top/standardised.npy", np.full((9, 12, 3), -2, np.float32))
    with pytest.raises(scotopic.InputError, match="(?s)08.png.*standardised.npy.*other 30"):
        scotopic.predict(trained, files, tmp_path / "p.csv")
    rows = [(row["path"], row["label"]) for row in rows_of(tmp_path / "p.csv")]
    assert rows == [prediction[:2] for prediction in whole]


def test_without_one_usable_file_an_earlier_table_stays(trained, tmp_path):
    (tmp_path / "broken.png").write_bytes(b"")
    (tmp_path / "p.csv").write_text("mine")
    with pytest.raises(scotopic.InputError, match="broken.png"):
        scotopic.predict(trained, tmp_path / "broken.png", tmp_path / "p.csv", overwrite=True)
    assert (tmp_path / "p.csv").read_text() == "mine"


def test_the_ood_score_is_each_files_own(trained, files, tmp_path):
    scotopic.predict(trained, files / "top", tmp_path / "p.csv", ood_score=True)
    model, rows = scotopic.load(trained), rows_of(tmp_path / "p.csv")
    assert len({row["ood_score"] for row in rows}) > 5
    for row in rows:
        alone = label_free_scores(model, scotopic.read_image(row["path"])[None])
        assert float(row["ood_score"]) == pytest.approx(alone.item(), abs=2e-6)
    with pytest.raises(scotopic.InputError, match="column of a table"):
        scotopic.predict(trained, files, ood_score=True)
