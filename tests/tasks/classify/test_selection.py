"""The defaults that follow from the images."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import scotopic
from scotopic.data.splits.samples import stable_order
from scotopic.tasks.classify.selection import labels, networks
from scotopic.tasks.classify.selection.budget import OPERATIONS_PER_SECOND, Budget

from helpers import UNTRIED, arrays, pictures, plan, split_of


def backgrounds(count=400):
    return np.random.default_rng(0).uniform(0.2, 0.4, (count, 10, 10)), np.arange(count) % 2


def arrows():
    images, classes = backgrounds()
    for row in range(2, 9):
        images[:, row, 6 - abs(row - 5)] += 0.5
    images[classes == 1] = images[classes == 1, :, ::-1]
    return images, classes


def chosen(data, **given):
    prepared = plan(data, {"device": "cpu", "epochs": 5, **given}, progress=False)
    return prepared.options, " ".join(prepared.notes)


def test_arrows_are_not_mirrored(tmp_path):
    run = scotopic.train(arrows(), tmp_path, epochs=5, progress=False)
    options = run.results["options"]
    assert (options["flip"], options["exposure"], options["corruption"]) == (
        False,
        "log",
        "night",
    )
    assert run.results["test"]["as_given"]["value"] >= 0.97
    assert "not mirrored" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("corruption", ["shot_noise", "none"])
def test_nor_are_they_by_a_named_method(corruption):
    assert not chosen(arrows(), method="sam", corruption=corruption)[0].flip
    assert chosen(pictures(100), method="sam", corruption=corruption)[0].flip


def test_dim_and_bright_classes_keep_their_light(tmp_path):
    images, classes = backgrounds()
    images[classes == 1] *= 2
    run = scotopic.train((images, classes), tmp_path, epochs=5, progress=False)
    options = run.results["options"]
    assert (options["exposure"], options["corruption"]) == ("none", "shot_noise")
    assert run.results["test"]["as_given"]["value"] >= 0.97


def test_without_exposure_night_is_still_left_out_for_them():
    images, classes = backgrounds()
    images[classes == 1] *= 2
    given = {"exposure": "none", "flip": False, "degrade": True}
    assert chosen((images, classes), **given)[0].corruption == "shot_noise"


def test_a_class_that_is_too_rare_to_judge_forbids_mirroring():
    images, classes = pictures(110)
    assert not chosen((images[:250], classes[:250]), model="small", exposure="local")[0].flip


def test_a_rate_is_for_the_network_that_the_size_gives(tiny_dinov2):
    assert chosen(pictures(10, size=(60, 90)), lr=0.002)[0].model == "timm:resnet18"


def test_brightness_that_only_goes_with_the_label_is_still_evened_out():
    images, classes = arrows()
    images[classes == 1] /= 2
    options, _ = chosen((images, classes))
    assert (options.exposure, options.degrade, options.corruption) == ("log", True, "night")


def test_classes_that_a_mirror_keeps_are_mirrored_and_an_easy_set_trains_offline():
    options, notes = chosen(pictures(100))
    assert (options.flip, options.model) == (True, "fast")
    assert re.search(r"Cannot download.*Selected fast.*scored 100%", notes)


def test_one_pair_that_is_lost_counts_among_many_that_are_not():
    rng = np.random.default_rng(0)
    classes = np.arange(960) % 8
    images = rng.uniform(0.1, 0.3, (8, 8, 8))[classes.clip(max=6)] + rng.normal(
        0, 0.01, (960, 8, 8)
    )
    images[classes == 7] *= 2
    assert chosen((images.clip(0, 1), classes), model="small")[0].exposure == "none"


def test_offline_a_poor_network_from_scratch_stops_the_run():
    with pytest.raises(scotopic.InputError, match=r"Cannot download.*only \d\d\.\d%.*--model fast"):
        chosen(backgrounds())


@pytest.fixture
def scores(tiny_dinov2, monkeypatch):
    """Set the accuracy of the small probe and of the trial from scratch, and the probes' losses."""
    values = {"probe": 0.8, "scratch": 0.5, "dinov2": 0.5, "dinov2-base": 0.6}
    probe = networks.NetworkSelection._probe

    def probed(selection, name):
        result = probe(selection, name)
        hits = torch.full_like(result.result.hits, values["probe"])
        return replace(result, result=replace(result.result, hits=hits, loss=values[name]))

    monkeypatch.setattr(networks.NetworkSelection, "_probe", probed)
    monkeypatch.setattr(
        networks.NetworkSelection, "_from_scratch", lambda *_, long: (None, values["scratch"])
    )
    monkeypatch.setattr(
        networks.NetworkSelection, "_accuracy_with_more_images", lambda *_: values.get("rematch")
    )
    return values


@pytest.mark.parametrize(
    ("images", "given", "changes", "expected"),
    [
        (60, {}, {}, ("dinov2", True)),
        (60, {}, {"scratch": 0.79}, ("dinov2", True)),
        (60, {}, {"scratch": 0.81}, ("fast", None)),
        (60, {}, {"scratch": 0.81, "rematch": 0.82}, ("dinov2", True)),
        (60, {}, {"dinov2-base": 0.49}, ("dinov2-base", True)),
        (60, {"budget": 0.3}, {"dinov2-base": 0.49}, ("dinov2", True)),
        (1200, {}, {}, ("dinov2", False)),
        (1200, {}, {"dinov2-base": 0.45}, ("dinov2-base", True)),
        (1200, {"budget": 3}, {}, ("dinov2", True)),
    ],
)
def test_the_better_candidate_wins_within_the_budget(images, given, changes, expected, scores):
    scores.update(changes)
    options = plan(backgrounds(images), {"exposure": "gain", "flip": False, **given}).options
    assert (options.model, options.freeze) == expected
    assert bool(options.probe) == (options.model != "fast")


