import shutil

import numpy as np
import pytest
from PIL import Image

import scotopic

from helpers import QUICK, arrays, pictures, write_folders, write_manifest


def test_it_repeats_the_runs_own_figures(trained, tmp_path):
    assert scotopic.evaluate(trained, arrays(), tmp_path)["test"] == trained.results["test"]
    assert "Accuracy is lowest" in (tmp_path / "report.html").read_text()


def test_on_unsplit_training_data_only_the_held_out_images_count(tmp_path):
    data = write_folders(tmp_path / "data", *pictures())
    run = scotopic.train(data, tmp_path / "run", seed=3, **QUICK)
    assert scotopic.evaluate(run, data, tmp_path / "same")["test"] == run.results["test"]
    Image.fromarray(pictures(1, seed=9)[0][2]).save(data / "top/new.png")
    grown = scotopic.evaluate(run, data, tmp_path / "grown")
    assert grown["data"]["splits"]["test"] == run.results["data"]["splits"]["test"] + 1


def test_scoring_the_training_split_is_refused(trained, tmp_path):
    data = write_folders(tmp_path / "data", *pictures())
    with pytest.raises(scotopic.InputError, match="has seen all 90"):
        scotopic.evaluate(trained, data, tmp_path / "out")


def test_new_folders_are_scored_whole_and_matched_by_name(trained, tmp_path):
    data = write_folders(tmp_path / "data", *pictures(5, seed=9), ("zebra", "middle", "top"))
    results = scotopic.evaluate(trained, data, tmp_path / "out", corruption="none")
    assert results["test"]["groups"]["all"]["count"] == 10
    assert results["test"]["worst"] > 0.8
    assert "zebra (5)" in results["notes"][1]


def test_another_corruption_or_seed_gives_other_noise(trained, tmp_path):
    run_groups = trained.results["test"]["groups"]
    for name, value in {"corruption": "snow", "ladder": "cifar", "seed": 1}.items():
        results = scotopic.evaluate(trained, arrays(), tmp_path / name, **{name: value})
        assert results["options"][name] == value
        assert results["test"]["groups"]["0"] == run_groups["0"]
        assert results["test"]["groups"]["5"]["loss"] != run_groups["5"]["loss"]


def test_it_never_overwrites_unasked_and_never_a_run(trained, tmp_path):
    scotopic.evaluate(trained, arrays(), tmp_path)
    with pytest.raises(scotopic.InputError, match="--overwrite"):
        scotopic.evaluate(trained, arrays(), tmp_path)
    assert scotopic.evaluate(trained, arrays(), tmp_path, seed=5, overwrite=True)["options"]["seed"]
    with pytest.raises(scotopic.InputError, match="holds a training run"):
        scotopic.evaluate(trained, arrays(), trained.folder, overwrite=True)


def test_a_model_file_on_its_own_remembers_its_noise_and_its_method(trained, tmp_path):
    model = shutil.copy(trained.folder / "model.safetensors", tmp_path)
    (tmp_path / "config.toml").write_text("epochs = 1")
    assert scotopic.evaluate(model, arrays(), tmp_path / "out")["test"] == trained.results["test"]
    assert f"Trained by {trained.results['method']}" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("group", [None, "site"])
def test_training_images_never_pass_for_held_out_when_columns_change(tmp_path, group):
    bursts, site = np.arange(90) // 3, ["north", "south"] * 45

    def scored(**columns):
        data = write_manifest(tmp_path / "data", *pictures(), site=site, **columns)
        scores = scotopic.evaluate(run, data, tmp_path / "out", corruption="none", overwrite=True)
        return scores["data"]["splits"]["test"]

    data = write_manifest(tmp_path / "data", *pictures(), burst=bursts, site=site)
    options = QUICK | {"method": "erm", "epochs": 1, "split_by": "burst", "group": group}
    run = scotopic.train(data, tmp_path / "run", **options)
    held = run.results["data"]["splits"]["test"]
    assert scored(burst=bursts, lux=bursts) == scored(burst=bursts + 100) == scored() == held


def test_a_corrupted_sets_numbers_follow_the_order_that_training_had(tmp_path):
    data = arrays() | {"classes": np.array(["plane", "car", "bird"])}
    run = scotopic.train(data, tmp_path / "run", method="erm", **QUICK | {"epochs": 5})
    (tmp_path / "set-c").mkdir()
    np.save(tmp_path / "set-c/fog.npy", np.tile(data["x_test"], (5, 1, 1, 1)))
    np.save(tmp_path / "set-c/labels.npy", data["y_test"])
    scores = scotopic.evaluate(run, tmp_path / "set-c", tmp_path / "out")["test"]
    assert scores["worst"] == run.results["test"]["groups"]["0"]["value"] > 0.5
