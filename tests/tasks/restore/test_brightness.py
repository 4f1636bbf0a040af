"""How the brightness of the outputs is found from that of the pairs."""

import numpy as np
import pytest
import torch

import scotopic
from scotopic.tasks.restore.planning import plan
from scotopic.tasks.restore.report import answer

from helpers import cells

RNG = np.random.default_rng(0)
SCENES = cells(30, 48).astype(np.float32)
EXPOSURES = RNG.uniform(0.1, 0.9, (30, 1, 1)).astype(np.float32)
NOISE = RNG.normal(0, 0.01, SCENES.shape).astype(np.float32)
UNTRAINED = {"task": "restore", "epochs": 1, "epoch_patches": 8, "lr": 1e-9, "progress": False}


@pytest.mark.parametrize(
    ("inputs", "brightness"),
    [
        (SCENES + NOISE, "follow"),
        (SCENES / 5 + 0.1 + NOISE, "follow"),
        (SCENES * EXPOSURES + NOISE, "estimate"),
        (1 - SCENES, "fixed"),
    ],
)
def test_the_pairs_decide(inputs, brightness):
    assert plan((inputs, SCENES), {}).options.brightness == brightness


@pytest.mark.parametrize(("corruption", "brightness"), [("shot_noise", "follow"), ("fog", "fixed")])
def test_a_corruption_that_changes_the_light_needs_a_network_that_sees_it(corruption, brightness):
    assert plan(SCENES, {"corruption": corruption}).options.brightness == brightness


def test_the_inputs_noise_does_not_flatten_the_gain(tmp_path):
    run = scotopic.train((SCENES / 5 + 0.1 + 20 * NOISE, SCENES), tmp_path, **UNTRAINED)
    found = scotopic.predict(run, SCENES[0] / 5 + 0.1)
    np.testing.assert_allclose(found, SCENES[0], atol=0.05)


def test_the_headline_says_when_counts_cannot_be_compared(tmp_path, restorer):
    warning, data = "counts cannot be compared between images", (SCENES * EXPOSURES, SCENES)
    run = scotopic.train(data, tmp_path / "run", **UNTRAINED)
    assert warning in answer(run.results)
    assert warning in answer(scotopic.evaluate(run, data, tmp_path / "scores"))
    assert warning not in answer(restorer.results)


def test_an_estimated_gain_undoes_each_exposure(tmp_path):
    run = scotopic.train((SCENES * EXPOSURES, SCENES), tmp_path, **UNTRAINED)
    new = torch.tensor(cells(6, 48, seed=1)).float()[:, None]
    with torch.no_grad():
        for exposure in (0.2, 0.7):
            assert (scotopic.load(run)(exposure * new) - new).abs().mean() < 0.05
