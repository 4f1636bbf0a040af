"""Splits stay as they are, and no score counts an image that the model has seen."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

import scotopic
from scotopic.data.splits.seen import SeenImages
from scotopic.runs.folder import IMAGES, MODEL
from scotopic.runs.tensors import read_tensors, write_tensors
from scotopic.tasks.registry import task_named

from helpers import QUICK, UNTRIED, exporting, pairs, read_splits, write_folders, write_pairs

OPTIONS = QUICK | UNTRIED | {"epochs": 1}


def blocks(count, seed=0):
    """Make unrelated pictures, with labels that cannot be predicted from them."""
    images = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), dtype=np.uint8)
    return images.repeat(6, 1).repeat(6, 2), np.arange(count) % 2


def split_by_name(data, **options):
    """Plan a run, and map the name of each image to the split that it is assigned to."""
    plan = task_named(options.get("task")).plan(data, options)
    splits = {"train": plan.train, "val": plan.val.split, "test": plan.test.split}
    return {split.name(n): name for name, split in splits.items() for n in range(len(split))}


@pytest.mark.parametrize("seed", range(3))
def test_an_images_split_follows_neither_the_size_nor_other_images(seed):
    images, labels = blocks(460)
    before = split_by_name((images[:300], labels[:300]), seed=seed, **UNTRIED)
    assert 15 <= sum(name == "test" for name in before.values()) <= 48
    assert (
        split_by_name((images[:300], labels[:300]), seed=seed, image_size="16x16", **UNTRIED)
        == before
    )
    for count in (306, 460):
        assert (
            before.items()
            <= split_by_name((images[:count], labels[:count]), seed=seed, **UNTRIED).items()
        )


def test_a_large_jpeg_keeps_its_split_at_any_size(tmp_path):
    for index, image in enumerate(blocks(20)[0]):
        (tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        Image.fromarray(image).resize((520, 520)).save(tmp_path / f"{'ab'[index % 2]}/{index}.jpg")
    assert split_by_name(tmp_path, image_size="16x16", **UNTRIED) == split_by_name(
        tmp_path, image_size="40x40", **UNTRIED
    )


def test_pairs_keep_their_splits_as_more_arrive():
    images = blocks(220)[0]
    before, after = (
        split_by_name((images[:n] // 2, images[:n]), task="restore") for n in (200, 220)
    )
    assert before.items() <= after.items()


def test_exposures_of_one_scene_under_like_names_stay_in_one_split(tmp_path):
    scenes, details = blocks(15)[0].repeat(4, 0), blocks(60, seed=1)[0]
    targets = scenes // 3 * 2 + details // 3
    write_pairs(tmp_path, targets // 2, targets)
    for file in list(tmp_path.glob("*/*.png")):
        file.rename(file.with_stem("scene{}x_{}".format(*divmod(int(file.stem), 4))))
    found = split_by_name(tmp_path, task="restore")
    assert len({(name.rpartition("_")[0], split) for name, split in found.items()}) == 15


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("seen")
    return scotopic.train(write_folders(root / "data", *blocks(100)), root / "run", **OPTIONS)


def listed(path, **wanted):
    with path.open() as file:
        rows = [row for row in csv.DictReader(file) if wanted.items() <= row.items()]
    return sorted(row["path"].rpartition("/")[2][:3] for row in rows)


@pytest.mark.parametrize("form", ["copied", "dimmed JPEG", "lone model", "ONNX"])
def test_evaluate_leaves_out_the_training_images_and_counts_them(run, tmp_path, form):
    if form == "ONNX" and exporting.args[0]:
        pytest.skip("needs onnxruntime")
    test, model = shutil.copytree(run.folder.with_name("data"), tmp_path / "data/test"), run
    for file in list(test.glob("*/*")) if "JPEG" in form else ():
        with Image.open(file) as image:
            image.point(lambda value: value // 2).save(
                file.with_suffix(".jpg"), quality=98, subsampling=0
            )
        file.unlink()
    if form == "lone model":
        model = shutil.copy(run.folder / "model.safetensors", tmp_path)
    if form == "ONNX":
        scotopic.export(run, model := tmp_path / "model.onnx")
        assert b'"looks"' not in model.read_bytes()
    found = scotopic.evaluate(model, tmp_path / "data", tmp_path / "scores")
    held = listed(run.folder / "splits.csv", split="test")
    assert listed(tmp_path / "scores/predictions.csv") == held
    assert any(f"Left out {100 - len(held)} images" in note for note in found["notes"])


def test_a_restorer_is_not_scored_on_a_target_that_it_learnt(restorer, tmp_path):
    (inputs, targets), (new, unseen) = pairs(12), pairs(3, seed=5)
    data = {"test": (np.concatenate([inputs // 2, new]), np.concatenate([targets, unseen]))}
    assert scotopic.evaluate(restorer, data, tmp_path)["data"]["splits"] == {"test": 3}


def test_the_users_own_test_split_loses_its_copies_of_training_images():
    images, labels = blocks(80)
    train, test = (images[:60], labels[:60]), (images[50:], labels[50:])
    found = split_by_name({"train": train, "test": test}, **UNTRIED)
    assert sum(split == "test" for split in found.values()) == 20
    only_copies = split_by_name({"train": train, "test": train}, **UNTRIED)
    assert (len(only_copies), set(only_copies.values())) == (60, {"train", "val", "test"})


def test_a_validation_split_that_is_the_test_split_is_cut_from_training():
    images, labels = blocks(80)
    train, test = (images[:60], labels[:60]), (images[60:], labels[60:])
    found = split_by_name({"train": train, "val": test, "test": test}, **UNTRIED)
    assert {
        name.partition(" of ")[2] for name, split_name in found.items() if split_name == "val"
    } == {"the train data"}


def test_training_loses_its_frames_of_a_test_sequence_or_stops():
    images, labels = blocks(80)
    data = {
        "x_train": images[:60],
        "y_train": labels[:60],
        "x_test": images[60:],
        "y_test": labels[60:],
    }
    clips = {"clip_train": np.arange(60) // 4, "clip_test": 14 + np.arange(20) // 4}
    assert len(split_by_name(data | clips, **UNTRIED)) == 76
    with pytest.raises(scotopic.InputError, match="share values of clip"):
        split_by_name(data | clips | {"clip_test": np.arange(20)}, **UNTRIED)


def test_two_sequences_a_class_are_too_few_to_score():
    images, labels = blocks(60)
    data = {"x": images, "y": labels}
    found = split_by_name(data | {"video": np.arange(60) % 6}, **UNTRIED)
    assert [list(found.values()).count(name) for name in ("train", "val", "test")] == [20] * 3
    with pytest.raises(scotopic.InputError, match="fewer than three .* the column video"):
        split_by_name(data | {"video": np.arange(60) % 4}, **UNTRIED)


def test_a_fixed_cameras_background_does_not_make_new_frames_copies():
    images = blocks(1)[0].repeat(60, 0)
    images[np.arange(60), np.arange(60) % 24, np.arange(60) // 3] //= 2
    found = read_splits({"train": (images[:40], [0, 1] * 20), "test": (images[40:], [0, 1] * 10)})
    assert not SeenImages.of(found["train"]).among(found["test"]).any()


def write_clips(root, clips, frames, name="clip{0}/{1}.png"):
    """Write clips with arbitrary labels, whose frames differ too much to be near-duplicates."""
    for clip, scene in enumerate(blocks(clips)[0]):
        for frame in frames:
            path = root / "ab"[clip % 2] / name.format(clip, frame)
            path.parent.mkdir(parents=True, exist_ok=True)
            drift = np.random.default_rng([clip, frame]).normal(0, 25, (4, 4, 3))
            pixels = (scene + drift.repeat(6, 0).repeat(6, 1)).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(path)
    return root


def test_bursts_with_random_labels_score_chance_also_after_they_grow(tmp_path):
    data = write_clips(tmp_path / "data", 40, range(4))
    run = scotopic.train(data, tmp_path / "run", corruption="none", **OPTIONS | {"epochs": 4})
    score = run.results["test"]["as_given"]
    assert score["low"] <= 0.5 <= score["high"]
    grown = scotopic.evaluate(run, write_clips(data, 40, range(6)), tmp_path / "scores")
    assert grown["test"]["as_given"]["count"] == score["count"] // 4 * 6


@pytest.mark.parametrize("name", ["take{0}/{1}.png", "{0}x_{1}.png"])
def test_the_users_splits_may_not_share_their_bursts(tmp_path, name):
    write_clips(tmp_path / "train", 20, range(4), name)
    write_clips(tmp_path / "test", 20, [4], name)
    with pytest.raises(scotopic.InputError, match="same bursts, judging by their file names"):
        split_by_name(tmp_path, **UNTRIED)


def test_names_that_agree_by_chance_are_no_bursts(tmp_path):
    for index, image in enumerate(blocks(100)[0]):
        folder = tmp_path / ("test" if index % 5 == 0 else "train") / "ab"[index // 50]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"day{index // 5}_{index}.png")
    assert len(split_by_name(tmp_path, **UNTRIED)) == 100


def test_three_clips_a_class_fill_the_three_splits(tmp_path):
    found = split_by_name(write_clips(tmp_path, 6, range(8)), **UNTRIED)
    assert len({(path.rpartition("/")[0], split) for path, split in found.items()}) == 6


@pytest.mark.parametrize("seed", range(12))
def test_black_frames_are_dealt_out_like_the_others(seed):
    images = blocks(200)[0]
    images[:40] = 0
    found = split_by_name(images, task="restore", noisy=False, seed=seed)
    black = [split for name, split in found.items() if int(name.split()[1]) < 40]
    assert black.count("train") >= 24


def test_a_deeper_file_moves_no_pair(tmp_path):
    inputs, targets = (blocks(60, seed)[0][..., 0].copy() for seed in (0, 1))
    before = split_by_name(write_pairs(tmp_path, inputs, targets), task="restore")
    for side in ("input", "target"):
        Image.fromarray(inputs[0].T.astype(np.uint16) * 257).save(tmp_path / side / "deep.png")
    assert before.items() <= split_by_name(tmp_path, task="restore").items()


@pytest.mark.parametrize("options", [{"per_class": 10}, {}])
def test_evaluate_repeats_a_run_that_trained_on_a_part_or_cut_a_new_test(tmp_path, options):
    images, labels = blocks(60)
    data = {"train": (images, labels)} | ({} if options else {"test": (images[:9], labels[:9])})
    run = scotopic.train(data, tmp_path / "run", **OPTIONS | options)
    assert scotopic.evaluate(run, data, tmp_path / "scores")["test"] == run.results["test"]


def test_a_lone_stack_holds_out_runs_of_planes(tmp_path):
    np.save(tmp_path / "stack.npy", blocks(50)[0][..., 0])
    found = split_by_name(tmp_path, task="restore", noisy=False)
    held = sorted(int(name.split()[-1]) for name, split in found.items() if split == "test")
    assert held == list(range(held[0], held[0] + 5))


def test_new_frames_of_a_trained_sequence_are_not_scored(tmp_path):
    (images, labels), (new, _) = blocks(60), blocks(20, seed=1)
    ids = np.array([f"trap-{n // 3}" for n in range(60)])
    run = scotopic.train({"x": images, "y": labels, "seq_id": ids}, tmp_path / "run", **OPTIONS)
    model = shutil.copytree(run.folder, tmp_path / "moved")
    assert all(b"trap-" not in (model / name).read_bytes() for name in (MODEL, IMAGES))
    data = {"x": new, "y": labels[:20], "sequence_id": ids[::3]}
    held = scotopic.evaluate(model, data, tmp_path / "a")["data"]["splits"]["test"]
    assert held == run.results["data"]["splits"]["test"] // 3
    with (run.folder / "splits.csv").open() as file:
        trained = next(row["path"] for row in csv.DictReader(file) if row["split"] == "train")
    data["sequence_id"] = ids[[int(trained.split()[1])] * 20]
    with pytest.raises(scotopic.InputError, match="All 20 of these images are of sequences"):
        scotopic.evaluate(model, data, tmp_path / "b")


@pytest.mark.parametrize(("clips", "name"), [(20, "take{0}/{1}.png"), (6, "{0}x_{1}.png")])
def test_new_frames_of_a_trained_clip_are_known_by_name_and_look(tmp_path, clips, name):
    data = write_clips(tmp_path / "data", clips, range(5), name)
    run = scotopic.train(data, tmp_path / "run", **OPTIONS)
    later = write_clips(tmp_path / "later", clips, [7, 8], name)
    found = scotopic.evaluate(run, later, tmp_path / "a")["data"]["splits"]["test"]
    assert found == run.results["data"]["splits"]["test"] // 5 * 2
    for file, image in zip(later.rglob("*.png"), blocks(40, seed=3)[0], strict=False):
        Image.fromarray(image).save(file)
    assert scotopic.evaluate(run, later, tmp_path / "b")["data"]["splits"]["test"] == 2 * clips


def test_a_model_without_a_record_knows_its_training_data_in_another_place(tmp_path):
    images, labels = blocks(60)
    data = {"train": (images[:40], labels[:40]), "test": (images[40:], labels[40:])}
    run = scotopic.train(data, tmp_path / "run", **OPTIONS)
    weights, document = read_tensors(path := run.folder / "model.safetensors", "")
    write_tensors(path, {k: v.clone() for k, v in weights.items()}, {**document, "images": None})
    data["test"] = images[30:], labels[30:]
    assert scotopic.evaluate(run, data, tmp_path / "scores")["data"]["splits"] == {"test": 20}


def test_class_folders_are_matched_in_any_case_and_training_may_not_have_both(tmp_path):
    images, labels = blocks(60)
    write_folders(tmp_path / "train", images[:40], labels[:40], ("Cat", "red fox"))
    write_folders(tmp_path / "test", images[40:], labels[40:], ("cat", "Red  Fox"))
    plan = task_named(None).plan(tmp_path, UNTRIED)
    assert plan.test.split.counts() == {"Cat": 10, "red fox": 10}
    assert scotopic.inspect(tmp_path)["counts"]["test"] == {"Cat": 10, "red fox": 10}
    write_folders(tmp_path / "train", *blocks(6, seed=1), ("Cat", "red  fox"))
    with pytest.raises(scotopic.InputError, match="'red  fox' and 'red fox' differ only in case"):
        split_by_name(tmp_path, **UNTRIED)
