"""Tests of `--weights RUN`, which starts training from an earlier run's model."""

import shutil

import numpy as np
import pytest
import torch

import scotopic
from scotopic.cli import main
from scotopic.training.progress import Progress

from helpers import CLASSES, QUICK, arrays, assert_identical, pairs, pictures, weights_of

# The learning rate is so small that training leaves the weights unchanged.
NO_LEARNING = QUICK | {"epochs": 1, "lr": 1e-12, "flip": False, "calibrate": False}
IMAGES = torch.tensor(pictures(3, seed=9)[0]).permute(0, 3, 1, 2) / 255


def other_data(size=(9, 12), channels=3):
    """Make dimmer images, without the class `bottom` and with a new class that sorts first."""
    images, labels = pictures(8, size, channels, seed=3)
    return images // 2 + 40, np.array(["alien", *CLASSES[1:]])[labels]


@pytest.mark.parametrize("inner", ["", "model.safetensors"])
def test_classes_keep_their_outputs_by_name(trained, tmp_path, inner):
    options = NO_LEARNING | {"weights": trained.folder / inner, "freeze": True}
    run = scotopic.train(other_data((18, 24)), tmp_path, **options)
    before, after = scotopic.load(trained), scotopic.load(run)
    assert after.classes == ["alien", "middle", "top"]
    assert tuple(after.config.shape) == (3, 9, 12)
    torch.testing.assert_close(after(IMAGES)[:, 1:], before(IMAGES)[:, 1:])
    assert not torch.allclose(after(IMAGES)[:, 0], before(IMAGES)[:, 0], atol=0.01)


def test_outputs_move_with_their_classes_when_there_are_more(trained, tmp_path):
    images, labels = pictures(8)
    names = np.array(CLASSES, "U9")[labels]
    names[::3] = "aardvark"
    run = scotopic.train((images, names), tmp_path, weights=trained, freeze=True, **NO_LEARNING)
    torch.testing.assert_close(scotopic.load(run)(IMAGES)[:, 1:], scotopic.load(trained)(IMAGES))


@pytest.mark.parametrize("model", ["wrn-10-1", "timm:test_resnet", "dinov2"])
def test_the_model_its_size_and_its_exposure_are_the_runs(tmp_path, tiny_dinov2, model):
    model_options = {"network_size": 8} if model == "wrn-10-1" else {"weights": "none"}
    first = scotopic.train(
        arrays(),
        tmp_path / "a",
        model=model,
        exposure="gain",
        seed=4,
        **model_options,
        **NO_LEARNING | {"lr": 0.01},
    )
    run = scotopic.train(arrays(), tmp_path / "b", weights=first, freeze=True, **NO_LEARNING)
    assert scotopic.load(run).config == scotopic.load(first).config
    assert run.results["options"]["data_seed"] == 4
    torch.testing.assert_close(scotopic.load(run)(IMAGES), scotopic.load(first)(IMAGES))


def test_a_restorer_goes_on_without_being_told_the_task(restorer, tmp_path):
    inputs, targets = pairs(6, seed=5)
    run = scotopic.train((inputs // 2, targets), tmp_path, weights=restorer, **NO_LEARNING)
    torch.testing.assert_close(weights_of(run), weights_of(restorer))
    # Inputs as dim as the new pairs.
    restored = scotopic.load(run)(torch.tensor(inputs[:, None] // 2) / 255)
    assert restored.mean().item() == pytest.approx(targets.mean() / 255, rel=0.05)


@pytest.mark.parametrize("task", ["trained", "restorer"])
def test_it_resumes_after_its_start_is_gone(request, tmp_path, monkeypatch, task):
    start = shutil.copytree(request.getfixturevalue(task).folder, tmp_path / "start")
    data = other_data() if task == "trained" else pairs(6, seed=5)
    options = QUICK | {"weights": start, "flip": False}
    uninterrupted = scotopic.train(data, tmp_path / "whole", **options)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Progress, "finish_epoch", interrupt)
        scotopic.train(data, tmp_path / "stopped", **options)
    shutil.rmtree(start)
    resumed = scotopic.train(data, tmp_path / "stopped", resume=True, **options)
    assert_identical(weights_of(resumed), weights_of(uninterrupted))
    assert scotopic.load(resumed).config == scotopic.load(uninterrupted).config


def test_what_the_start_trained_on_is_never_scored(trained, tmp_path):
    old, new = pictures(), pictures(10, seed=11)
    mixed = tuple(np.concatenate([a[::3], b]) for a, b in zip(old, new, strict=True))
    data = {"train": pictures(8, seed=12), "test": mixed, "classes": CLASSES}
    run = scotopic.train(data, tmp_path / "run", weights=trained, report_by="label", **NO_LEARNING)
    assert run.results["test"]["images"] == run.results["data"]["splits"]["test"] == 30
    later = scotopic.evaluate(run, {"test": mixed, "classes": CLASSES}, tmp_path / "scores")
    assert later["test"]["images"] == 30


def test_a_run_may_replace_its_own_start(trained, tmp_path):
    run = shutil.copytree(trained.folder, tmp_path / "run")
    scotopic.train(arrays(), run, weights=run, overwrite=True, freeze=True, **NO_LEARNING)
    torch.testing.assert_close(scotopic.load(run)(IMAGES), scotopic.load(trained)(IMAGES))


def test_what_cannot_go_on_is_refused(trained, restorer, tmp_path, capsys):
    for data, options, message in (
        (arrays(), {"model": "wrn-10-1"}, "has the model small, and this run wrn-10-1"),
        (other_data(channels=2), {}, "channel count of 3, and this run 2"),
        (restorer.folder.parent / "pairs", {}, "trained to classify, and this task is to restore"),
    ):
        with pytest.raises(scotopic.InputError, match=message):
            scotopic.train(data, tmp_path / "run", weights=trained, **options, **NO_LEARNING)
    assert main(["train", "data", "--out", str(tmp_path / "run"), "--weights", str(tmp_path)]) == 2
    assert "holds no model.safetensors" in capsys.readouterr().err


def test_a_runs_own_code_is_imported_only_if_allowed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "from torch import nn\ndef net(n): return nn.Sequential(nn.Flatten(), nn.Linear(324, n))"
    (tmp_path / "going_on.py").write_text(code)
    first = scotopic.train(arrays(), "a", model="going_on:net", exposure="none", **NO_LEARNING)
    with pytest.raises(scotopic.InputError, match="--allow-code"):
        scotopic.train(arrays(), "b", weights=first, **NO_LEARNING)
    with pytest.raises(scotopic.InputError, match="--allow-code"):
        scotopic.compare(arrays(), "c", weights=first, methods=["erm"], **NO_LEARNING)
    scotopic.train(arrays(), "b", weights=first, allow_code=True, **NO_LEARNING)
