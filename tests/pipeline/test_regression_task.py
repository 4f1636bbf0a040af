"""A new task needs only one class and one registration. This one predicts a number per image."""

import csv
from typing import NamedTuple

import numpy as np
import pytest
import torch

import scotopic
from scotopic.cli import main
from scotopic.evaluation.scores import Scorer
from scotopic.inference.formats import TupleFormat
from scotopic.methods.losses import squared_error
from scotopic.pipeline.assembly import task_for
from scotopic.pipeline.image_task import ImageTask
from scotopic.reports.metrics import METRICS, Metric
from scotopic.tasks.registry import TASKS, register

from helpers import exporting, write_manifest, write_video

DEFAULTS = {"loss": "mse", "model": "small", "exposure": "gain", "shift": 0.0}
DEFAULTS |= {"epochs": 12, "batch_size": 16, "optimizer": "adamw", "lr": 0.003}


class Measurement(NamedTuple):
    path: str
    level: float


class Measure(ImageTask):
    name, defaults = "measure", DEFAULTS
    scorer = Scorer(
        Metric("closeness", "closeness", "%", "points", 100, 1, 1),
        score=lambda outputs, targets: 1 - (outputs - targets).abs()[:, 0],
        loss=squared_error,
    )

    def with_targets(self, dataset):
        return dataset.with_numeric_targets("level")

    def result_format(self, saved, settings):
        return TupleFormat(lambda path, outputs: Measurement(path, float(outputs[0])))


# That is the whole task. The rest checks what it gets from the pipeline.


def tanks(levels, seed=0):
    """Make uint8 images [N, 16, 16, 3] that are bright from the bottom up to each of `levels`."""
    filled = np.arange(16)[::-1, None, None] < 16 * np.reshape(levels, (-1, 1, 1, 1))
    noise = np.random.default_rng(seed).integers(0, 50, (len(levels), 16, 16, 3))
    return (noise + 150 * filled).astype(np.uint8)


def manifest(root, levels, dark):
    images = np.where(dark[:, None, None, None], tanks(levels) // 5, tanks(levels))
    ids = np.arange(len(levels))
    columns = {"level": levels, "patient": ids // 3, "site": np.take(["east", "west"], ids % 2)}
    return write_manifest(root, images, np.zeros_like(ids), **columns)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("measure"), np.random.default_rng(0)
    data = manifest(root, random.uniform(0.1, 0.9, 600).round(3), random.random(600) < 0.45)
    register(task_for(Measure()))
    options = ["--task", "measure", "--label-column", "level", "--report-by", "site"]
    assert main(["train", str(data), "--out", str(root / "run"), *options]) == 0
    yield root
    del TASKS["measure"], METRICS["closeness"]


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_it_learns_from_a_manifest_by_its_own_defaults(root):
    results = scotopic.Run(root / "run").results
    assert (DEFAULTS | {"task": "measure", "flip": False}).items() <= results["options"].items()
    assert results["test"]["as_given"]["value"] > 0.93  # The mean level would score 0.8.
    image = torch.from_numpy(tanks([0.75], seed=1)).movedim(3, 1) / 255
    assert scotopic.load(root / "run")(image).item() == pytest.approx(0.75, abs=0.1)


def test_no_patient_is_in_two_splits(root):
    splits_by_patient = {}
    for row in rows_of(root / "run/splits.csv"):
        splits_by_patient.setdefault(int(row["path"][-7:-4]) // 3, set()).add(row["split"])
    assert sorted({tuple(splits) for splits in splits_by_patient.values()}) == [
        ("test",),
        ("train",),
        ("val",),
    ]


def test_it_is_scored_by_slice_and_by_day_and_night(root, tmp_path, capsys):
    run_scores = scotopic.Run(root / "run").results["test"]
    assert list(run_scores["slices"]["site"]) == ["east", "west"]
    assert (
        main(["evaluate", str(root / "run"), str(root / "labels.csv"), "--out", str(tmp_path)]) == 0
    )
    assert scotopic.Run(tmp_path).results["test"] == run_scores
    night, day = (run_scores["light"][key]["value"] for key in ("dark", "lit"))
    headline = f"Closeness is {night:.0%} at night and {day:.0%} by day."
    assert headline in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text("utf-8")
    assert headline in page
    assert "Closeness in real slices" in page


def test_it_predicts_files_arrays_and_video(root, tmp_path):
    predictor, frames = scotopic.Predictor(root / "run"), tanks([0.25] * 10 + [0.75] * 10, seed=1)
    assert predictor(frames[0]).level == pytest.approx(0.25, abs=0.1)
    clip = write_video(tmp_path / "clip.mp4", frames)
    levels = [result.level for result in predictor.stream(clip)]
    assert (levels[0], levels[-1]) == pytest.approx((0.25, 0.75), abs=0.1)
    assert main(["predict", str(root / "run"), str(clip), "--out", str(tmp_path / "p.csv")]) == 0
    *each, whole = rows_of(tmp_path / "p.csv")
    assert [float(row["level"]) for row in each] == pytest.approx(levels, abs=1e-5)
    assert (whole["path"], float(whole["level"])) == (str(clip), pytest.approx(np.mean(levels)))


@exporting
def test_it_is_exported(root, tmp_path):
    scotopic.export(root / "run", tmp_path / "m.onnx")
    image = tanks([0.5], seed=1)[0]
    levels = [scotopic.Predictor(run)(image).level for run in (root / "run", tmp_path / "m.onnx")]
    assert levels[0] == pytest.approx(levels[1], abs=1e-4)


def test_its_methods_are_compared(root, tmp_path):
    options = {"task": "measure", "label_column": "level", "epochs": 1, "progress": False}
    results = scotopic.compare(
        root / "labels.csv", tmp_path, methods=["erm", "sam"], seeds=[0], **options
    )
    assert sorted(results["tests"]["test"]["ranking"]) == ["erm", "sam"]
    assert "closeness in %" in (tmp_path / "table.md").read_text("utf-8")


def test_wrong_labels_and_the_options_of_other_tasks_are_refused(root, tmp_path):
    with pytest.raises(scotopic.InputError, match="'bottom' of .*000.png is not a number"):
        scotopic.train(root / "labels.csv", tmp_path, task="measure")
    with pytest.raises(scotopic.InputError, match="--patch-size is for --task restore.*to measure"):
        scotopic.train(root / "labels.csv", tmp_path, task="measure", patch_size=8)
    with pytest.raises(scotopic.InputError, match="Runs that measure have no diagnosis"):
        scotopic.diagnose(root / "run")
