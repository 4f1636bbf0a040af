"""Finished results survive until their replacement is complete, and two writers never mix."""

import itertools
import os
import shutil
from contextlib import suppress
from unittest.mock import patch

import matplotlib
import pytest

import scotopic
from scotopic import InputError, Run
from scotopic.cli import main
from scotopic.runs.files import FORMAT, write_atomically, write_json
from scotopic.runs.models import model_file
from scotopic.runs.output import Output
from scotopic.training.progress import Progress

from helpers import QUICK, UNTRIED, arrays, assert_identical, pictures, weights_of, write_folders

AGAIN = QUICK | UNTRIED | {"seed": 1}


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "run")


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def stopped_after_an_epoch():
    return patch.object(Progress, "finish_epoch", side_effect=KeyboardInterrupt)


def test_a_finished_run_outlives_a_replacement_that_stops_or_diverges(run, tmp_path):
    (run / "notes.txt").write_text("mine")
    before = files_of(run)
    with pytest.raises(scotopic.TrainingError):
        scotopic.train(arrays(), run, overwrite=True, **AGAIN | {"lr": 1e20})
    with stopped_after_an_epoch(), pytest.raises(KeyboardInterrupt):
        scotopic.train(arrays(), run, overwrite=True, **AGAIN)
    assert files_of(run) == before
    scotopic.train(arrays(), run, resume=True)
    assert_identical(weights_of(run), weights_of(scotopic.train(arrays(), tmp_path / "b", **AGAIN)))
    assert {path.name for path in run.iterdir()} - {".lock"} == before.keys()
    assert (run / "notes.txt").read_text() == "mine"


def test_the_advice_after_ctrl_c_fits_the_command(run, tmp_path, capsys):
    data = write_folders(tmp_path / "data", *pictures(10))
    line = ["train", str(data), "--out", str(run), "--epochs", "2", "--ladder", "cifar"]
    with stopped_after_an_epoch():
        assert main([*line, "--overwrite"]) == 130
    assert "give --resume in place of --overwrite" in capsys.readouterr().err
    assert main([*line, "--resume"]) == 0
    assert Run(run).results["options"]["ladder"] == "cifar"


class Killed(BaseException):
    pass


def write(folder, mark):
    with Output(folder, overwrite=True) as output:
        output.create(replacing=["results.json", "model.safetensors", "only-old"])
        write_atomically(output.path / "model.safetensors", mark)
        write_atomically(output.path / f"only-{mark}", "")
        write_json(output.path / "results.json", {"format": FORMAT, "mark": mark})


def test_a_kill_at_any_step_leaves_the_old_files_or_the_new(tmp_path):
    seen = []
    for last in itertools.count():
        write(folder := tmp_path / str(last), "old")
        steps = itertools.count()

        def mortal(call, last=last, steps=steps):
            def change(*arguments, **keywords):
                if next(steps) >= last:  # Nothing is cleaned up after it either.
                    raise Killed
                return call(*arguments, **keywords)

            return change

        names = ("rename", "replace", "unlink", "link", "mkdir", "rmdir")
        output = patch.multiple(os, **{name: mortal(getattr(os, name)) for name in names})
        with suppress(Killed), output, patch("scotopic.runs.output.FileLock"):
            write(folder, "new")
        seen.append(mark := Run(folder).results["mark"])
        assert model_file(folder).read_text() == mark
        with Output(folder, overwrite=True):  # The next writer tidies up.
            assert files_of(folder).keys() == {"results.json", "model.safetensors", f"only-{mark}"}
            assert (folder / "model.safetensors").read_text() == mark
        if next(steps) <= last:
            break
    assert seen == sorted(seen, reverse=True)
    assert min(seen.count("old"), seen.count("new")) > 5


def test_a_comparison_and_an_evaluation_outlive_a_stopped_replacement(trained, tmp_path):
    options = {k: v for k, v in AGAIN.items() if k != "seed"} | {"methods": ["erm"], "seeds": [0]}
    before = scotopic.compare(arrays(), tmp_path / "c", **options)
    with stopped_after_an_epoch(), pytest.raises(KeyboardInterrupt):
        scotopic.compare(arrays(), tmp_path / "c", overwrite=True, **options | {"seeds": [1]})
    assert Run(tmp_path / "c").results["seeds"] == before["seeds"]
    assert scotopic.load(tmp_path / "c/runs/erm/seed-0").classes
    assert scotopic.compare(arrays(), tmp_path / "c", resume=True)["seeds"] == [1]
    assert [path.parent.name for path in tmp_path.glob("c/runs/*/*/results.json")] == ["seed-1"]

    scotopic.evaluate(trained, arrays(), tmp_path / "e")
    scored = files_of(tmp_path / "e")
    failing = patch("scotopic.reports.pages.render", side_effect=KeyboardInterrupt)
    with failing, pytest.raises(KeyboardInterrupt):
        scotopic.evaluate(trained, arrays(), tmp_path / "e", overwrite=True, seed=5)
    assert files_of(tmp_path / "e") == scored


def test_an_unfinished_run_is_used_only_by_naming_its_model(tmp_path):
    with stopped_after_an_epoch(), pytest.raises(KeyboardInterrupt):
        scotopic.train(arrays(), tmp_path / "run", **AGAIN)
    for function in (scotopic.load, lambda run: scotopic.evaluate(run, arrays(), tmp_path / "e")):
        with pytest.raises(InputError, match="has not finished.*--out .*run --resume"):
            function(tmp_path / "run")
    assert scotopic.load(tmp_path / "run/model.safetensors").classes == ["bottom", "middle", "top"]


def test_of_two_predictions_into_one_file_the_second_is_refused(trained, tmp_path):
    data, out = write_folders(tmp_path / "data", *pictures(2)), tmp_path / "p.csv"
    first = scotopic.Predictor(trained).predict(data / "top", out)
    next(first)
    with pytest.raises(InputError, match="Another command is writing"):
        scotopic.predict(trained, data, out, overwrite=True)
    list(first)
    assert [line.count("top") > 0 for line in out.read_text().splitlines()] == [False, True, True]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "p.csv"]


def test_an_earlier_diagnosis_is_kept_unless_overwritten(run):
    scotopic.diagnose(run, arrays(), measures=["norms", "calibration"])
    fuller = files_of(run)
    for _ in range(2):
        scotopic.diagnose(run, arrays(), measures=["calibration"])
    scotopic.diagnose(run, arrays(), measures=["norms"], overwrite=True)
    kept = {name: content for name, content in files_of(run).items() if "earlier" in name}
    assert kept == {
        f"diagnosis-earlier-1.{end}": fuller[f"diagnosis.{end}"] for end in ("json", "html")
    }


def test_the_callers_matplotlib_settings_do_not_reach_a_report(trained, tmp_path):
    scotopic.evaluate(trained, arrays(), tmp_path / "plain")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        scotopic.evaluate(trained, arrays(), tmp_path / "styled")
        assert matplotlib.rcParams["font.size"] == 30
    assert files_of(tmp_path / "styled") == files_of(tmp_path / "plain")
