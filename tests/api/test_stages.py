"""Tests of the trainer's support for JTT, EIIL and group-balanced sampling."""

import numpy as np
import pytest
import torch

import scotopic
from scotopic.options.train import TrainOptions
from scotopic.training.image_batches import TrainingSet

from helpers import QUICK, arrays, assert_identical, split_of, weights_of


def trained_weights(tmp_path, name, data=None, **options):
    run = scotopic.train(data or arrays(mislabelled=True), tmp_path / name, **QUICK | options)
    return weights_of(run)


def differ(first, second):
    return any(not first[name].equal(second[name]) for name in first)


def test_jtt_starts_afresh_so_that_a_weight_of_one_is_erm(tmp_path):
    erm = trained_weights(tmp_path, "erm", method="erm")
    assert_identical(trained_weights(tmp_path, "one", method="jtt", upweight=1), erm)
    assert differ(trained_weights(tmp_path, "many", method="jtt"), erm)


@pytest.mark.parametrize("method", ["jtt", "eiil"])
def test_the_first_stage_counts_as_training_and_never_sees_the_datas_groups(tmp_path, method):
    weights = []
    for count in (2, 3):
        data = arrays(mislabelled=True)
        data |= {"site_train": np.arange(90) % count, "site_test": np.arange(30) % count}
        options = QUICK | {"method": method, "group": "site", "select": "last", "first_epochs": 3}
        run = scotopic.train(data, tmp_path / str(count), **options)
        weights.append(weights_of(run))
    assert_identical(*weights)
    assert (run.results["first_stage"]["epochs"], len(run.history)) == (3, 2)
    assert run.results["train_seconds"] > sum(epoch["train_seconds"] for epoch in run.history)


def test_balanced_batches_draw_the_groups_equally_and_a_repeat_gets_new_noise():
    sites = np.repeat(["a", "b", "c"], [100, 19, 1])
    split = split_of(np.full((120, 1, 4, 4), 0.5), np.arange(120) % 2, ["x", "y"], site=sites)
    options = {"group": ("site",), "ladder": "imagenet", "degrade": True, "batch_size": 30}
    data = TrainingSet(split, TrainOptions(method="group-balanced", **options))
    batches = list(data.batches(1, balanced=True))
    assert [batch.groups.bincount().tolist() for batch in batches] == [[10, 10, 10]] * 4
    assert len(torch.cat([batch.ids[batch.groups == 0] for batch in batches]).unique()) == 40
    assert (
        len(torch.cat([batch.views[0][batch.groups == 2] for batch in batches]).unique(dim=0)) > 20
    )


def test_balanced_batches_mix_the_classes_when_the_groups_outnumber_a_batch():
    labels, patients = np.arange(400) // 200, [f"p{n // 2:03}" for n in range(400)]
    split = split_of(np.full((400, 1, 4, 4), 0.5), labels, ["x", "y"], patient=np.array(patients))
    options = {"group": ("patient",), "corruption": "none", "batch_size": 50}
    data = TrainingSet(split, TrainOptions(method="group-balanced", **options))
    batches = list(data.batches(1, balanced=True))
    assert all(0.25 < batch.targets.float().mean() < 0.75 for batch in batches)
    assert torch.cat([batch.ids for batch in batches]).sort().values.tolist() == list(range(400))


def test_the_data_seed_fixes_the_benchmark_and_the_seed_the_training(tmp_path):
    options = QUICK | {"method": "erm", "mix": "poisson", "data_seed": 5, "per_class": 20}
    runs = [scotopic.train(arrays(), tmp_path / str(n), seed=n, **options) for n in (0, 1)]
    assert differ(*map(weights_of, runs))
    assert len({(run.folder / "samples.png").read_bytes() for run in runs}) == 1
    assert runs[1].results["data"]["splits"]["train"] == 60
    again = scotopic.evaluate(runs[1], arrays(), tmp_path / "again")
    assert again["test"]["groups"] == runs[1].results["test"]["groups"]
