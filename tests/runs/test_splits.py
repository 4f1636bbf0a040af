"""A run keeps the splits that it recorded, even if the rules for splitting have changed."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import scotopic
from scotopic.runs.legacy.splits import read_splits
from scotopic.runs.tensors import read_tensors, write_tensors
from scotopic.tasks.registry import task_named
from scotopic.training.progress import Progress

from helpers import QUICK, UNTRIED, assert_identical, weights_of, write_pairs

OPTIONS = QUICK | UNTRIED | {"corruption": "none", "calibrate": False}


def augmented(count=24):
    """Make pictures that each have two rotated copies. Return them and their file names."""
    scenes = np.random.default_rng(0).integers(0, 256, (count, 4, 4), dtype=np.uint8)
    images = [
        np.rot90(scene, turn) for scene in scenes.repeat(4, 1).repeat(4, 2) for turn in range(3)
    ]
    names = [f"img{n}{suffix}.png" for n in range(count) for suffix in ("", "_left", "_over")]
    return np.stack(images), names


def write_classes(root):
    for index, (image, name) in enumerate(zip(*augmented(), strict=True)):
        (folder := root / "ab"[index // 3 % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name)
    return root


def train_by_other_rules(data, root, **options):
    """Train a finished and a stopped run, under splitting rules that ignore the file names."""

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scotopic.data.splits.related.propose_groups", lambda paths, labels: ())
        patch.setattr("scotopic.data.splits.holdout.HELD_OUT_SHARE", 0.13)
        finished = scotopic.train(data, root / "finished", **options)
        patch.setattr(Progress, "finish_epoch", interrupt)
        with pytest.raises(KeyboardInterrupt):
            scotopic.train(data, root / "stopped", **options)
    return finished


def names(paths):
    return sorted(Path(path).name for path in paths)


def scored(folder):
    with (folder / "predictions.csv").open() as file:
        return names({row["path"] for row in csv.DictReader(file)})


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    root = tmp_path_factory.mktemp("earlier")
    run = train_by_other_rules(write_classes(root / "data"), root, **OPTIONS)
    now = task_named(None).plan(root / "data", UNTRIED)
    assert names(now.test.split.paths()) != names(read_splits(run.folder)["test"])
    return root


def as_in_format_2(run):
    """Convert `run` to format 2, which listed the seen images in the model file.

    That format had no `images.json`.
    """
    weights, document = read_tensors(run / "model.safetensors", "")
    del document["data"]
    document["images"] = json.loads((run / "images.json").read_bytes())["seen"]
    write_tensors(run / "model.safetensors", weights, document)
    (run / "images.json").unlink()


@pytest.fixture(params=["assignment", "format 2"])
def moved(request, earlier, tmp_path):
    root = shutil.copytree(earlier, tmp_path / "elsewhere")
    for run in ("stopped", "finished") if request.param == "format 2" else ():
        as_in_format_2(root / run)
    return root


@pytest.mark.parametrize("change", ["none", "renamed files", "no table", "no model"])
def test_a_run_resumes_on_its_own_splits(moved, change):
    if change == "renamed files":
        for number, file in enumerate(list(moved.glob("data/*/*"))):
            file.rename(file.with_stem(str(number)))
    elif change != "none":
        (
            moved / "stopped" / ("splits.csv" if change == "no table" else "model.safetensors")
        ).unlink()
    resumed = scotopic.train(moved / "data", moved / "stopped", resume=True, progress=False)
    finished = scotopic.Run(moved / "finished")
    assert resumed.results["data"]["splits"] == finished.results["data"]["splits"]
    assert resumed.history[-1]["train_loss"] == finished.history[-1]["train_loss"]
    assert_identical(weights_of(resumed), weights_of(finished))


@pytest.mark.parametrize("table", [True, False])
def test_evaluate_scores_the_recorded_test_images_and_counts_their_leaks(moved, table):
    held_out = names(read_splits(moved / "finished")["test"])
    if not table:
        (moved / "finished/splits.csv").unlink()
    results = scotopic.evaluate(moved / "finished", moved / "data", moved / "scores")
    assert scored(moved / "scores") == held_out
    if not (moved / "finished/images.json").exists():  # Related images were then found again.
        assert results["data"]["not_held_out"] > 0


def test_a_stored_assignment_is_never_derived_again(earlier, tmp_path, monkeypatch):
    monkeypatch.delattr("scotopic.pipeline.dividing._compute_splits")
    results = scotopic.evaluate(earlier / "finished", earlier / "data", tmp_path)
    assert results["test"] == scotopic.Run(earlier / "finished").results["test"]


def test_a_model_alone_refuses_its_data_if_it_would_now_be_split_otherwise(earlier, tmp_path):
    model = shutil.copy(earlier / "finished/model.safetensors", tmp_path)
    with pytest.raises(scotopic.InputError, match="held out cannot be found again"):
        scotopic.evaluate(model, earlier / "data", tmp_path / "scores")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"positions": [',
            '"positions": [9999, ',
            "images.json lists images that its data does not",
        ),
        ('{"train": "', '{"train": "0', "images.json records the splits of other data"),
        ('"assignment"', "", "images.json is damaged"),
    ],
)
def test_a_record_that_does_not_match_is_refused_by_name(earlier, tmp_path, old, new, message):
    run = shutil.copytree(earlier / "stopped", tmp_path / "run")
    (run / "images.json").write_text((run / "images.json").read_text().replace(old, new))
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.train(earlier / "data", run, resume=True)
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.evaluate(run / "model.safetensors", earlier / "data", tmp_path / "scores")


def test_changed_data_is_still_refused(moved):
    (moved / "data/a/img0.png").unlink()
    with pytest.raises(scotopic.InputError, match="with other data"):
        scotopic.train(moved / "data", moved / "stopped", resume=True)


def test_crops_of_one_file_return_to_their_own_splits(tmp_path):
    rows = ["file,label,xmin,ymin,xmax,ymax"]
    for slide in range(2):
        pixels = np.random.default_rng(slide).integers(0, 256, (8, 800), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{slide}.png")
        rows += [f"{slide}.png,{slide},{x},0,{x + 8},8" for x in range(0, 800, 8)]
    (manifest := tmp_path / "labels.csv").write_text("\n".join(rows))
    finished = train_by_other_rules(manifest, tmp_path, **OPTIONS)
    assert len(task_named(None).plan(manifest, UNTRIED).train) != len(
        read_splits(finished.folder)["train"]
    )
    resumed = scotopic.train(manifest, tmp_path / "stopped", resume=True, progress=False)
    assert_identical(weights_of(resumed), weights_of(finished))
    assert resumed.results["test"] == finished.results["test"]


def test_a_restorer_keeps_its_splits_too(tmp_path):
    targets, file_names = augmented(12)
    write_pairs(tmp_path / "data", targets // 2, targets)
    for file in list(tmp_path.glob("data/*/*.png")):
        file.rename(file.with_name(file_names[int(file.stem)]))
    options = {"epochs": 2, "patch_size": 16, "epoch_patches": 16, "progress": False}
    finished = train_by_other_rules(tmp_path / "data", tmp_path, **options)
    data = (tmp_path / "data").rename(tmp_path / "moved")
    resumed = scotopic.train(data, tmp_path / "stopped", resume=True, progress=False)
    assert_identical(weights_of(resumed), weights_of(finished))
    again = scotopic.evaluate(finished, data, tmp_path / "scores")
    assert again["test"]["groups"] == finished.results["test"]["groups"]
