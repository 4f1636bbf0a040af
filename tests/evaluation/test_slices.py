import csv
import re

import numpy as np
import pytest
from sklearn import metrics

import scotopic
from scotopic.cli import main
from scotopic.reports.headline import headline_sentence
from scotopic.reports.score_tables import print_scores

from helpers import QUICK, assert_identical, pictures, weights_of, write_manifest


def rows_of(folder):
    with (folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    """Write 120 frames in bursts of three. The night frames are dark, grey and upside down."""
    images, labels = pictures(40, seed=5)
    burst = np.arange(120) // 3
    night = burst % 4 == 0
    images[night] = images[night, ::-1, :, :1] // 8
    columns = {
        "time": np.where(night, "2024-03-01 23:10", "2024-03-01 13:10"),
        "site": np.where(burst == 1, "=1+1", "<b>x</b>"),
        "burst": burst,
    }
    return write_manifest(tmp_path_factory.mktemp("field"), images, labels, **columns)


@pytest.fixture(scope="module")
def audited(trained, field, tmp_path_factory):
    out = tmp_path_factory.mktemp("audit")
    options = {"split_by": "burst", "target_class": "top", "miss_rate": 0.5}
    return out, scotopic.evaluate(trained, field, out, report_by=["time", "site"], **options)


def test_the_report_leads_with_the_worst_real_slice(audited):
    out, results = audited
    assert headline_sentence(results).startswith("Accuracy is lowest for time 21:00–24:00")
    page = (out / "report.html").read_text("utf-8")
    sections = re.findall('<section id="(.*)"', page)
    assert sections[:4] == ["slices", "severity", "threshold", "mistakes"]
    assert "<b>" not in page
    assert "&lt;b&gt;x&lt;/b&gt;" in page


def test_the_terminal_keeps_the_severities_together_and_unasked_slices_out(audited, capsys):
    _, results = audited
    print_scores([results], "")
    text = capsys.readouterr().out
    table = text.partition("Flag an image")[0]
    rows = re.findall(r"^ (time|site|brightness|(?:simulated )?severity) ", table, re.MULTILINE)
    assert rows == ["time"] * 2 + ["site"] * 2 + ["severity"] + ["simulated severity"] * 5
    assert "large enough to judge, accuracy is lowest for brightness 2–5%" in text


def test_measured_slices_find_the_night_without_a_column(audited):
    slices = audited[1]["test"]["slices"]
    night = slices["time"]["21:00–24:00"]
    assert (night["count"], night["units"]) == (30, 10)
    assert slices["brightness"]["2–5%"] == slices["monochrome"]["monochrome"] == night


def test_a_small_slice_says_so(audited):
    out, results = audited
    sites = results["test"]["slices"]["site"]
    assert {name: score["too_small"] for name, score in sites.items()} == {"=1+1": 1, "<b>x</b>": 0}
    assert '<td class="bar">too small to judge' in (out / "report.html").read_text("utf-8")


def test_the_table_of_predictions_gives_the_figures_again(audited, trained, field):
    out, results = audited
    rows = rows_of(out)
    predictions = scotopic.predict(trained, field.parent / "files")
    assert [(row["path"], row["prediction"]) for row in rows] == [
        prediction[:2] for prediction in predictions
    ]
    assert {row["slice_site"] for row in rows} == {"'=1+1", "<b>x</b>"}
    for name, figure in results["test"]["slices"]["time"].items():
        pairs = [(row["label"], row["prediction"]) for row in rows if row["slice_time"] == name]
        theirs = metrics.f1_score(*zip(*pairs, strict=True), average="macro")
        assert figure["macro_f1"] == pytest.approx(theirs)
    right = np.mean([row["label"] == row["simulated_5"] for row in rows])
    assert right == pytest.approx(results["test"]["groups"]["5"]["value"])


def test_the_mistakes_are_the_most_confident_of_the_worst_slice(audited):
    out, results = audited
    night = [row for row in rows_of(out) if row["slice_time"] == "21:00–24:00"]
    wrong = [row for row in night if row["label"] != row["prediction"]]
    wrong.sort(key=lambda row: -float(row["confidence"]))
    assert len(wrong) > 12
    assert [mistake["path"] for mistake in results["mistakes"]] == [
        row["path"] for row in wrong[:12]
    ]


def test_without_validation_images_whole_bursts_choose_the_threshold(audited):
    threshold = audited[1]["threshold"]
    assert threshold["examples"] + threshold["as_given"]["missed"]["count"] == 40
    judged = [threshold["as_given"][key]["count"] for key in ("missed", "false_alarms")]
    assert sum(judged) == 60
    night = threshold["slices"]["time"]["21:00–24:00"]
    assert sum(night[key]["count"] for key in ("missed", "false_alarms") if night[key]) % 3 == 0


def test_slices_change_the_report_and_never_the_training(field, tmp_path):
    options = QUICK | {"method": "erm", "epochs": 1, "split_by": "burst", "group": "site"}
    plain = scotopic.train(field, tmp_path / "plain", report_by="none", **options)
    sliced = scotopic.train(field, tmp_path / "sliced", report_by=["time", "noise"], **options)
    assert_identical(weights_of(plain), weights_of(sliced))
    assert not plain.results["test"]["slices"]
    assert list(sliced.results["test"]["slices"])[:2] == ["time", "noise"]
    assert sliced.results["test"]["as_given"]["units"] * 3 == sliced.results["test"]["images"]
    assert scotopic.evaluate(sliced, field, tmp_path / "again")["test"] == sliced.results["test"]


def test_a_misspelt_column_stops_training_before_it_begins(field, tmp_path):
    with pytest.raises(scotopic.InputError, match="Did you mean time"):
        scotopic.train(field, tmp_path / "run", report_by="tiem", **QUICK)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--report-by brightnes", "Did you mean brightness?"),
        ("--report-by path", "120 test images in 120 slices"),
        ("--report-by none time", "stands alone"),
        ("--split-by patient", "no column 'patient'"),
        ("--target-class top", "go together"),
        ("--target-class tpo --miss-rate 0.1", "Did you mean top?"),
        ("--target-class top --miss-rate 5", "less than 1"),
        ("--target-class top --miss-rate 0.01", "needs 299 independent images of top"),
        ("--mean 0.5", "--mean is for a model from elsewhere"),
    ],
)
def test_bad_options_are_refused(trained, field, tmp_path, capsys, flags, message):
    line = ["evaluate", str(trained.folder), str(field), "--out", str(tmp_path / "out")]
    assert main([*line, *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
