"""The linear probe: its solver, its cross-validation, and the runs that start from it."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import scotopic
from scotopic.cli.parsing import NAMES
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.models import dinov2
from scotopic.reports.headline import headline_sentence
from scotopic.training.learner import Learner
from scotopic.training.probe import fitting, logistic
from scotopic.training.probe.fitting import Examples, assign_folds, cross_validate, fit_probe
from scotopic.training.progress import Progress

from helpers import arrays, assert_identical, pictures, plan, weights_of, write_manifest

PROBE = {"model": "dinov2", "progress": False, "device": "cpu", "precision": "float32"}
TUNED = PROBE | {"freeze": False, "epochs": 3, "flip": False, "exposure": "gain"}
TUNED |= {"min_group_size": 5}


def examples(features, labels, units=None, degraded=None):
    units = torch.arange(len(labels)) if units is None else units
    return Examples(features, labels, units, labels < 0 if degraded is None else degraded)


@pytest.mark.parametrize("most_logits", [2**24, 500])
def test_each_model_is_the_one_that_scikit_learn_fits(most_logits, monkeypatch):
    monkeypatch.setattr(logistic, "_MOST_LOGITS", most_logits)
    labels = torch.arange(300) % 3
    inputs = (torch.randn(300, 20) + torch.randn(3, 20)[labels] / 2) / 20**0.5
    weights = torch.stack([torch.ones(300), torch.rand(300) * (1 + labels)])
    solutions = logistic.logistic_regression(inputs, labels, 3, 3e-3, weights)
    for solution, row_weights in zip(solutions, weights, strict=True):
        reference = LogisticRegression(C=1 / (3e-3 * float(row_weights.sum())), tol=1e-8)
        reference.fit(inputs.double(), labels, row_weights.double())
        actual = (inputs @ solution[:, :-1].T + solution[:, -1]).softmax(1)
        np.testing.assert_allclose(actual, reference.predict_proba(inputs.double()), atol=5e-3)


@given(st.integers(2, 6), st.integers(1, 30), st.integers(4, 80))
def test_no_unit_is_in_two_folds(classes, unit_count, images):
    labels, units = torch.randint(classes, [images]), torch.randint(unit_count, [images])
    # Every class also has two sources of its own, without which the units may be split up.
    extra_units = torch.arange(2 * classes).repeat_interleave(images)
    labels, units = (
        torch.cat([labels, extra_units // 2]),
        torch.cat([units, unit_count + extra_units]),
    )
    folds = assign_folds(labels, units)
    assert all(len({*folds[units == unit].tolist()} - {-1}) <= 1 for unit in units.unique())


@pytest.mark.parametrize(("single", "keeps_units"), [(1, True), (3, False)])
def test_classes_from_a_single_source_do_not_spoil_cross_validation(single, keeps_units):
    labels = torch.arange(120) % 3
    units = torch.where(labels < single, labels, 3 + torch.arange(120))
    result = cross_validate(
        examples(5 * torch.eye(3, 8)[labels] + torch.randn(120, 8), labels, units), 3
    )
    assert result.accuracy > 0.95
    assert result.keeps_units == keeps_units
    assert not (result.keeps_units and result.is_complete)


def test_three_clips_a_class_give_a_forecast_and_trust_that_match_the_test(tiny_dinov2, tmp_path):
    images, labels = pictures(90)
    clips = [f"{label}_{place % 3}" for place, label in enumerate(labels)]
    data = write_manifest(tmp_path / "data", images, labels, clip=clips)
    results = scotopic.train(data, tmp_path / "run", **PROBE).results
    assert results["test"]["as_given"]["value"] == 1
    assert results["night_forecast"]["day"] > 0.95
    assert results["test"]["trust"]["as_given"]["calibration_error"] < 0.2


def test_later_commands_do_not_take_fitted_validation_images_as_held_out(tiny_dinov2, tmp_path):
    data = np.random.default_rng(0).integers(0, 256, (150, 16, 16, 3), np.uint8), np.arange(150) % 3
    first = scotopic.train(data, tmp_path / "first", **PROBE)
    still = {"epochs": 1, "lr": 1e-9, "progress": False, "precision": "float32"}
    second = scotopic.train(data, tmp_path / "second", weights=first, **still)
    assert second.results["val"]["mean"] == first.results["val"]["mean"]
    slices = scotopic.review(first, data, tmp_path / "review")["slices"]
    assert max(part["count"] for part in slices.values()) == first.results["data"]["splits"]["test"]


def test_a_probe_is_fitted_again_only_if_its_images_are_there_again(tiny_dinov2, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (240, 16, 16, 3), np.uint8)
    labels = np.arange(240) % 3

    def planned(rows, weights, names=labels):
        given = {"model": "dinov2", "device": "cpu", "exposure": "gain"}
        options = plan((images[rows], names[rows]), given | {"weights": str(weights)}).options
        return "probe" if options.is_probe_alone else options.lr

    def train(name, rows, **options):
        return scotopic.train((images[rows], labels[rows]), tmp_path / name, **PROBE, **options)

    early, late, most, everything = slice(120), slice(120, None), slice(150), slice(None)
    first = train("first", early)
    copy = shutil.copy(first.folder / "model.safetensors", tmp_path / "copy.safetensors")
    assert planned(most, first.folder) == planned(labels < 2, first.folder) == "probe"
    # Outside its run folder, a model does not know its images.
    assert planned(late, first.folder) == planned(most, copy) == 1e-4
    assert planned(late, copy, labels + 1) == 1e-3  # One class is new.
    assert planned(late, copy, labels + 3) == "probe"  # All are, so there is nothing to keep.
    other = train("other", late, weights=first, epochs=2)
    assert (planned(everything, other.folder), planned(late, other.folder)) == ("probe", 1e-4)
    tuned = train("tuned", early, weights=first, freeze=False, epochs=1, flip=False)
    with pytest.raises(scotopic.InputError, match="backbone stayed frozen"):
        train("refused", everything, weights=tuned, probe=True)
    more = train("more", most, weights=first)
    shutil.rmtree(first.folder)
    (more.folder / "results.json").unlink()
    resumed = scotopic.train((images[most], labels[most]), more.folder, resume=True)
    assert resumed.results["options"]["probe"]


def test_a_forecast_for_another_night_rests_on_that_night_alone(tiny_dinov2, tmp_path):
    run = scotopic.train(pictures(90), tmp_path / "run", **PROBE)
    results = scotopic.evaluate(run, pictures(90), tmp_path / "out", night_camera=(0.01, 0.2, 0))
    scores = [results["test"]["groups"][severity]["value"] for severity in "12345"]
    assert results["night_forecast"]["simulated"] == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("flags", [{"method": "sam"}, {"method": "jtt"}, {"probe": False}])
def test_a_probes_config_gives_way_to_flags_that_ask_for_steps(flags, tiny_dinov2, tmp_path):
    first = scotopic.train(arrays(mislabelled=True), tmp_path / "first", **PROBE)
    config = first.folder / "config.toml"
    run = scotopic.train(arrays(mislabelled=True), tmp_path / "run", config=config, **flags)
    assert not run.results["options"].get("probe")
    assert len(run.history) > 1


def test_copies_with_random_labels_score_chance_only_if_their_units_are_known():
    units = torch.arange(400) // 4
    features = torch.randn(100, 200)[units] + 0.1 * torch.randn(400, 200)
    labels = torch.randint(2, [100])[units]
    assert cross_validate(examples(features, labels, units), 2).accuracy < 0.65
    assert cross_validate(examples(features, labels), 2).accuracy > 0.95


@pytest.mark.parametrize("informative", [0, 1])
def test_the_patch_tokens_are_used_only_where_they_help(informative):
    labels, features = torch.arange(120) % 2, torch.randn(120, 2, 60)
    features[:, informative] += 0.5 * labels[:, None]
    rows = examples(features.flatten(1), labels)
    settings = cross_validate(rows, 2).settings
    assert settings.patches == bool(informative)
    assert bool(fit_probe(rows, 2, settings)[0][:, 60:].any()) == bool(informative)


def test_degraded_rows_teach_the_probe_not_to_rely_on_what_the_night_removes():
    labels, degraded = torch.arange(800) % 2, torch.arange(800) >= 400
    features = torch.randn(800, 4)
    features[:, 0] += 3 * labels
    features[:, 1] += (6 * labels).where(~degraded, 0)
    result = cross_validate(examples(features, labels, degraded=degraded), 2)
    assert result.settings.degraded
    assert result.hits[result.degraded].mean() > 0.85


def test_many_classes_are_cross_validated_on_one_fold_of_a_sample(monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_CELLS", 5000)
    labels = torch.arange(1000) % 50
    rows = examples(torch.randn(50, 64)[labels] + torch.randn(1000, 64) / 2, labels)
    result = cross_validate(rows, 50)
    assert (len(result.rows), result.accuracy > 0.9) == (50, True)
    weight, bias = fit_probe(rows, 50, result.settings)
    assert ((rows.features @ weight.T + bias).argmax(1) == labels).all()


def test_a_probe_passes_each_view_once_and_finishes_alike_when_resumed(
    tiny_dinov2, tmp_path, monkeypatch
):
    passed, features = [], dinov2.FeatureNetwork.features
    monkeypatch.setattr(
        dinov2.FeatureNetwork, "features", lambda net, x: passed.append(len(x)) or features(net, x)
    )
    run = scotopic.train(arrays(), tmp_path, **PROBE)
    sizes, weights = run.results["data"]["splits"], weights_of(run)
    assert sum(passed) == 2 * sizes["train"] + sizes["val"] + 6 * sizes["test"]
    assert run.results["test"]["as_given"]["value"] > 0.9
    assert "The model is a linear probe" in (tmp_path / "report.html").read_text("utf-8")
    (tmp_path / "results.json").unlink()
    monkeypatch.delattr(dinov2, "pretrained")
    resumed = scotopic.train(arrays(), tmp_path, resume=True, progress=False)
    assert_identical(weights_of(resumed), weights)


@pytest.mark.parametrize(("accuracies", "selected"), [((0.8, 1, 0.8), 1), ((0.8, 1, 0.9), 3)])
def test_fine_tuning_replaces_the_probe_only_if_its_last_epoch_is_better(
    accuracies, selected, tiny_dinov2, tmp_path, monkeypatch
):
    summarise, scores = ImageEvalSet.summarise, iter(accuracies)
    monkeypatch.setattr(
        ImageEvalSet, "summarise", lambda *a: summarise(*a) | {"mean": next(scores, 0)}
    )
    run = scotopic.train(arrays(), tmp_path, **TUNED)
    assert run.results["selected_epoch"] == selected
    unchanged = torch.equal(weights_of(run)["network.body.norm.bias"], tiny_dinov2["norm.bias"])
    assert unchanged == (selected == 1)


def test_fine_tuning_resumes_after_the_probe(tiny_dinov2, tmp_path, monkeypatch):
    whole = scotopic.train(arrays(), tmp_path / "whole", **TUNED)
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "finish_epoch", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            scotopic.train(arrays(), tmp_path / "run", **TUNED)
    monkeypatch.delattr(Learner, "fit_probe")
    resumed = scotopic.train(arrays(), tmp_path / "run", resume=True, progress=False)
    losses = [[epoch["train_loss"] for epoch in run.history] for run in (resumed, whole)]
    assert losses[0] == losses[1]
    assert_identical(weights_of(resumed), weights_of(whole))


@pytest.mark.parametrize("freeze", [True, False])
@pytest.mark.parametrize("method", [name for name in NAMES["method"] if name != "auto"])
def test_every_method_trains_the_larger_backbone(method, freeze, tiny_dinov2, tmp_path):
    options = PROBE | {"model": "dinov2-base", "method": method, "freeze": freeze, "epochs": 2}
    options |= {"flip": False, "exposure": "gain", "calibrate": False}
    if method not in ("jtt", "eiil", "critic"):
        options["probe"] = not freeze
    run = scotopic.train(arrays(mislabelled=True), tmp_path, **options)
    assert weights_of(run)["network.head.weight"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "fast"}, "needs --model dinov2"),
        ({"model": "dinov2", "weights": "none"}, "needs a pretrained backbone"),
        ({"model": "dinov2", "method": "critic"}, "needs --loss cross-entropy"),
        ({"model": "dinov2", "method": "jtt"}, "first stage"),
        ({"model": "dinov2", "method": "sam", "epochs": 1}, "would never run"),
    ],
)
def test_a_probe_is_refused_where_it_cannot_work(options, message, tmp_path):
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.train(pictures(), tmp_path, probe=True, **options)


def test_testing_in_bfloat16_gives_the_labels_of_float32(tiny_dinov2):
    network = dinov2.published("dinov2", (3, 32, 32), 4, None).eval().requires_grad_(False)
    images = torch.rand(200, 3, 1, 1) * torch.randn(200, 3, 32, 32)
    torch.nn.init.normal_(network.head.weight, std=0.1)
    network.head.bias.copy_(-network(images).mean(0))
    exact = network(images)
    with network.testing_in("bfloat16"):
        quick = network(images)
    assert not torch.equal(quick, exact)
    assert torch.equal(quick.argmax(1), exact.argmax(1))
    assert torch.equal(network(images), exact)


@pytest.mark.parametrize("own_validation", [False, True])
def test_the_last_fit_takes_in_validation_images_unless_the_user_set_them_aside(
    own_validation, tiny_dinov2, tmp_path, monkeypatch
):
    from scotopic.training.probe import linear_probe

    fitted = []
    monkeypatch.setattr(
        linear_probe, "fit_probe", lambda rows, *rest: fitted.append(rows) or fit_probe(rows, *rest)
    )
    data = {"train": pictures(50), "val": pictures(10, seed=1)} if own_validation else pictures(50)
    sizes = scotopic.train(data, tmp_path / "run", **PROBE).results["data"]["splits"]
    as_given = int((~fitted[-1].degraded).sum())
    assert as_given == sizes["train"] + (0 if own_validation else sizes["val"])
    if not own_validation:  # They can no longer vouch for a threshold.
        promise = {"target_class": 0, "miss_rate": 0.9}
        results = scotopic.evaluate(tmp_path / "run", data, tmp_path / "scores", **promise)
        assert results["threshold"]["chosen_on"] == "half of the test images"


def test_half_of_the_night_views_are_infrared(tiny_dinov2, tmp_path, monkeypatch):
    from scotopic.training.probe import features

    shown, features_of = [], features.features_of
    monkeypatch.setattr(
        features, "features_of", lambda *given: shown.append(given[2]) or features_of(*given)
    )
    colour, labels = pictures(50)
    run = scotopic.train((colour, labels), tmp_path, **PROBE)
    shown = torch.cat(shown)
    is_grey = (shown.amax(1) == shown.amin(1)).flatten(1).all(1)
    as_bright = shown.mean((1, 2, 3)) >= colour.mean((1, 2, 3)).min() / 255 - 1e-3
    share = (is_grey & as_bright).sum() / run.results["data"]["splits"]["train"]
    assert 0.35 < share < 0.65


def test_the_headline_says_when_the_forecast_rests_on_another_accuracy_by_day(
    tiny_dinov2, tmp_path
):
    results = scotopic.train(pictures(90), tmp_path, **PROBE).results
    assert "That rests on" not in headline_sentence(results)
    results["night_forecast"]["day"] = 0.8
    assert headline_sentence(results).endswith(
        "That rests on all held-out images, which score 80% by day."
    )
