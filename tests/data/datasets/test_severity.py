"""Tests of which column is taken to say how dark an image already is."""

import json
import re

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import scotopic
from scotopic.cli import main
from scotopic.data.datasets.groups import severities
from scotopic.runs.checkpoint import read_checkpoint, write_checkpoint

from helpers import QUICK, UNTRIED, pictures, read_splits, write_manifest

IMAGES, LABELS = pictures(12)
GRADES = np.tile([0, 1, 4], 12)
SPLIT = np.tile(np.repeat(["train", "train", "val", "test"], 3), 3)


def darkness(data, **options):
    return severities(read_splits(data, **options)["train"]).tolist()


@pytest.mark.parametrize("grades", [GRADES, np.tile(["mild", "grave"], 18)])
def test_a_grade_of_disease_is_not_darkness(tmp_path, grades):
    assert darkness(write_manifest(tmp_path, IMAGES, LABELS, severity=grades)) == [0] * 36
    assert darkness({"x": IMAGES, "y": LABELS, "severity": grades}) == [0] * 36


def test_the_option_makes_a_column_darkness(tmp_path):
    manifest = write_manifest(tmp_path, IMAGES, LABELS, Severity=GRADES, look=["dim"] * 36)
    assert darkness(manifest, severity_column="severity") == GRADES.tolist()
    with pytest.raises(scotopic.InputError, match="'dim', not a whole number"):
        darkness(manifest, severity_column="look")


def test_corrupt_keeps_a_grade_beside_its_own_severity_and_darkens_only_once(tmp_path, capsys):
    write_manifest(tmp_path / "data", IMAGES, LABELS, "manifest.csv", severity=GRADES)
    data, dark, darker = (str(tmp_path / name) for name in ("data", "dark", "darker"))
    assert main(["corrupt", data, dark, "--severity", "3"]) == 0
    assert darkness(dark) == [3] * 36
    assert darkness(dark, severity_column="none") == [0] * 36
    assert read_splits(dark)["train"].columns["severity_before"].tolist() == [*map(str, GRADES)]
    assert main(["corrupt", dark, darker, "--severity", "3"]) == 2
    assert "has a severity already" in capsys.readouterr().err


def as_format_1(run):
    """Rewrite a run folder in format 1, which stored no `severity_column` option."""
    text = re.sub("severity_column = .*\n", "", (run / "config.toml").read_text("utf-8"))
    (run / "config.toml").write_text(re.sub(r"format = \d+", "format = 1", text), "utf-8")
    state = read_checkpoint(run / "checkpoint.safetensors")
    del state["options"]["severity_column"]
    write_checkpoint(run / "checkpoint.safetensors", state)
    for path in (run / "model.safetensors", run / "checkpoint.safetensors"):
        with safe_open(path, "pt") as file:
            document = json.loads(file.metadata()["scotopic"]) | {"format": 1}
        document.get("reading", {}).pop("severity_column", None)
        tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
        save_file(tensors, path, {"scotopic": json.dumps(document)})


@pytest.mark.parametrize("group", ["none", "site"])
def test_a_run_of_format_1_keeps_the_column_that_it_took_for_darkness(tmp_path, group):
    columns = {"severity": GRADES, "split": SPLIT, "site": np.arange(36) % 2}
    data = write_manifest(tmp_path, IMAGES, LABELS, **columns)
    options = QUICK | UNTRIED | {"epochs": 1, "group": group, "severity_column": "severity"}
    run = scotopic.train(data, tmp_path / "run", **options)
    test = run.results["test"]
    as_format_1(run.folder)
    assert scotopic.evaluate(run, data, tmp_path / "scores")["test"] == test
    again = scotopic.train(data, tmp_path / "again", config=run.folder / "config.toml")
    assert again.results["test"] == test
    (run.folder / "results.json").unlink()
    assert scotopic.train(data, run.folder, resume=True).results["test"] == test
