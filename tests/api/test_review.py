import csv
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

import scotopic
from scotopic.errors import InputError
from scotopic.reviewing.discriminant import discriminant_layer
from scotopic.reviewing.ranking import is_suspect, likely_classes, worth_labelling
from scotopic.training.probe.logistic import fitted_layer

from helpers import CLASSES, QUICK, UNTRIED, pictures, write_folders, write_manifest, write_video


def rows_in(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def test_the_layer_is_scikit_learns():
    features, labels = torch.randn(200, 5) + 3, torch.randint(3, (200,))
    features[:, 0] += labels
    layer = fitted_layer(features, labels, 3, 0.01)
    scale = (features - features.mean(0)).norm(dim=1).mean()
    peer = LogisticRegression(C=1 / (0.01 * 200), tol=1e-8).fit(features / scale, labels)
    probabilities = F.linear(features, *layer).softmax(1)
    np.testing.assert_allclose(probabilities, peer.predict_proba(features / scale), atol=5e-3)


def test_the_discriminant_is_scikit_learns_shrunk_one():
    labels = torch.arange(300) % 3
    features = torch.randn(300, 5) @ torch.randn(5, 5) + 3 * labels[:, None]
    peer = LinearDiscriminantAnalysis("lsqr", shrinkage=10 / 11).fit(features, labels)
    logits = F.linear(features, *discriminant_layer(features, labels, 3))
    np.testing.assert_allclose((11 * logits).softmax(1), peer.predict_proba(features), atol=1e-3)


def test_wrong_labels_are_found_among_many_classes():
    # The last class has one image.
    labels = torch.cat([torch.arange(200).repeat(10), torch.tensor([200])])
    features = torch.randn(201, 32)[labels] + 0.4 * torch.randn(len(labels), 32)
    given = labels.clone()
    given[:20] += 50
    shares = likely_classes(features, given, 201)
    assert is_suspect(shares, given).nonzero()[:, 0].tolist() == [*range(20), 2000]
    assert shares[:20].argmax(1).tolist() == labels[:20].tolist()


def test_the_frames_offered_are_unsure_and_of_every_kind():
    kinds = torch.arange(400) % 4
    features = 5 * torch.eye(4)[kinds] + 0.1 * torch.randn(400, 4)
    lead = torch.where(torch.arange(400) < 12, 0.02 * kinds, 0.98)
    chosen = worth_labelling(features, torch.stack([1 + lead, 1 - lead], 1) / 2, 4)
    assert sorted(kinds[chosen].tolist()) == [0, 1, 2, 3]
    assert chosen.max() < 12


def test_the_loop_from_a_review_to_the_next_run(calibrated, tmp_path):
    images, labels = pictures(20, (16, 16), seed=9)
    given = labels.copy()
    given[[3, 25]] = 2, 0
    cameras = ["=1+1", "<b>"] * 30
    data = write_manifest(tmp_path / "data", images, given, camera=cameras)
    shutil.copy(tmp_path / "data/files/050.png", tmp_path / "data/files/051.png")
    night, truth = pictures(8, (16, 16), seed=10)
    write_folders(tmp_path / "night", night[:-4] // 8, truth[:-4])
    write_folders(tmp_path / "night", 0 * night[:1], [0], ["black"])
    write_video(tmp_path / "night/top/gate.mp4", night[-4:] // 4)
    options = {"unlabelled": tmp_path / "night", "report_by": "camera"}
    review = scotopic.review(calibrated, data, tmp_path / "out", count=99, **options)
    wrong = {(row["path"][-7:], row["suggestion"]) for row in review["wrong_labels"]}
    assert wrong == {("003.png", "bottom"), ("025.png", "middle")}
    assert [sorted(name[-7:] for name in copies) for copies in review["near_copies"]] == [
        ["050.png", "051.png"]
    ]
    assert review["slices"]["held out, camera <b>"] == {"count": 30, "wrong": 2}
    assert len(review["to_label"]) == 24  # All but the black one.
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert page.count("The same, brightened") >= 24
    assert "camera &lt;b&gt;" in page
    table = tmp_path / "out/review.csv"
    rows = rows_in(table)
    assert {row["camera"] for row in rows} == {"", "'=1+1", "<b>"}
    for row in rows[:24]:
        row["label"] = row["path"].split("/")[-2]
    write_rows(table, rows)
    run = scotopic.train(table, tmp_path / "run", weights=calibrated, **QUICK)
    trained = [row["path"] for row in rows_in(run.folder / "splits.csv")]
    assert (len(trained), sum("gate.mp4#t=" in path for path in trained)) == (84, 4)
    assert run.results["data"]["classes"] == list(CLASSES)
    with pytest.raises(InputError, match="is the data, and would be replaced"):
        scotopic.review(run, table, tmp_path / "out", overwrite=True)
    assert rows_in(table) == rows


def test_the_table_keeps_splits_and_boxes(calibrated, tmp_path):
    images, labels = pictures(12, (16, 24), seed=4)
    box = {"x": [2] * 36, "y": [0] * 36, "width": [16] * 36, "height": [16] * 36}
    data = write_manifest(tmp_path, images, labels, split=["train", "val", "test"] * 12, **box)
    scotopic.review(calibrated, data, tmp_path / "out")
    first, second = (
        scotopic.train(table, tmp_path / name, **QUICK | UNTRIED | {"epochs": 1})
        for name, table in (("a", data), ("b", tmp_path / "out/review.csv"))
    )
    assert first.results["test"] == second.results["test"]


def test_only_images_that_did_not_train_count_as_mistakes(calibrated, restorer, tmp_path):
    photos, sizes = calibrated.folder.with_name("photos"), calibrated.results["data"]["splits"]
    review = scotopic.review(calibrated, photos, tmp_path / "out")
    assert review["slices"]["held out, all"]["count"] == sizes["val"] + sizes["test"]
    assert not review["wrong_labels"]
    with pytest.raises(InputError, match="has no labels to review"):
        scotopic.review(restorer, photos, tmp_path / "other")


def test_a_second_review_keeps_the_labels_the_rows_and_the_columns(tmp_path):
    images, labels = pictures(12, (16, 16), seed=4)
    animals = [CLASSES[label] if n % 4 else "" for n, label in enumerate(labels)]
    columns = {"animal": animals, "patient": range(36), "width": [7] * 36}
    data = write_manifest(
        tmp_path, images, labels, split=["train", "train", "test"] * 12, **columns
    )
    run = scotopic.train(data, tmp_path / "run", label_column="animal", **QUICK | UNTRIED)
    scotopic.review(run, data, tmp_path / "first")
    rows = rows_in(tmp_path / "first/review.csv")
    assert sorted(int(row["patient"]) for row in rows) == list(range(36))
    assert {row["width"] for row in rows} == {"7"}
    write_rows(tmp_path / "first/review.csv", [row | {"label": row["given label"]} for row in rows])
    scotopic.review(run, tmp_path / "first/review.csv", tmp_path / "second")
    again = rows_in(tmp_path / "second/review.csv")
    assert [row["label"] for row in again] == [CLASSES[int(row["patient"]) // 12] for row in again]
    assert len(again) == 36


def test_frames_from_a_folder_named_test_are_trained_on_once_labelled(calibrated, tmp_path):
    write_folders(tmp_path / "train", *pictures(5, (16, 16), seed=4))
    write_folders(tmp_path / "test", *pictures(1, (16, 16), seed=5))
    scotopic.review(calibrated, tmp_path / "train", tmp_path / "out", unlabelled=tmp_path / "test")
    table = tmp_path / "out/review.csv"
    write_rows(table, [row | {"label": row["label"] or "top"} for row in rows_in(table)])
    assert scotopic.inspect(table)["splits"] == {"train": 18}


@pytest.mark.parametrize("has_hidden_copy", [True, False])
def test_typed_labels_outlive_later_reviews(has_hidden_copy, calibrated, tmp_path):
    photos = write_folders(tmp_path / "photos", *pictures(5, (16, 16), seed=4))
    night = write_folders(tmp_path / "night", *pictures(2, (16, 16), seed=5))
    out, table = tmp_path / "out", tmp_path / "out/review.csv"
    scotopic.review(calibrated, photos, out, unlabelled=night)
    scotopic.review(calibrated, photos, out, unlabelled=night, overwrite=True)
    assert not list(out.glob("*.bak"))
    rows = [row | {"note": ""} for row in rows_in(table)]
    rows[0] |= {"label": "Füchse", "note": "=two"}
    rows[-1] |= {"label": "corrected"}
    expected = {row["path"]: row["label"] for row in rows}
    lines = [";".join(rows[0]).replace("label", "Label"), *(";".join(row.values()) for row in rows)]
    table.write_bytes(typed := "\r\n".join(lines).encode("utf-8-sig"))  # As a German Excel saves.
    if not has_hidden_copy:
        (out / ".review.csv").unlink()
    for unlabelled in (night, None, night):
        scotopic.review(calibrated, photos, out, unlabelled=unlabelled, overwrite=True)
        saved = {row["path"]: row for row in rows_in(table)}
        assert saved[rows[0]["path"]]["note"] == "'=two"
        assert {(path, row["label"]) for path, row in saved.items() if row["label"]} == {
            (path, label) for path, label in expected.items() if label
        }
    assert (out / "review.csv.1.bak").read_bytes() == typed


def test_a_label_corrected_in_the_data_is_not_undone_by_the_earlier_table(calibrated, tmp_path):
    images, labels = pictures(5, (16, 16), seed=4)
    scotopic.review(calibrated, write_manifest(tmp_path, images, labels), tmp_path / "out")
    labels[0] = 2
    data, table = write_manifest(tmp_path, images, labels), tmp_path / "out/review.csv"
    scotopic.review(calibrated, data, tmp_path / "out", overwrite=True)
    assert {row["path"]: row["label"] for row in rows_in(table)}["../files/000.png"] == "top"
    table.write_text(broken := 'path,label\n"a.png,fox\n')
    with pytest.raises(InputError, match="cannot be carried over"):
        scotopic.review(calibrated, data, tmp_path / "out", overwrite=True)
    assert table.read_text() == broken


def test_a_corrected_box_replaces_its_row_and_a_blank_repeat_erases_nothing(calibrated, tmp_path):
    box = {"x": [2] * 15, "y": [0] * 15, "width": [16] * 15, "height": [16] * 15}
    data = write_manifest(tmp_path, *pictures(5, (16, 24), seed=4), **box)
    scotopic.review(calibrated, data, tmp_path / "out")
    rows = rows_in(table := tmp_path / "out/review.csv")
    rows[0] |= {"xmin": "4", "label": "fox"}
    rows[1] |= {"label": "owl"}
    write_rows(table, [*rows, rows[1] | {"label": ""}, rows[2] | {"path": "gone.png"}])
    for _ in range(2):
        scotopic.review(calibrated, data, tmp_path / "out", overwrite=True)
        saved = [(row["path"], row["xmin"], row["label"]) for row in rows_in(table)]
        assert sorted(saved) == sorted((row["path"], row["xmin"], row["label"]) for row in rows)
