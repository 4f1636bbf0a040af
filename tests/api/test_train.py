import os
import sys
import tomllib

import numpy as np
import pytest
import torch

import scotopic
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.methods.registry import METHODS

from helpers import CLASSES, QUICK, arrays, assert_identical, pictures, weights_of, write_folders


def config_of(run):
    return tomllib.loads((run.folder / "config.toml").read_text())


def test_the_run_folder_holds_its_files_and_a_model_that_learnt(trained):
    assert {path.name for path in trained.folder.glob("[!.]*")} == {
        *("config.toml", "model.safetensors", "checkpoint.safetensors", "history.jsonl"),
        *("results.json", "report.html", "samples.png", "scores.safetensors", "splits.csv"),
        "images.json",
    }
    model, (images, labels) = scotopic.load(trained), pictures(10, seed=100)
    right = model(torch.tensor(images).permute(0, 3, 1, 2) / 255).argmax(1).numpy() == labels
    assert model.classes == list(CLASSES)
    assert trained.results["test"]["groups"]["0"]["value"] == right.mean() > 0.9


def test_a_run_of_one_step_has_the_statistics_of_its_images(tmp_path):
    images, labels = pictures(10)
    data = {"train": (images, labels), "val": pictures(3, seed=1), "test": pictures(3, seed=2)}
    options = {"method": "erm", "epochs": 1, "lr": 1e-9, "flip": False, "corruption": "none"}
    model = scotopic.load(scotopic.train(data, tmp_path / "run", progress=False, **options))
    batch = torch.tensor(images).permute(0, 3, 1, 2) / 255
    torch.testing.assert_close(model(batch), model.train()(batch), atol=0.02, rtol=0)


def test_results_and_history_have_their_documented_form(trained):
    results, history = trained.results, trained.history
    assert (results["format"], results["method"], results["metric"]) == (3, "erm", "accuracy")
    assert results["data"]["splits"] == {"train": 81, "val": 9, "test": 30}
    assert results["train_seconds"] == sum(entry["train_seconds"] for entry in history) > 0
    groups = results["test"]["groups"]
    assert list(groups) == list(history[0]["val"]["groups"]) == list("012345")
    assert all(g["low"] <= g["value"] <= g["high"] and g["count"] == 30 for g in groups.values())
    assert [entry["epoch"] for entry in history] == [1, 2, 3, 4]
    assert results["ran_on"] == history[-1]["ran_on"]


def test_its_config_repeats_a_run_and_keywords_override_it(trained, tmp_path):
    config = trained.folder / "config.toml"
    again = scotopic.train(arrays(), tmp_path / "again", config=config, progress=False)
    assert_identical(weights_of(again), weights_of(trained))
    other = scotopic.train(arrays(), tmp_path / "other", config=config, epochs=1, progress=False)
    assert (len(other.history), config_of(other)["ladder"]) == (1, "imagenet")


def test_the_config_records_what_was_chosen_for_the_user(tmp_path):
    config = config_of(scotopic.train(pictures(4, (32, 32)), tmp_path, **QUICK))
    chosen = {"method": "erm", "degrade": True, "ladder": "cifar", "tilt": 0.15, "format": 3}
    assert chosen.items() <= config.items()
    assert config["record"]["requested_method"] == "auto"


def test_without_a_corruption_there_is_one_group(tmp_path):
    results = scotopic.train(arrays(), tmp_path, corruption="none", **QUICK).results
    assert (results["method"], list(results["test"]["groups"])) == ("erm", ["all"])


@pytest.fixture(scope="module")
def usual_weights(tmp_path_factory):
    return weights_of(scotopic.train(arrays(), tmp_path_factory.mktemp("usual"), **QUICK))


@pytest.mark.parametrize(
    "option",
    [
        *({"seed": 1}, {"lr": 0.02}, {"momentum": 0}, {"weight_decay": 0}, {"batch_size": 8}),
        *({"optimizer": "adamw"}, {"schedule": "paper"}, {"flip": True}, {"accumulate": 2}),
        *({"mix": "poisson"}, {"degrade": False}, {"ladder": "imagenet"}, {"corruption": "snow"}),
        *({"exposure": "gain"}, {"network_size": 8}),
        *({"method": "sharpdro", "schedule": "cosine", name: 0.5} for name in ("rho", "eta")),
    ],
    ids=str,
)
def test_every_option_reaches_the_weights(usual_weights, tmp_path, option):
    weights = weights_of(scotopic.train(arrays(), tmp_path, **QUICK | option))
    assert not torch.equal(weights["network.0.weight"], usual_weights["network.0.weight"])


def test_the_test_split_steers_nothing(usual_weights, tmp_path):
    data = arrays()
    data["y_test"] = np.random.default_rng(0).permutation(data["y_test"])
    data["x_test"] = 255 - data["x_test"]
    assert_identical(weights_of(scotopic.train(data, tmp_path, **QUICK)), usual_weights)


