"""The defaults that follow from the images."""

import re

import numpy as np
import pytest
import torch

import scotopic
from scotopic.tasks.classify.choosing import labels, networks
from scotopic.tasks.classify.planning import plan

from helpers import UNTRIED, arrays, pictures, split_of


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
        "local",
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
    assert (options.exposure, options.degrade, options.corruption) == ("local", True, "night")


def test_classes_that_a_mirror_keeps_are_mirrored_and_an_easy_set_needs_no_download():
    options, notes = chosen(pictures(100))
    assert (options.flip, options.model) == (True, "fast")
    assert "short trial" in notes
    assert "download" not in notes


def test_one_pair_that_is_lost_counts_among_many_that_are_not():
    rng = np.random.default_rng(0)
    classes = np.arange(960) % 8
    images = rng.uniform(0.1, 0.3, (8, 8, 8))[classes.clip(max=6)] + rng.normal(
        0, 0.01, (960, 8, 8)
    )
    images[classes == 7] *= 2
    assert chosen((images.clip(0, 1), classes), model="small")[0].exposure == "none"


def test_offline_it_says_so_and_goes_on():
    options, notes = chosen(backgrounds())
    assert options.model == "fast"
    assert "Cannot download the weights of timm:vit_small_patch14_dinov2" in notes


def test_features_are_chosen_where_they_win(tiny_dinov2, monkeypatch):
    def hits(one, split, view=None):
        return (torch.arange(len(split)) % 10 < (9 if one.options.model == "dinov2" else 4)).float()

    monkeypatch.setattr(networks.Tried, "hits", hits)
    options, notes = chosen(backgrounds())
    assert (options.model, options.exposure, options.degrade) == ("dinov2", "gain", False)
    assert re.search(r"fast 4\d%, dinov2 9\d%", notes)


@pytest.mark.parametrize(("errors", "wins"), [(40, False), (36, False), (20, True)])
def test_a_dearer_network_must_win_clearly(errors, wins):
    small, dear = (
        networks.Candidate("", {}, (torch.arange(200) >= n).float()) for n in (40, errors)
    )
    assert dear.beats(small) == wins


@pytest.mark.parametrize(("online", "model"), [(True, "dinov2"), (False, "fast")])
def test_a_set_too_small_for_trials_goes_by_its_size(online, model, request):
    if online:
        request.getfixturevalue("tiny_dinov2")
    options, notes = chosen(pictures(10, size=(60, 90)))
    assert (options.model, options.flip) == (model, False)
    assert options.network_size == (None if online else 64)
    assert "needs 20 validation images" in notes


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


@pytest.mark.parametrize("given", [{"ladder": "cifar"}, {"mix": "poisson"}])
def test_the_papers_benchmark_takes_none_of_this(given):
    options = plan(arrays(), given, progress=False).options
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
    said = scotopic.load(run)(torch.from_numpy(images)[:, None]).argmax(1).numpy()
    assert (said == classes).mean() >= 0.97
