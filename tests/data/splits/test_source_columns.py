"""One rule for the columns that identify a patient, a slide or another source."""

import csv

import numpy as np
import pytest
from safetensors import safe_open

import scotopic
from scotopic.data.splits.source_columns import possible_source_columns, source_columns
from scotopic.data.splits.unit_hashes import _hashed
from scotopic.messages import warnings_among
from scotopic.runs.models import read_model
from scotopic.tasks.registry import task_named

from helpers import QUICK, UNTRIED, exporting, split_of, write_manifest

UNITS = np.arange(240) // 4
LABELS = np.random.default_rng(0).integers(3, size=60)[UNITS]
IMAGES = np.random.default_rng(1).integers(0, 256, (240, 8, 8, 3), dtype=np.uint8)
NAMES = np.char.add("u", UNITS.astype(str))


def planned(data, **options):
    return task_named(None).plan(data, UNTRIED | options)


def shared_values(plan, column):
    train, val, test = (
        {*split.columns[column]} for split in (plan.train, plan.val.split, plan.test.split)
    )
    return (train & val) | (train & test) | (val & test)


@pytest.mark.parametrize(
    "column",
    ["slide_id", "Case ID", "location", "subject", "anon_patient_id", "wsi", "Kamera", "tree_uid"],
)
def test_a_column_of_sources_stays_whole_under_any_name(column, tmp_path):
    plan = planned(write_manifest(tmp_path, IMAGES, LABELS, **{column: NAMES}))
    assert shared_values(plan, column) == set()
    assert warnings_among(plan.notes) == []


def test_many_cameras_stay_whole_although_each_sees_every_class():
    plan = planned({"x": IMAGES, "y": np.arange(240) % 3, "camera": np.arange(240) // 12})
    assert shared_values(plan, "camera") == set()


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("iso", np.arange(240) % 20),
        ("patient_age", np.arange(240) % 30),
        ("category_id", LABELS + 100),
        ("is_video", np.arange(240) % 2),
        ("id", np.arange(240)),
    ],
)
def test_a_condition_is_no_source(column, values):
    split = split_of(IMAGES.transpose(0, 3, 1, 2), LABELS, ("a", "b", "c"), **{column: values})
    assert source_columns(split) == []
    plan = planned({"x": IMAGES, "y": LABELS, column: values})
    assert (plan.test.units, warnings_among(plan.notes)) == (None, [])
    assert column == "is_video" or possible_source_columns(split) == []


@pytest.mark.parametrize("remedy", [{}, {"split_by": "site"}, {"report_by": ("site",)}])
def test_a_few_sites_may_be_a_condition_so_a_warning_names_them(remedy):
    plan = planned({"x": IMAGES, "y": LABELS, "site": np.arange(240) % 5}, **remedy)
    assert bool(shared_values(plan, "site")) == ("split_by" not in remedy)
    warnings = [text for text in warnings_among(plan.notes) if "--split-by site" in text]
    assert len(warnings) == (0 if remedy else 1)


@pytest.mark.parametrize("column", ["patient", "subject", "case_id", "slide"])
def test_the_users_own_splits_may_not_share_sources(column, tmp_path):
    splits = np.take(["train", "train", "val", "test"], np.arange(240) % 4)
    data = write_manifest(tmp_path, IMAGES, LABELS, split=splits, **{column: NAMES})
    with pytest.raises(scotopic.InputError, match=f"share values of {column}"):
        planned(data)


def test_the_users_own_splits_may_share_cameras_with_a_warning(tmp_path):
    splits = np.take(["train", "train", "val", "test"], np.arange(240) % 4)
    plan = planned(write_manifest(tmp_path, IMAGES, LABELS, split=splits, location=NAMES))
    (warning,) = warnings_among(plan.notes)
    assert warning.startswith("60 of the 60 test images share their value of location")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("patients")
    data = write_manifest(root, IMAGES, LABELS, patient=NAMES)
    return scotopic.train(data, root / "run", **QUICK | UNTRIED | {"epochs": 1})


def test_only_the_run_folder_knows_the_patients(run):
    known = read_model(run, dict, allow_code=False).images.seen
    assert np.isin(_hashed("patient", NAMES), known.units).mean() > 0.8
    with safe_open(run.folder / "model.safetensors", "pt") as file:
        text = file.metadata()["scotopic"]
    assert len(text) < 3000  # Hashes of the 200 images alone would take more.


@exporting
def test_an_export_names_no_image_and_still_finds_its_own_test_images(run, tmp_path):
    import onnx

    scotopic.export(run, tmp_path / "m.onnx")
    assert sum(len(entry.value) for entry in onnx.load(tmp_path / "m.onnx").metadata_props) < 4000
    data = run.folder.with_name("labels.csv")
    scotopic.evaluate(tmp_path / "m.onnx", data, tmp_path / "scores")
    scored, stored = (
        list(csv.DictReader(path.read_text("utf-8").splitlines()))
        for path in (tmp_path / "scores/predictions.csv", run.folder / "splits.csv")
    )
    assert {row["path"] for row in scored} == {r["path"] for r in stored if r["split"] == "test"}
