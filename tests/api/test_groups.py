import re

import numpy as np
import pytest

import scotopic

from helpers import CLASSES, QUICK, UNTRIED, assert_identical, pictures, weights_of, write_manifest

IMAGES, LABELS = pictures(40)
SPLIT = np.tile(["train"] * 5 + ["Val", "test", "test"], 15)
CAMERA = np.where(np.arange(120) % 5 == 0, "<b>$old_$</b>", "new")


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Write a manifest in which the old camera's test pictures are upside down."""
    images = IMAGES.copy()
    flipped = (CAMERA != "new") & (SPLIT == "test")
    images[flipped] = images[flipped, ::-1]
    columns = {"split": SPLIT, "camera": CAMERA, "id": range(120), "note": [""] + ["x"] * 119}
    return write_manifest(tmp_path_factory.mktemp("cameras"), images, LABELS, **columns)


@pytest.fixture(scope="module")
def run(manifest, tmp_path_factory):
    out = tmp_path_factory.mktemp("grouped")
    options = QUICK | {"method": "groupdro", "epochs": 6}
    return scotopic.train(manifest, out, group="camera", min_group_size=4, **options)


def test_the_users_groups_drive_the_method_the_selection_and_the_results(run):
    results, test = run.results, run.results["test"]
    assert len(run.history[0]["group_weights"]) == len(run.history[0]["val"]["groups"]) == 2
    assert {
        name: (scores["count"], round(scores["value"], 2))
        for name, scores in test["groups"].items()
    } == {
        "<b>$old_$</b>": (6, 0.33),
        "new": (24, 1),
    }
    assert (test["worst_group"], test["mean"]) == ("<b>$old_$</b>", pytest.approx(2 / 3))
    assert [scores["count"] for scores in test["simulated"].values()] == [30] * 6
    assert any("do not choose the epoch: <b>$old_$</b> (3)" in note for note in results["notes"])


def test_the_report_leads_with_them_and_keeps_their_names_as_text(run):
    page = (run.folder / "report.html").read_text()
    assert "<h1>Accuracy is lowest for camera &lt;b&gt;$old_$&lt;/b&gt;" in page
    assert page.index('id="groups"') < page.index('id="severity"')
    assert "<b>" not in page


def test_evaluate_keeps_the_runs_groups_unless_told_otherwise_or_they_are_absent(
    run, manifest, tmp_path
):
    assert scotopic.evaluate(run, manifest, tmp_path / "a")["test"] == run.results["test"]
    crossed = scotopic.evaluate(run, manifest, tmp_path / "b", group=["label", "camera"])["test"]
    assert crossed["groups"]["label=top, camera=new"]["count"] == 8
    plain = scotopic.evaluate(run, (IMAGES, np.array(CLASSES)[LABELS]), tmp_path / "c")
    assert list(plain["test"]["groups"]) == list("012345")
    assert "no column camera" in " ".join(plain["notes"])


def test_groups_change_the_weights_of_the_methods_that_use_them_alone(manifest, tmp_path):
    def weights(method, group):
        options = QUICK | {"method": method, "degrade": False, "select": "last"}
        return weights_of(
            scotopic.train(manifest, tmp_path / method / group, group=group, **options)
        )

    assert_identical(weights("erm", "camera"), weights("erm", "label"))
    with pytest.raises(AssertionError):
        assert_identical(weights("groupdro", "camera"), weights("groupdro", "label"))


def test_an_array_gives_groups_and_resuming_refuses_other_ones(tmp_path):
    run = scotopic.train((IMAGES, LABELS), tmp_path, group=CAMERA, **QUICK)
    assert sum(run.results["data"]["groups"].values()) == run.results["data"]["splits"]["train"]
    scotopic.train((IMAGES, LABELS, CAMERA), tmp_path, resume=True, progress=False)
    with pytest.raises(scotopic.InputError, match="other data.*columns"):
        scotopic.train((IMAGES, LABELS, CAMERA[::-1]), tmp_path, resume=True)


def test_a_severity_column_is_scored_as_it_is(tmp_path):
    severity = np.tile([0, 0, 4], 40)
    manifest = write_manifest(tmp_path, IMAGES, LABELS, split=SPLIT, Severity=severity)
    options = {"method": "groupdro", "severity_column": "severity"}
    results = scotopic.train(manifest, tmp_path / "run", **options, **QUICK).results
    assert results["options"]["degrade"] is False
    assert {name: scores["count"] for name, scores in results["test"]["groups"].items()} == {
        "0": 20,
        "4": 10,
    }
    assert results["test"]["simulated"]["5"]["count"] == 20
    with pytest.raises(scotopic.InputError, match="--mix poisson.*their own"):
        scotopic.train(manifest, tmp_path / "other", mix="poisson", **options)


def test_evaluate_finds_the_images_that_split_by_held_out(tmp_path):
    manifest = write_manifest(tmp_path, IMAGES, LABELS, burst=np.arange(120) // 4)
    run = scotopic.train(manifest, tmp_path / "run", split_by="burst", **QUICK)
    assert scotopic.evaluate(run, manifest, tmp_path / "out")["test"] == run.results["test"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "camra"}, "no column 'camra' for --group. Did you mean camera"),
        ({"split_by": "patient"}, "no column 'patient' for --split-by"),
        ({"group": "id"}, "75 images in 75 groups"),
        ({"group": "note"}, "empty for .*000.png"),
    ],
)
def test_columns_that_cannot_serve_are_refused(manifest, tmp_path, options, message):
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.train(manifest, tmp_path, **options)


def test_a_rare_class_that_is_never_found_is_flagged(tmp_path, trained):
    noise = np.zeros((400, 4, 4), np.uint8)
    run = scotopic.train((noise, ["common"] * 360 + ["rare"] * 40), tmp_path, **QUICK | UNTRIED)
    assert re.search(
        r"recognised: 0 of \d for rare. Add images of the rare", run.results["notes"][0]
    )
    assert "few images of some classes" in (tmp_path / "report.html").read_text()
    assert "few images of some" not in " ".join(trained.results["notes"])


def test_a_comparison_says_which_run_a_warning_is_about(tmp_path, caplog):
    data = np.zeros((400, 4, 4), np.uint8), ["common"] * 360 + ["rare"] * 40
    scotopic.compare(data, tmp_path, methods=["erm"], seeds=[3], **QUICK | UNTRIED)
    assert re.search(r"In the run erm/seed-3: .* few images of some classes", caplog.text)


def test_a_run_with_many_groups_can_be_evaluated_on_its_own_data(tmp_path):
    data = *pictures(100, size=(4, 4)), np.arange(300) % 100
    options = QUICK | {"method": "erm", "epochs": 1, "corruption": "none"}
    run = scotopic.train(data, tmp_path / "run", **options)
    groups = scotopic.evaluate(run, data, tmp_path / "out")["test"]["groups"]
    assert len(groups) > 20
    assert groups == run.results["test"]["groups"]


def test_a_column_called_severity_is_not_mistaken_for_the_darkness(tmp_path):
    columns = {"severity": np.array(["mild", "grave"] * 60), "dark": np.arange(120) % 3}
    data = {"x": IMAGES, "y": LABELS, **columns}
    with pytest.raises(scotopic.InputError, match="or the darkness levels in the column dark"):
        scotopic.train(data, tmp_path, group="severity", severity_column="dark")
