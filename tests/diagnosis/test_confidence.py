"""Calibration, coverage and the OOD scores."""

import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

import scotopic
from scotopic.diagnosis.calibration import calibration
from scotopic.diagnosis.ood import LABEL_FREE_RHO, auroc, label_free_scores

from helpers import assert_identical, batch, network


def before_and_after_ascent(model, images, labels, rho):
    """Return the probabilities before and after a gradient ascent step of length `rho`."""
    model = copy.deepcopy(model)
    logits = model(images)
    F.cross_entropy(logits, labels).backward()
    norm = torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).norm()
    torch.optim.SGD(model.parameters(), rho / norm, maximize=True).step()
    return logits.softmax(1).detach(), model(images).softmax(1).detach()


def test_the_papers_score_takes_one_ascent_for_a_batch_of_all_groups():
    model, (images, labels, groups) = network(), batch()
    before, after = before_and_after_ascent(model, images, labels, 0.05)
    expected = before.amax(1) - after.amax(1)
    diagnosis = scotopic.diagnose(model, (images, labels, groups), measures=["ood"])
    (measured,) = diagnosis["models"]
    for name, group in diagnosis["groups"].items():
        scores = measured["groups"][name]["ood"]["scores"]
        assert scores["paper"] == pytest.approx(expected[group["examples"]].tolist())
        assert scores["confidence"] == pytest.approx(1 - before.amax(1)[group["examples"]])
    shown = [
        diagnosis["groups"][image["group"]]["examples"][image["index"]]
        for image in measured["gallery"]["paper"]
    ]
    assert shown == expected.topk(8).indices.tolist()


def test_the_label_free_score_is_each_images_own():
    model, images = network(batch_norm=True, dropout=0.5), batch(6)[0]
    scores = label_free_scores(model, images)
    assert_identical(label_free_scores(model, images[[4, 1]]), scores[[4, 1]])
    model.eval()
    for image, score in zip(images.split(1), scores, strict=True):
        label = model(image).argmax(1)
        before, after = before_and_after_ascent(model, image, label, LABEL_FREE_RHO)
        assert score == pytest.approx((before - after)[0, label].item())


def test_the_label_free_score_ranks_images_whose_confidence_rounds_to_one():
    model = torch.nn.Linear(1, 2, bias=False)
    model.weight.data = torch.tensor([[1.0], [-1.0]])
    with torch.inference_mode():
        scores = label_free_scores(model, torch.tensor([[9.0], [11.0]]))
    assert scores[0] > scores[1] > 0


@given(*[st.lists(st.integers(0, 5), min_size=2, max_size=30)] * 2)
def test_the_auroc_is_mann_and_whitneys_share_with_ties(first, second):
    area = auroc(torch.tensor(first), torch.tensor(second))
    expected = mannwhitneyu(first, second, method="asymptotic").statistic / len(first) / len(second)
    assert area["value"] == pytest.approx(expected)
    assert 0 <= area["low"] <= area["value"] <= area["high"] <= 1
    assert area["low"] < area["high"]


def test_the_aurocs_interval_is_that_of_chance_on_like_groups():
    area = auroc(torch.randn(400), torch.randn(900))
    assert area["high"] - area["value"] == pytest.approx(1.96 * (1301 / 12 / 360_000) ** 0.5, 0.05)


def test_calibration_and_coverage_equal_the_values_worked_by_hand():
    confidences = torch.tensor([0.9] * 20 + [0.6] * 20).double()
    labels = torch.tensor([0] * 14 + [1] * 6 + [0] * 13 + [1] * 7)
    figures = calibration(torch.stack([confidences, 1 - confidences], 1).log(), labels)
    assert [point["value"] for point in figures["bins"]] == pytest.approx([0.65, 0.7])
    assert figures["error"]["value"] == pytest.approx((0.05 + 0.2) / 2)
    assert figures["overconfidence"]["value"] == pytest.approx((0.2 - 0.05) / 2)
    kept = {
        point["coverage"]: (point["value"], point["threshold"]) for point in figures["coverage"]
    }
    assert kept[0.5] == pytest.approx((0.7, 0.9))
    assert kept[1] == pytest.approx((27 / 40, 0.6))


def test_a_calibrated_models_interval_reaches_zero_and_an_overconfident_ones_does_not():
    logits = 2 * torch.randn(20, 500, 4).double()
    labels = torch.distributions.Categorical(logits=logits).sample()
    for scale, expected in ((1, 20), (3, 0)):
        errors = [calibration(*pair)["error"] for pair in zip(scale * logits, labels, strict=True)]
        assert sum(error["low"] == 0 for error in errors) == expected