def test_the_saved_weights_are_those_of_the_best_validation_epoch(tmp_path, monkeypatch):
    seen, answers, score = [], ImageEvalSet.answers, ImageEvalSet.score

    def watched(eval_set, model, *arguments, **keywords):
        seen.append({name: value.clone() for name, value in model.state_dict().items()})
        return answers(eval_set, model, *arguments, **keywords)

    def second_is_best(eval_set, model, spread):
        scored = score(eval_set, model)
        for group, group_scores in scored.items():
            group_scores.scores[:] = 1
            group_scores.scores[: 1 if len(seen) == 2 else 2 * (group == "3")] = 0
        return scored

    monkeypatch.setattr(ImageEvalSet, "answers", watched)
    monkeypatch.setattr(ImageEvalSet, "score", second_is_best)
    run = scotopic.train(arrays(), tmp_path, min_group_size=1, **QUICK | {"epochs": 3})
    assert run.results["selected_epoch"] == 2
    assert_identical(weights_of(run), seen[-1])
    assert_identical({name: seen[-1][name] for name in seen[1]}, seen[1])


@pytest.mark.parametrize("method", METHODS)
def test_a_last_batch_of_one_tiny_image_trains(tmp_path, method):
    data = {name: pictures(1, (4, 4), seed=n) for n, name in enumerate(("train", "val", "test"))}
    data["train"][0][1:] = data["train"][0][0]  # EIIL needs images that cannot all be fitted.
    run = scotopic.train(data, tmp_path, method=method, **QUICK | {"batch_size": 2})
    assert [entry["skipped_steps"] for entry in run.history] == [0, 0]


def test_faults_that_persist_stop_the_run_and_leave_the_last_good_checkpoint(
    usual_weights, tmp_path, monkeypatch
):
    entropy = torch.nn.functional.cross_entropy

    def broken_after_one_epoch(*arguments, **keywords):
        return entropy(*arguments, **keywords) / (not (tmp_path / "history.jsonl").exists())

    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.functional, "cross_entropy", broken_after_one_epoch)
        with pytest.raises(scotopic.TrainingError, match="epoch 2.*NaN.*epoch 1 remains"):
            scotopic.train(arrays(), tmp_path, **QUICK)
    resumed = scotopic.train(arrays(), tmp_path, resume=True, **QUICK)
    assert_identical(weights_of(resumed), usual_weights)


def test_training_leaves_the_callers_data_and_random_numbers_alone(tmp_path):
    images, labels = torch.rand(30, 1, 6, 6), torch.arange(30) % 2
    before = images.clone(), torch.get_rng_state()
    scotopic.train((images, labels), tmp_path, mix="poisson", **QUICK)
    assert_identical((images, torch.get_rng_state()), before)


def test_overwriting_needs_asking_and_good_input_and_spares_other_files(tmp_path):
    first = weights_of(scotopic.train(arrays(), tmp_path, **QUICK))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(scotopic.InputError, match="--resume.*--overwrite"):
        scotopic.train(arrays(), tmp_path, **QUICK)
    with pytest.raises(scotopic.InputError, match="does not exist"):
        scotopic.train(tmp_path / "missing", tmp_path, overwrite=True, **QUICK)
    assert_identical(weights_of(tmp_path), first)
    run = scotopic.train(arrays(), tmp_path, overwrite=True, **QUICK | {"epochs": 1})
    assert (len(run.history), (tmp_path / "notes.txt").read_text()) == (1, "mine")


@pytest.mark.parametrize(
    ("flags", "dropped"),
    [
        ({"method": "erm"}, "rho"),
        ({"optimizer": "adamw"}, "momentum"),
        ({"method": "sam", "corruption": "none"}, "ladder"),
    ],
)
def test_a_flag_sets_aside_the_config_options_that_it_makes_idle(tmp_path, caplog, flags, dropped):
    config = tmp_path / "config.toml"
    config.write_text('method = "sharpdro"\nrho = 0.1\nmomentum = 0.5\nladder = "cifar"')
    run = scotopic.train(
        arrays(), tmp_path / "run", config=config, epochs=1, progress=False, **flags
    )
    assert dropped not in config_of(run)
    assert dropped in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_a_data_path_that_is_not_utf_8_leaves_a_readable_config(tmp_path):
    data = write_folders(tmp_path / os.fsdecode(b"donn\xe9es"), *pictures(4))
    run = scotopic.train(data, tmp_path / "run", **QUICK)
    assert config_of(run)["record"]["data"].endswith("donn\ufffdes")


def test_a_run_folder_inside_the_class_folders_is_refused(tmp_path):
    with pytest.raises(scotopic.InputError, match="inside the data"):
        scotopic.train(write_folders(tmp_path, *pictures(4)), tmp_path / "runs/a", **QUICK)
