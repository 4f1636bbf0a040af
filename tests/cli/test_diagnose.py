"""Tests of `scotopic diagnose` on runs, and of its HTML page."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import scotopic
from scotopic.cli import main
from scotopic.diagnosis.measuring import write_diagnosis_page

from helpers import QUICK, arrays

NAMES = ["<b>x</b>", "$\\frac$", "top"]
SITES = ["<i>$\\frac$", "_b"]
CHEAP = ["--measures", "sharpness", "--radii", "0.05", "--images", "4"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Train two runs on data whose class and site names need escaping in HTML and in plots."""
    root = tmp_path_factory.mktemp("runs")
    sites = {"site_train": np.resize(SITES, 90), "site_test": np.resize(SITES, 30)}
    np.savez(root / "data.npz", **arrays() | sites | {"classes": NAMES})
    for method in ("erm", "sam"):
        options = QUICK | {"method": method, "epochs": 1, "calibrate": False}
        scotopic.train(root / "data.npz", root / method, **options)
    return root


@pytest.fixture
def run(runs):
    return shutil.copytree(runs / "erm", Path("run"))


def read(folder):
    page = (folder / "diagnosis.html").read_text("utf-8")
    return json.loads((folder / "diagnosis.json").read_text()), page


def test_a_run_gains_two_files_and_its_losses_are_those_of_its_results(run, capsys):
    def files():
        return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in run.iterdir()}

    before = files()
    assert main(["diagnose", "run", "--measures", "sharpness", "calibration"]) == 0
    after = files()
    assert after.keys() - before.keys() == {"diagnosis.json", "diagnosis.html"}
    assert {name: after[name] for name in before} == before
    groups = read(run)[0]["models"][0]["groups"]
    for name, tested in scotopic.Run(run).results["test"]["groups"].items():
        assert groups[name]["loss"]["value"] == pytest.approx(tested["loss"], rel=1e-4)
        assert groups[name]["calibration"]["coverage"][-1]["value"] == tested["value"]
    assert "sharpness at ρ = 0.05 is" in capsys.readouterr().out


def test_two_runs_stand_side_by_side_on_a_page_made_from_the_json_alone(runs, run):
    common = ["--group", "site", "--images", "2", "--out"]
    assert main(["diagnose", "run", "--against", str(runs / "sam"), *common, "both"]) == 0
    diagnosis, page = read(Path("both"))
    assert not (run / "diagnosis.json").exists()
    assert [model["name"] for model in diagnosis["models"]] == ["erm", "sam"]
    sections = "overview sharpness hessian surface norms calibration coverage ood gallery omitted"
    assert re.findall('<section id="(.*)"', page) == [*sections.split(), "options"]
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    assert not re.search("<(script|b|i)>", page)
    assert "The tail index is left out. It needs 32 examples" in page
    alone = scotopic.diagnose(
        runs / "sam", None, "alone", group=["site"], images=2, measures=["ood"]
    )
    for name, group in alone["models"][0]["groups"].items():
        assert group["ood"] == diagnosis["models"][1]["groups"][name]["ood"]
    write_diagnosis_page(Path("both"))
    assert read(Path("both"))[1] == page


def test_training_over_a_run_removes_its_diagnosis(runs, run):
    assert main(["diagnose", "run/model.safetensors", *CHEAP]) == 0
    assert (run / "diagnosis.json").exists()
    scotopic.train(arrays(), run, overwrite=True, **QUICK | {"epochs": 1, "method": "erm"})
    assert not list(run.glob("diagnosis*"))


def test_a_model_file_does_not_replace_its_neighbours_diagnosis(runs, capsys):
    shutil.copy(runs / "erm/model.safetensors", "erm.safetensors")
    Path("diagnosis.json").write_text("another's")
    assert main(["diagnose", "erm.safetensors", str(runs / "data.npz"), *CHEAP]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert Path("diagnosis.json").read_text() == "another's"


def test_runs_that_held_out_different_images_are_flagged(tmp_path):
    data = arrays()["x_train"], arrays()["y_train"]
    options = QUICK | {"epochs": 1, "method": "erm", "corruption": "none"}
    first, second = (scotopic.train(data, f"seed-{n}", seed=n, **options) for n in range(2))
    diagnosis = scotopic.diagnose(first, data, against=second, measures=["calibration"])
    assert [model["name"] for model in diagnosis["models"]] == ["seed-0", "seed-1"]
    assert "held out different images" in diagnosis["notes"][-1]


def test_bad_input_is_named_and_an_earlier_diagnosis_is_kept(run, trained, capsys):
    (run / "diagnosis.json").write_text("earlier")
    shutil.copytree(trained.folder, "arrays")
    moved = shutil.copytree(run, Path("moved")) / "config.toml"
    moved.write_text(moved.read_text().replace("data.npz", "gone.npz"))
    for arguments, message in [
        (["absent"], "does not exist"),
        (["arrays"], "does not record where its data is"),
        (["moved"], "is no longer there"),
        (["run", "absent.npz"], "absent.npz"),
        (["run", "--against", "arrays"], "differ in their classes"),
        (["run", "--against", "./run"], "the same run"),
        (["run", "--against", "run/model.safetensors"], "the same run"),
        (["run", "--target-column", "clean"], "trained to restore"),
        (["run", "--group", "site", "--corruption", "fog"], "add --group none"),
        (["run", "--out", "data.npz"], "not a folder"),
        (["moved", "--out", "run"], "Add --overwrite"),
        (["run", "--device", "tpu"], "--device cannot be"),
    ]:
        assert main(["diagnose", *arguments, *CHEAP]) == 2
        assert message in capsys.readouterr().err
    assert (run / "diagnosis.json").read_text() == "earlier"