def test_a_budget_too_small_for_any_candidate_gives_the_cheapest(scores):
    options, notes = chosen(pictures(20, (48, 48)), budget=1e-6, exposure="gain")
    assert (options.model, options.network_size, options.epochs) == ("dinov2", 32, 5)
    assert "No candidate fits --budget" in notes


def test_mirroring_a_frozen_backbones_images_is_budgeted_for_each_epoch(scores):
    given = {"budget": 0.5, "exposure": "gain", "epochs": 30}
    once, _ = chosen(pictures(20, (48, 48)), **given)
    mirrored, notes = chosen(pictures(20, (48, 48)), flip=True, **given)
    assert mirrored.network_size < once.network_size
    assert "linear probe on" not in notes


def test_a_budget_shortens_training_from_scratch_but_not_below_given_epochs():
    given = {"budget": 0.01, "exposure": "log", "flip": False}
    assert plan(pictures(20), given).options.epochs < 25
    assert plan(pictures(20), given | {"epochs": 30}).options.epochs == 30


@given(st.integers(20, 900), st.integers(20, 900), st.integers(10, 10**5), st.floats(1, 10**4))
def test_what_a_budget_allows_fits_it(height, width, images, seconds):
    budget = Budget(seconds * OPERATIONS_PER_SECOND, (height, width), images, images // 8, 50)
    small, base = (budget.largest_side(model) or 0 for model in ("dinov2", "dinov2-base"))
    assert base <= small
    if base:
        assert budget.probe_cost("dinov2-base", base) <= budget.operations
    assert budget.tuning_epochs() <= 0 or small >= budget.natural_side


def test_the_sample_that_decides_is_the_same_in_any_order():
    images, classes = backgrounds(60)
    shuffle = np.random.default_rng(1).permutation(60)
    firsts = []
    for order in (np.arange(60), shuffle):
        split = split_of(images[order, None], classes[order], ["a", "b"])
        firsts.append(order[stable_order(split)[:10]].tolist())
    assert firsts[0] == firsts[1]
    assert classes[firsts[0]].tolist() == [0, 1] * 5


@pytest.mark.parametrize(("misleading", "method"), [(False, "erm"), (True, "groupdro")])
def test_a_group_method_must_beat_erm_on_the_worst_validation_group(misleading, method):
    """In the rare group, a strong cue is the other way round and only a faint one is true."""
    rng = np.random.default_rng(0)

    def part(count, rare_share):
        images, classes = rng.uniform(0.2, 0.4, (count, 10, 10)), np.arange(count) % 2
        rare = rng.random(count) < rare_share
        images[:, :2] += 0.5 * (classes ^ (rare & misleading))[:, None, None]
        images[:, 7] += 0.03 * classes[:, None]
        return images, classes, np.where(rare, "rare", "usual")

    data = {"train": part(1500, 0.03), "val": part(200, 0.5), "test": part(20, 0.5)}
    options, notes = chosen(data, **UNTRIED)
    assert options.method == method
    assert f"Selected {method} (--method)" in notes


def test_brightness_separates_classes_as_their_ranks_say():
    means = np.concatenate([np.linspace(low, low + 0.3, 20) for low in (0.1, 0.2, 0.45)])
    split = split_of(
        np.ones((60, 1, 2, 2)) * means[:, None, None, None], np.arange(60) // 20, [*"abc"]
    )
    assert labels.apart_by_brightness(split).nonzero().tolist() == [[0, 2], [1, 2], [2, 0], [2, 1]]


@pytest.mark.parametrize(
    ("images", "recipe"), [(800, (32, 72, 0.05)), (8000, (100, 30, 0.1)), (60, (32, 200, 0.05))]
)
def test_few_images_get_more_epochs_of_smaller_batches(images, recipe):
    options = plan(backgrounds(images), UNTRIED, progress=False).options
    assert (options.batch_size, options.epochs, options.lr) == recipe


def test_a_ladder_only_selects_the_constants_of_shot_noise():
    options, _ = chosen(arrays(), ladder="imagenet", model="small")
    assert (options.corruption, options.ladder) == ("shot_noise", "imagenet")
    assert (options.exposure, options.calibrate, options.keep_together) == ("log", True, True)


def test_the_papers_benchmark_takes_none_of_this():
    options = plan(arrays(), {"mix": "poisson"}, progress=False).options
    assert (options.corruption, options.exposure, options.flip) == ("shot_noise", "none", True)
    assert (options.keep_together, options.epochs, options.batch_size) == (False, 100, 32)


def test_noise_that_hides_the_label_is_left_out(tmp_path):
    def faint_stripes(count, agreeing):
        """Brightness goes with the label in that share of them."""
        rng, classes = np.random.default_rng(count), np.arange(count) % 2
        cue = np.where(rng.random(count) < agreeing, classes, 1 - classes)
        waves = np.sin(np.arange(16) * 1.5 + rng.uniform(0, 6.3, (count, 1, 1))).repeat(16, 1)
        waves[classes == 1] = waves[classes == 1].swapaxes(1, 2)
        return (0.45 + 0.08 * cue[:, None, None] + 0.008 * waves).astype(np.float32), classes

    run = scotopic.train(
        faint_stripes(600, 0.95), tmp_path, epochs=5, model="small", progress=False
    )
    images, classes = faint_stripes(100, 0)
    predicted = scotopic.load(run)(torch.from_numpy(images)[:, None]).argmax(1).numpy()
    assert (predicted == classes).mean() >= 0.97
