"""`make gpu` runs these on each accelerator that it finds. Without one they run on the CPU."""

import pytest
import torch

import scotopic
from scotopic.corruptions.table import CORRUPTIONS
from scotopic.methods.table import METHODS

from helpers import QUICK, Rig, arrays, batch, network, pairs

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
    found = scotopic.diagnose(run, arrays(), device=device, images=8, measures=["sharpness"])
    assert found["models"][0]["groups"]["5"]["sharpness"][-1]["value"] > 0


def test_a_restorer_learns_with_a_critic(device, tmp_path):
    options = {"epochs": 6, "patch_size": 16, "device": device, "progress": False}
    run = scotopic.train(pairs(16), tmp_path, task="restore", method="critic", **options)
    scores = run.results["test"]["groups"]["all"]
    assert scores["value"] > scores["input"]["value"] + 2
