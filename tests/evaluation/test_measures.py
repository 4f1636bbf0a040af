from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch import nn

from scotopic.evaluation.intervals import accuracy
from scotopic.evaluation.labels import LABELS, LabelEvalSet, measures
from scotopic.evaluation.scores import means
from scotopic.evaluation.thresholds.bounds import (
    Threshold,
    effect,
)
from scotopic.tasks.classify.alarms import chance_notes

from helpers import split_of


def answers_to(logits, labels, watching=0):
    """Score `logits` by the real evaluation code, with a model that reads them off the image."""
    classes = [f"c{n:02}" for n in range(logits.shape[1])]
    split = split_of(torch.sigmoid(logits)[:, None, None].numpy(), labels, classes)
    model = nn.Flatten()
    model.register_buffer("anchor", torch.zeros(1))
    model.register_forward_hook(lambda *given: given[-1].logit())
    scorer = replace(LABELS, watched_class=watching)
    return LabelEvalSet(split, None, 0, "test", scorer=scorer).answers(model)["all"], classes


def long_tail(seed, count=300, classes=9):
    """Return logits and long-tailed labels.

    The last class has no images, and the one before it is never predicted.
    """
    rng = np.random.default_rng(seed)
    labels = np.minimum(rng.geometric(0.3, count) - 1, classes - 2)
    logits = rng.normal(size=(count, classes)) + 1.5 * np.eye(classes)[labels]
    logits[:, -2] -= 8
    return torch.tensor(logits).float(), labels


@pytest.mark.parametrize("seed", range(5))
def test_every_measure_is_scikit_learns(seed):
    logits, labels = long_tail(seed)
    answers, classes = answers_to(logits, labels)
    trained = dict(zip(classes, [90, 50, 30, 9, 7, 5, 3, 1, 0], strict=True))
    ours, predicted, every = (
        measures(answers, classes, trained),
        logits.argmax(1),
        range(len(classes)),
    )
    assert ours["value"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert ours["macro_f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    top = metrics.top_k_accuracy_score(labels, logits, k=5, labels=every)
    assert ours["top5"]["value"] == pytest.approx(top)
    theirs = metrics.precision_recall_fscore_support(
        labels, predicted, average=None, zero_division=np.nan
    )
    for name, *wanted, _ in zip(ours["classes"], *theirs, strict=True):
        per_class = ours["classes"][name]
        shares = [
            per_class[key]["value"] if per_class[key] else np.nan for key in ("precision", "recall")
        ]
        assert [*shares, per_class["f1"]] == pytest.approx(wanted, nan_ok=True)
    matrix = [[ours["confusion"].get(row, {}).get(name, 0) for name in classes] for row in classes]
    assert matrix == metrics.confusion_matrix(labels, predicted, labels=every).tolist()
    weights = np.array(list(trained.values()))[labels] / np.bincount(labels)[labels]
    assert ours["class_means"] == pytest.approx(
        {
            "example": metrics.accuracy_score(labels, predicted),
            "class": metrics.recall_score(
                labels, predicted, labels=np.unique(labels), average="macro"
            ),
            "training_share": metrics.accuracy_score(labels, predicted, sample_weight=weights),
        }
    )


def test_a_thresholds_effect_is_scikit_learns():
    logits, labels = long_tail(0)
    answers, _ = answers_to(logits, labels, watching=1)
    ours = effect(answers, Threshold(1, 0.2, {}, torch.arange(100, 300), {}, {}))
    flagged, wanted = logits.softmax(1)[100:, 1] >= 0.2, labels[100:] == 1
    (_, false_alarms), (missed, _) = metrics.confusion_matrix(wanted, flagged, normalize="true")
    assert [rate["value"] for rate in ours.values()] == pytest.approx(
        [missed, false_alarms, metrics.precision_score(wanted, flagged)]
    )


def test_no_mean_by_training_share_without_every_trained_group():
    figures = {"day": {"value": 0.9, "count": 30}, "night": {"value": 0.5, "count": 10}}
    result = means(figures, {"day": 9, "night": 1}, "group")
    assert result == pytest.approx({"example": 0.8, "group": 0.7, "training_share": 0.86})
    assert "training_share" not in means(figures, {"day": 9, "dusk": 1}, "group")


@pytest.mark.parametrize("correlation", [0.01, 0.3, 0.95])
def test_intervals_cover_the_truth_with_bursts_of_related_frames(correlation):
    rng, covered = np.random.default_rng(0), []
    for truth in rng.uniform(0.6, 0.9, 1500):
        units = np.repeat(np.arange(60), rng.geometric(1 / 8, 60))
        chances = rng.beta(*np.array([truth, 1 - truth]) * (1 / correlation - 1), 60)[units]
        result = accuracy(torch.tensor(rng.random(len(units)) < chances), torch.tensor(units))
        covered.append(result["low"] <= truth <= result["high"])
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("right", [0, 7, 20])
@pytest.mark.parametrize("copies", [1, 9])
def test_copies_of_a_frame_count_as_one(right, copies):
    once = (torch.arange(20) < right).double()
    result = accuracy(once.repeat(copies), torch.arange(20).repeat(copies))
    assert result == pytest.approx(accuracy(once) | {"count": 20 * copies, "units": 20})


def test_chance_is_told_from_skill_however_uneven_the_classes():
    labels = np.repeat([0, 1, 2], [270, 20, 10])
    skilled = 4 * torch.eye(3)[labels] + torch.randn(300, 3)
    assert not chance_notes(*answers_to(skilled, labels), "")
    constant = torch.tensor([2.0, 0, 0]) + torch.randn(300, 3) / 9
    (note,) = chance_notes(*answers_to(constant, labels), "")
    assert "90.0%, and chance gives 90.0%" in note
    (note,) = chance_notes(*answers_to(skilled[:, [0, 2, 1]], labels), "")
    assert "c01 read as c02, c02 read as c01" in note
