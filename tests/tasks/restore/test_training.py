from pathlib import Path

import numpy as np
import pytest
import torch

import scotopic
from scotopic.cli import main
from scotopic.runs.checkpoint import read_checkpoint

from helpers import assert_identical, exporting, pairs, weights_of, write_pairs

QUICK = {"task": "restore", "epochs": 2, "patch_size": 16, "progress": False}


def psnr(outputs, targets):
    return np.mean(-10 * np.log10(((outputs - targets / 255) ** 2).mean((1, 2))))


def test_it_learns_and_its_figures_are_those_of_the_loaded_model(restorer):
    inputs, targets = pairs(4, seed=1)
    with torch.no_grad():
        outputs = scotopic.load(restorer)(torch.tensor(inputs)[:, None] / 255)
    results = restorer.results
    found = results["test"]["groups"]["all"]
    assert (results["metric"], results["method"]) == ("psnr", "erm")
    assert found["value"] == pytest.approx(psnr(outputs[:, 0].clamp(0, 1).numpy(), targets))
    assert found["input"]["value"] == pytest.approx(psnr(inputs / 255, targets))
    assert found["value"] > found["input"]["fitted"] + 2
    assert [row["case"] for row in results["samples"]] == [
        "worst",
        "second worst",
        "third worst",
        "best",
    ]
    assert f"{found['value']:.2f} dB" in (restorer.folder / "report.html").read_text()


def test_evaluate_gives_the_runs_figures(restorer, tmp_path, capsys):
    data = restorer.folder.parent / "pairs"
    assert main(["evaluate", str(restorer.folder), str(data), "--out", str(tmp_path)]) == 0
    assert scotopic.Run(tmp_path).results["test"] == restorer.results["test"]
    assert f"{restorer.results['test']['worst']:.2f} dB" in capsys.readouterr().out


def test_evaluate_finds_the_images_that_a_run_held_out(tmp_path):
    data = write_pairs(tmp_path / "data", *pairs()) / "target"
    run = scotopic.train(
        data,
        tmp_path / "run",
        **QUICK | {"noisy": False, "method": "groupdro", "adversary": "probe"},
    )
    assert scotopic.evaluate(run, data, tmp_path / "again")["test"] == run.results["test"]
    own = [group["input"]["value"] for group in run.results["test"]["groups"].values()]
    assert own[0] == 100
    assert own[1] > own[3] > own[5]
    assert len(run.history[-1]["group_weights"]) == 6
    real = scotopic.evaluate(run, data.parent, tmp_path / "real")["test"]["groups"]
    assert list(real) == ["all"]  # Real pairs get none of the noise that stood in for them.
    assert real["all"]["count"] == run.results["data"]["splits"]["test"]


def test_the_users_groups_stand_beside_the_severities(tmp_path):
    (inputs, targets), sites = pairs(), np.array(["a", "b"] * 4)
    inputs[::2] = targets[::2]
    data = dict.fromkeys(("train", "val", "test"), (inputs, targets, sites))
    options = {"method": "sharpdro", "adversary": "probe", "corruption": "shot_noise", "epochs": 1}
    test = scotopic.train(data, tmp_path, keep_together=False, **QUICK | options).results["test"]
    assert test["groups"]["a"]["input"]["value"] == 100
    assert test["groups"]["b"]["input"]["value"] == pytest.approx(
        psnr(inputs[1::2] / 255, targets[1::2])
    )
    assert list(test["simulated"]) == list("012345")


def test_a_run_with_a_critic_resumes_exactly(tmp_path, monkeypatch):
    options = QUICK | {"method": "critic"}
    alone, replace = scotopic.train(pairs(), tmp_path / "alone", **options), Path.replace

    def stop(source, target):
        if target.name == "history.jsonl":
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stop)
        with pytest.raises(KeyboardInterrupt):
            scotopic.train(pairs(), tmp_path / "stopped", **options)
    resumed = scotopic.train(pairs(), tmp_path / "stopped", resume=True, progress=False)
    assert_identical(weights_of(resumed), weights_of(alone))
    states = (read_checkpoint(run.folder / "checkpoint.safetensors") for run in (resumed, alone))
    assert_identical(*(state["step"] for state in states))


def test_a_comparison_is_in_decibels(restorer, tmp_path):
    (tmp_path / "arms.toml").write_text("[arms.erm]\n[arms.slow]\nmethod = 'erm'\nlr = 1e-9")
    options = {"config": tmp_path / "arms.toml", "seeds": [0], "epochs": 4, "patch_size": 16}
    results = scotopic.compare(restorer.folder.parent / "pairs", tmp_path / "out", **options)
    table = results["tests"]["test"]
    lead = table["rows"]["erm"]["worst"]["mean"] - table["rows"]["slow"]["worst"]["mean"]
    assert table["differences"][0]["high"] > lead > 1
    assert f"{lead:.2f} dB" in (tmp_path / "out/table.md").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"method": m}, f"{m} cannot restore images: it")
            for m in ("irm", "jtt", "eiil", "sharpdro-agnostic")
        ),
        ({"method": "groupdro"}, "needs groups"),
        ({"model": "small"}, "small cannot restore"),
        ({"image_size": 32}, "--image-size is for --task classify"),
        ({"mix": "poisson"}, "--mix poisson is for classifiers"),
        ({"noisy_targets": True, "method": "critic"}, "would ask for noise"),
        ({"task": "classify"}, "--patch-size is for --task restore"),
    ],
)
def test_what_cannot_restore_says_why(tmp_path, options, message):
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.train(pairs(), tmp_path / "run", **QUICK | options)
    assert not (tmp_path / "run").exists()


def test_clean_images_need_a_corruption(tmp_path):
    with pytest.raises(scotopic.InputError, match="no targets"):
        scotopic.train(pairs()[1], tmp_path, noisy=False, corruption="none", **QUICK)


@exporting
def test_the_exported_model_gives_the_same_images(restorer, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    scotopic.export(restorer, tmp_path / "model.onnx")
    images = torch.tensor(pairs(3, (9, 40))[0])[:, None] / 255
    (found,) = runtime.InferenceSession(tmp_path / "model.onnx").run(
        None, {"images": images.numpy()}
    )
    np.testing.assert_allclose(found, scotopic.load(restorer)(images).detach(), atol=1e-5)


def test_diagnosis_leaves_out_what_needs_classes(restorer, tmp_path):
    found = scotopic.diagnose(restorer, out=tmp_path, measures=["sharpness", "calibration"])
    assert found["groups"]["all"]["count"] == 4
    assert "logits" in (tmp_path / "diagnosis.html").read_text()


def test_a_comparisons_config_may_name_the_task_that_the_folders_do_not_suggest(tmp_path):
    write_pairs(tmp_path / "data", *pairs(12))
    (tmp_path / "c.toml").write_text('task = "classify"\nladder = "cifar"\nepochs = 1')
    options = {"config": tmp_path / "c.toml", "methods": ["erm"], "seeds": [0], "progress": False}
    found = scotopic.compare(tmp_path / "data", tmp_path / "c", **options)
    assert list(found["data"]["classes"]) == ["input", "target"]
