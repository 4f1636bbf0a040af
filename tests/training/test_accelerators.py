"""`make gpu` runs these on each accelerator that it finds. Without one they run on the CPU."""

import numpy as np
import pytest
import torch
from torch import nn

import scotopic
from scotopic.corruptions.registry import CORRUPTIONS
from scotopic.devices.device import choose_device, compatible_gpus
from scotopic.devices.memory import AdaptiveBatcher
from scotopic.methods.registry import METHODS
from scotopic.studies.regularization.networks import TWO_LAYER
from scotopic.studies.regularization.run import CRITIC
from scotopic.studies.regularization.trial import Trial, run_trial

from helpers import QUICK, UNTRIED, Rig, arrays, batch, network, pairs

FOUND = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
ACCELERATORS = [name for name in FOUND if FOUND[name]]
NARROW = ["bfloat16", "float16"] if ACCELERATORS else []

pytestmark = pytest.mark.parametrize("device", ACCELERATORS or ["cpu"])


def test_each_method_takes_the_steps_that_it_takes_on_the_cpu(device):
    images, labels, groups = batch()
    for method in METHODS:
        states = [
            Rig(method, network(batch_norm=True).float().to(place)).after(
                *[(images.float().to(place), labels.to(place), groups.to(place))] * 2
            )["model"]
            for place in (device, "cpu")
        ]
        torch.testing.assert_close(*states, check_device=False, atol=5e-3, rtol=0)


def test_each_corruption_gives_the_pixels_that_it_gives_on_the_cpu(device):
    images, severities = torch.rand(6, 3, 16, 16), torch.arange(6)
    for name in (*CORRUPTIONS, "sensor"):
        there, here = (
            scotopic.corrupt(images.to(place), name, severities, seed=0)
            for place in (device, "cpu")
        )
        assert (there.cpu() - here).abs().mean() < 0.002, name


@pytest.mark.parametrize("precision", ["float32", *NARROW])
def test_a_classifier_learns_and_is_evaluated_and_diagnosed(device, precision, tmp_path):
    options = QUICK | {"epochs": 4, "device": device, "precision": precision, "mix": "poisson"}
    run = scotopic.train(arrays(), tmp_path / "run", compile=device == "cuda", **options)
    assert run.results["ran_on"]["compiled"] == (device == "cuda")
    scores = scotopic.evaluate(run, arrays(), tmp_path / "scores", device=device)
    assert scores["test"]["worst"] == run.results["test"]["worst"] > 0.8
    diagnosis = scotopic.diagnose(run, arrays(), device=device, images=8, measures=["sharpness"])
    assert diagnosis["models"][0]["groups"]["5"]["sharpness"][-1]["value"] > 0


def test_a_restorer_learns_with_a_critic(device, tmp_path):
    options = {"epochs": 6, "patch_size": 16, "device": device, "progress": False}
    run = scotopic.train(pairs(16), tmp_path, task="restore", method="critic", **options)
    scores = run.results["test"]["groups"]["all"]
    assert scores["value"] > scores["input"]["value"] + 2


def test_held_out_images_score_as_on_the_cpu(device, tmp_path):
    classifier = scotopic.train(arrays(), tmp_path / "classifier", **QUICK | UNTRIED)
    options = {"epochs": 1, "patch_size": 16, "device": device, "progress": False}
    restorer = scotopic.train(pairs(16), tmp_path / "restorer", task="restore", **options)
    for run, data in ((classifier, arrays()), (restorer, pairs(4, seed=1))):
        losses = []
        for place in (device, "cpu"):
            given = {"corruption": "night", "device": place, "overwrite": True}
            groups = scotopic.evaluate(run, data, tmp_path / "scores", **given)["test"]["groups"]
            losses.append([group["loss"] for group in groups.values()])
        assert losses[0] == pytest.approx(losses[1], rel=0.02, abs=1e-4)


def test_a_network_with_max_pooling_has_the_curvature_that_it_has_on_the_cpu(device):
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(4, 3))
    (images, labels, _), values = batch(), []
    for place in (device, "cpu"):
        diagnosis = scotopic.diagnose(
            model.to(place), (images.float(), labels), measures=["hessian"]
        )
        values.append(diagnosis["models"][0]["groups"]["all"]["hessian"]["eigenvalue"]["value"])
    assert values[0] == pytest.approx(values[1], rel=0.02)


def test_a_trial_of_the_critics_studies_runs(device):
    examples = torch.rand(12, 1, 8, 8).to(device), torch.eye(3).repeat(4, 1).to(device)
    ending = run_trial(Trial(TWO_LAYER, 4, 0.05, CRITIC, 0, 2, 0), examples, examples)
    assert ending["rademacher"] > 0 == ending["gap"]


def test_a_real_lack_of_memory_halves_the_batch(device):
    def work(ids):
        return len(torch.empty(2**50 if len(ids) > 2 else len(ids), device=device))

    assert AdaptiveBatcher().map(work, torch.arange(5)) == [2, 2, 1]


def test_jobs_side_by_side_run_on_the_gpus(device, tmp_path):
    if device != "cuda":
        pytest.skip("needs CUDA")
    assert choose_device("auto").startswith("cuda")
    assert compatible_gpus()
    np.savez(tmp_path / "data.npz", **arrays())
    options = {"methods": ["erm"], "seeds": [0, 1], "jobs": 2, "epochs": 1, "progress": False}
    results = scotopic.compare(tmp_path / "data.npz", tmp_path / "out", **options)
    assert results["arms"]["erm"]["status"] == "finished"
    runs = [scotopic.Run(folder) for folder in tmp_path.glob("out/runs/erm/seed-?")]
    assert [run.results["options"]["device"] for run in runs] == ["cuda"] * 2
