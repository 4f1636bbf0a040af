"""A run finds its inputs after its project has moved, and notices when one has changed."""

import shutil
from pathlib import Path

import pytest

import scotopic
from scotopic.errors import InputError
from scotopic.runs.config import read_record
from scotopic.training.progress import Progress

from helpers import QUICK, UNTRIED, assert_identical, pictures, weights_of, write_folders

OPTIONS = QUICK | UNTRIED


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Change to a project folder with labelled photos, unlabelled frames and a trained model."""
    root = tmp_path / "old"
    write_folders(root / "photos", *pictures(12))
    frames, labels = pictures(4, seed=3)
    write_folders(root / "frames", frames // 4, labels)
    monkeypatch.chdir(root)
    scotopic.train("photos", "first", **OPTIONS | {"epochs": 1})
    return root


@pytest.fixture
def stopped(monkeypatch):
    """Return a function that calls `train` or `compare`, and interrupts it after one epoch."""

    def run(function, *arguments, **options):
        def interrupt(*_, **__):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Progress, "finish_epoch", interrupt)
            with pytest.raises(KeyboardInterrupt):
                function(*arguments, **OPTIONS | options)

    return run


def test_a_moved_project_resumes_from_any_folder(project, stopped, tmp_path, monkeypatch):
    inputs = {"unlabelled": "frames", "teacher": "first"}
    uninterrupted = weights_of(scotopic.train("photos", "whole", **OPTIONS, **inputs))
    stopped(scotopic.train, "photos", "runs/cut", **inputs)
    monkeypatch.chdir(tmp_path)
    new = project.rename(tmp_path / "new").resolve()
    assert read_record(new / "whole/config.toml").data == str(new / "photos")
    run = scotopic.train("new/photos", "new/runs/cut", resume=True, progress=False)
    assert_identical(weights_of(run), uninterrupted)
    again = scotopic.train("new/photos", "again", config="new/whole/config.toml", progress=False)
    assert_identical(weights_of(again), uninterrupted)


def test_an_input_may_have_a_new_path_but_not_new_contents(project, stopped):
    stopped(scotopic.train, "photos", "cut", unlabelled="frames")
    Path("frames").rename("night")
    shutil.copytree("night", "fewer", ignore=shutil.ignore_patterns("top"))
    with pytest.raises(InputError, match=r"differ \(unlabelled\)"):
        scotopic.train("photos", "cut", resume=True, unlabelled="fewer")
    with pytest.raises(InputError, match="--teacher was not set"):
        scotopic.train("photos", "cut", resume=True, teacher="first")
    run = scotopic.train("photos", "cut", resume=True, unlabelled="night", progress=False)
    assert len(run.history) == 2


@pytest.mark.parametrize("option", ["teacher", "weights"])
def test_a_model_that_was_trained_again_is_refused(option, project, stopped):
    stopped(scotopic.train, "photos", "cut", **{option: "first"})
    shutil.copytree("first", "copy")
    scotopic.train("photos", "first", overwrite=True, **OPTIONS | {"epochs": 1, "lr": 0.02})
    with pytest.raises(InputError, match=f"--{option} first is not the model that it began with"):
        scotopic.train("photos", "cut", resume=True)
    run = scotopic.train("photos", "cut", resume=True, progress=False, **{option: "copy"})
    assert len(run.history) == 2


def test_a_moved_comparison_resumes_only_with_its_teacher(project, stopped, tmp_path, monkeypatch):
    inputs = {"unlabelled": "frames", "teacher": "first"}
    stopped(scotopic.compare, "photos", "study", methods=["erm"], seeds=[0], **inputs)
    monkeypatch.chdir(project.rename(tmp_path / "new"))
    scotopic.compare("photos", "study", resume=True, unlabelled="frames", progress=False)
    assert len(list(Path("study").rglob("model.safetensors"))) == 1
    scotopic.train("photos", "first", overwrite=True, **OPTIONS | {"epochs": 1, "lr": 0.02})
    with pytest.raises(InputError, match="is not the model that it began with"):
        scotopic.compare("photos", "study", resume=True, seeds=[1], progress=False)
