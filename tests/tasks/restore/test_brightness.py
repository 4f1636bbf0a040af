"""How the brightness of the outputs is found from that of the pairs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import scotopic
from scotopic.methods.losses import LOSSES
from scotopic.tasks.restore.config import config_for
from scotopic.tasks.restore.planning import plan
from scotopic.tasks.restore.report import headline
from scotopic.tasks.restore.workload import Restoration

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
    assert warning in headline(run.results)
    assert warning in headline(scotopic.evaluate(run, data, tmp_path / "scores"))
    assert warning not in headline(restorer.results)


def test_an_estimated_gain_undoes_each_exposure(tmp_path):
    run = scotopic.train((SCENES * EXPOSURES, SCENES), tmp_path, **UNTRAINED)
    new = torch.tensor(cells(6, 48, seed=1)).float()[:, None]
    with torch.no_grad():
        for exposure in (0.2, 0.7):
            assert (scotopic.load(run)(exposure * new) - new).abs().mean() < 0.05


@pytest.mark.parametrize(
    ("inputs", "given", "wanted"),
    [
        (SCENES + NOISE, {}, ("rmse", "linear", "worst")),
        (SCENES * EXPOSURES + NOISE, {}, ("rmse", "linear", "last")),
        (SCENES + NOISE, {"noisy_targets": True}, ("mse", "cosine", "worst")),
        (1 - SCENES, {}, ("l1", "linear", "worst")),
    ],
)
def test_the_recipe_suits_the_kind_of_pairs(inputs, given, wanted):
    options = plan((inputs, SCENES), given).options
    assert (options.loss, options.schedule, options.select) == wanted


def test_an_exact_patch_has_a_finite_gradient():
    outputs = torch.tensor([[0.0, 0.0], [1.0, -7.0]], requires_grad=True)
    losses = LOSSES["rmse"](outputs, torch.zeros(2, 2))
    losses.sum().backward()
    assert losses.tolist() == pytest.approx([0, 5])
    assert outputs.grad.isfinite().all()


@pytest.mark.parametrize("gated", [False, True])
def test_a_run_keeps_its_network_when_resumed_or_continued(tmp_path, monkeypatch, gated):
    """Earlier releases had no gate where the brightness is estimated."""
    data, options = (SCENES * EXPOSURES, SCENES), UNTRAINED | {"epochs": 2}

    def stop(workload, epoch, **keywords):
        if epoch == 2:
            raise RuntimeError("stopped")
        return batches(workload, epoch, **keywords)

    batches = Restoration.batches
    with monkeypatch.context() as patch:
        patch.setattr(Restoration, "batches", stop)
        if not gated:
            patch.setattr(
                "scotopic.tasks.restore.workload.config_for",
                lambda *given: replace(config_for(*given), gated=False),
            )
        with pytest.raises(RuntimeError, match="stopped"):
            scotopic.train(data, tmp_path / "first", **options)
    first = scotopic.train(data, tmp_path / "first", resume=True, progress=False)
    second = scotopic.train(data, tmp_path / "second", weights=str(first.folder), **UNTRAINED)
    assert [scotopic.load(run).config.gated for run in (first, second)] == [gated, gated]
