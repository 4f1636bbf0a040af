import csv

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file

import scotopic
from scotopic.cli import main

from helpers import pairs


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Pairs of which every other input is far noisier. The last 44 are the test split."""
    root, clean = tmp_path_factory.mktemp("slices"), pairs(56, (40, 40))[1]
    rows = [["input", "target", "split", "iso"]]
    for index, target in enumerate(clean):
        deviation, iso = [(3, "low"), (40, "high")][index % 2]
        noisy = np.random.default_rng(index).normal(target, deviation).clip(0, 255)
        Image.fromarray(noisy.astype(np.uint8)).save(root / f"{index}-in.png")
        Image.fromarray(target).save(root / f"{index}-out.png")
        split = "train" if index < 8 else "val" if index < 12 else "test"
        rows.append([f"{index}-in.png", f"{index}-out.png", split, iso])
    with (root / "pairs.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return root / "pairs.csv"


OPTIONS = ["--task", "restore", "--epochs", "1", "--patch-size", "16", "--no-keep-together"]


def test_each_slice_has_the_mean_psnr_of_its_images(table, tmp_path, capsys):
    run = tmp_path / "run"
    assert (
        main(["train", str(table), "--out", str(run), *OPTIONS, "--report-by", "iso", "noise"]) == 0
    )
    slices = scotopic.Run(run).results["test"]["slices"]
    each = load_file(run / "scores.safetensors")["groups/all"].sort().values
    assert slices["iso"]["high"]["value"] == pytest.approx(float(each[:22].mean()))
    assert slices["iso"]["low"]["value"] == pytest.approx(float(each[22:].mean()))
    by_noise = [part["value"] for part in slices["noise"].values()]
    assert by_noise[0] > by_noise[-1] + 1
    assert "PSNR is lowest for " in capsys.readouterr().out
    assert "PSNR in real slices" in (run / "report.html").read_text("utf-8")
    assert scotopic.evaluate(run, table, tmp_path / "again")["test"]["slices"] == slices


@pytest.mark.parametrize("noisy", [False, True])
def test_images_without_targets_are_sliced_too(table, tmp_path, noisy):
    options = {"task": "restore", "epochs": 1, "patch_size": 16, "target_column": "none"}
    options |= {"noisy": noisy, "epoch_patches": 8, "keep_together": False, "progress": False}
    test = scotopic.train(table, tmp_path, report_by="iso", **options).results["test"]
    groups = [group["value"] for name, group in test["groups"].items() if name != "0"]
    assert np.mean([part["value"] for part in test["slices"]["iso"].values()]) == pytest.approx(
        np.mean(groups)
    )


def test_an_unknown_column_is_refused_before_training(table, tmp_path):
    with pytest.raises(
        scotopic.InputError, match="no column 'ios' for --report-by. Did you mean iso"
    ):
        scotopic.train(table, tmp_path / "run", task="restore", report_by="ios")
    assert not (tmp_path / "run").exists()
