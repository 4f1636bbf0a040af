import pytest
import torch
from torch import nn

import scotopic
from scotopic.corruptions.base import Corrupter
from scotopic.corruptions.suite import SINGLE_NAMES, suite_for
from scotopic.evaluation.eval_set import EvalSet
from scotopic.evaluation.labels import LabelEvalSet
from scotopic.runs.models import read_model
from scotopic.tasks.restore.evaluate import pair_eval_set
from scotopic.tasks.restore.model import Restorer, RestorerConfig

from fake_gpu import GPU, FakeGpu, out_of_memory_above
from helpers import arrays, assert_identical, pairs, read_splits


def suite(name="gaussian_noise"):
    return suite_for({"corruption": name, "ladder": "cifar"}, (3, 9, 12))


def classifier():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 3, (9, 12)), nn.Flatten())


def losses(eval_set, model):
    """Return each group's per-image losses."""
    return {name: scored.losses for name, scored in eval_set.score(model).items()}


@pytest.fixture
def corrupted(monkeypatch):
    """Record the device and size of each corrupted batch. The CPU takes four images at once."""
    calls, usual = [], Corrupter.__call__

    def watched(corrupter, images, *rest):
        calls.append((images.device, len(images)))
        return usual(corrupter, images, *rest)

    monkeypatch.setattr(Corrupter, "__call__", watched)
    monkeypatch.setattr("scotopic.data.datasets.dataset._CHUNK_VALUES", 1)
    return calls


@pytest.mark.parametrize("name", SINGLE_NAMES)
def test_each_corruption_of_held_out_images_stays_on_their_device(name):
    images, ids = torch.rand(3, 3, 9, 12), torch.tensor([4, 0, 7])
    eval_set = EvalSet(None, suite(name), 0, "val")
    on_cpu = [dark for *_, dark in eval_set.corrupted(images, ids)]
    with FakeGpu():
        on_gpu = [dark for *_, dark in eval_set.corrupted(images.to(GPU), ids)]
        assert {dark.device for dark in on_gpu} == {GPU}
        on_gpu = [dark.cpu() for dark in on_gpu]
    torch.testing.assert_close(on_gpu, on_cpu)


def test_a_classifiers_images_are_corrupted_on_its_gpu_together_and_once(corrupted):
    split, model = read_splits(arrays())["test"], classifier()
    on_cpu = losses(LabelEvalSet(split, suite(), 0, "val"), model)
    assert max(size for _, size in corrupted) == 4
    corrupted.clear()
    validation = LabelEvalSet(split, suite(), 0, "val", repeated=True)
    with FakeGpu():
        first, second = (losses(validation, model.to(GPU)) for _ in range(2))
    assert corrupted == [(GPU, 30)] * 6
    torch.testing.assert_close(first, on_cpu)
    assert_identical(second, first)


@pytest.mark.parametrize(("room", "again"), [(30, 0), (13, 18), (7, 30)])
def test_validation_corrupts_again_only_what_it_has_no_room_for(
    room, again, corrupted, monkeypatch
):
    split, model = read_splits(arrays())["test"], classifier()
    monkeypatch.setattr("scotopic.evaluation.eval_set._KEPT_VALUES", room * 6 * 3 * 9 * 12)
    validation = LabelEvalSet(split, suite(), 0, "val", repeated=True)
    first = losses(validation, model)
    corrupted.clear()
    assert_identical(losses(validation, model), first)
    assert sum(size for _, size in corrupted) == 6 * again


def test_validation_keeps_to_the_batch_that_fits_the_gpu(corrupted):
    split, model = read_splits(arrays())["test"], classifier()
    on_cpu = losses(LabelEvalSet(split, suite(), 0, "val"), model)
    validation = LabelEvalSet(split, suite(), 0, "val", repeated=True)
    with FakeGpu(refuse=out_of_memory_above(10)):
        losses(validation, model.to(GPU))
        corrupted.clear()
        torch.testing.assert_close(losses(validation, model), on_cpu)
    assert not corrupted
    assert sum(size for _, size in validation._kept) == len(split)


def test_a_restorers_images_are_corrupted_on_its_gpu_together_and_once(corrupted, tmp_path):
    options = {"epochs": 1, "patch_size": 16, "device": "cpu", "progress": False}
    run = scotopic.train(pairs(8), tmp_path, task="restore", **options)
    saved = read_model(run, RestorerConfig, allow_code=False)
    eval_set, *_ = pair_eval_set(saved, pairs(6, seed=1), {"corruption": ("gaussian_noise",)})
    model = saved.build(Restorer)
    on_cpu = eval_set.score(model, full=False)
    assert max(size for _, size in corrupted) == 4
    corrupted.clear()
    assert_identical(eval_set.score(model, full=False), on_cpu)
    assert not corrupted
    with FakeGpu(refuse=out_of_memory_above(4)):  # The network still takes a few at a time.
        on_gpu = eval_set.score(model.to(GPU), full=False)
    assert corrupted == [(GPU, 6)] * 6
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-3, rtol=0)
