from itertools import count

import pytest

import scotopic
from scotopic.options.train import TrainOptions
from scotopic.training.epoch_selection import selected_epoch

from helpers import QUICK, arrays


def chosen(epochs, counts, select, macros=(0.9, 0.1, 0.1, 0.1), **options):
    history = [
        {
            "epoch": number,
            "val": {
                "macro": macro,
                "images": sum(counts),
                "groups": {n: {"value": v, "count": counts[n]} for n, v in enumerate(values)},
            },
        }
        for number, (values, macro) in enumerate(zip(epochs, macros, strict=False), start=1)
    ]
    return selected_epoch(history, TrainOptions(method="erm", select=select, **options))


@pytest.mark.parametrize(("rule", "epoch"), [("worst", 3), ("mean", 2), ("macro", 1), ("last", 4)])
def test_each_rule_selects_its_own_epoch(rule, epoch):
    assert chosen([(0.5, 0.6), (0.4, 1.0), (0.5, 0.7), (0.3, 0.3)], (50, 50), rule) == epoch


@pytest.mark.parametrize("rule", ["worst", "mean"])
def test_three_images_never_pick_the_epoch(rule):
    epochs = [(0.9, 0.0), (0.6, 1.0)]
    assert chosen(epochs, (100, 3), rule) == 1
    assert chosen(epochs, (100, 3), rule, min_group_size=3) == 2


def test_groups_that_are_all_small_count_as_one():
    assert chosen([(1.0, 0.0), (0.6, 0.6)], (19, 3), "worst") == 1


@pytest.mark.parametrize("rule", ["worst", "mean", "macro"])
def test_a_tiny_validation_split_keeps_the_last_epoch(rule):
    assert chosen([(1.0,), (0.0,)], (3,), rule) == 2


def test_no_epoch_is_selected_before_the_penalty_begins(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "scotopic.training.epoch_selection.validation_score", lambda summary, _: next(calls)
    )
    calls = count()  # So that the earliest candidate always scores best.
    options = QUICK | {"method": "mm-rex", "warm_up": 0.6, "epochs": 4, "mix": "poisson"}
    assert scotopic.train(arrays(), tmp_path, **options).results["selected_epoch"] == 3
