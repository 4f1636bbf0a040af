"""With one or two clips or slides per class, a score is either held out or marked as leaked."""

import numpy as np
import pytest
from PIL import Image

import scotopic
from scotopic.reports.headline import headline_sentence
from scotopic.reports.standings import verdict

from helpers import QUICK, UNTRIED, pictures, plan

OPTIONS = QUICK | UNTRIED | {"epochs": 1, "corruption": "none"}
WARNING = "This is not a held-out score: "


def clips(lengths, drift=1):
    """Make clips of these `lengths`, and return their frames and each frame's clip number."""
    rng, clip = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    scenes = rng.integers(0, 256, (len(lengths), 8, 8, 3))
    frames = scenes[clip] + rng.normal(0, drift, (len(clip), 8, 8, 3))
    return frames.clip(0, 255).astype(np.uint8), clip


def written(root, frames, names):
    for number, (frame, name) in enumerate(zip(frames, names, strict=True)):
        (root / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame).save(root / name / f"{number:03}.png")
    return root


def test_of_two_clips_a_class_the_shorter_is_tested_whole(tmp_path):
    frames, clip = clips([14, 10, 9, 15])
    run = plan((frames, clip // 2), UNTRIED)
    assert clip[np.sort(run.test.split.rows)].tolist() == [1] * 10 + [2] * 9
    assert {*clip[run.train.rows]} == {*clip[run.val.split.rows]} == {0, 3}
    trained = scotopic.train((frames, clip // 2), tmp_path / "run", **OPTIONS)
    score = trained.results["test"]["as_given"]
    assert (score["units"], score["low"] < 0.5 < score["high"]) == (2, True)
    assert "not_held_out" not in trained.results["data"]
    again = scotopic.evaluate(trained, (frames, clip // 2), tmp_path / "scores")
    assert again["test"] == trained.results["test"]


@pytest.mark.parametrize("count", [2, 3])
def test_folders_of_any_name_are_held_out_whole_if_their_frames_look_alike(tmp_path, count):
    frames, clip = clips([10] * 2 * count, drift=25)
    run = plan(written(tmp_path, frames, [f"{n // count}/{'abcdef'[n]}" for n in clip]), UNTRIED)
    tested = {*clip[run.test.split.rows]}
    assert (len(tested), len(run.test.split)) == (2, 20)
    assert not tested & {*clip[run.train.rows], *clip[run.val.split.rows]}


def test_day_and_night_folders_and_a_shared_background_are_cut_as_usual(tmp_path):
    images, labels = pictures(30)
    written(tmp_path, images, [f"{label}/{'dn'[n % 2]}" for n, label in enumerate(labels)])
    for data in (tmp_path, (clips([90])[0], labels)):
        run = plan(data, UNTRIED)
        assert len(run.test.split) <= 15
        assert "not_held_out" not in run.description
        assert "related" not in " ".join(run.notes).lower()


def test_one_clip_a_class_gives_no_score_that_is_called_held_out(tmp_path):
    data = clips([20, 20])
    run = scotopic.train(data, tmp_path / "run", **OPTIONS)
    for results in (run.results, scotopic.evaluate(run, data, tmp_path / "scores")):
        count = results["data"]["splits"]["test"]
        assert results["data"]["not_held_out"] == count
        assert headline_sentence(results).startswith(f"{WARNING}{count} of the {count} test images")
        assert results["test"]["as_given"]["low"] == 0
    assert f"<h1>{WARNING}" in (run.folder / "report.html").read_text("utf-8")
    comparison = {"data": run.results["data"], "tests": {"test": {"ranking": []}}}
    assert verdict(comparison, "test").startswith(WARNING)


def test_the_benchmark_keeps_its_cut_of_arrays_and_counts_the_leak():
    frames, clip = clips([4] * 20)
    run = plan((frames, clip % 2), UNTRIED | {"mix": "poisson"})
    assert not run.options.keep_together
    assert run.description["not_held_out"] == len(run.test.split) == 8


def test_the_benchmark_counts_the_copies_in_a_given_test_split(tmp_path):
    images, labels = pictures(10)
    data = {
        "train": (images, labels),
        "val": pictures(2, seed=1),
        "test": (images[::3], labels[::3]),
    }
    run = scotopic.train(data, tmp_path / "run", **QUICK | {"epochs": 1, "mix": "poisson"})
    for results in (run.results, scotopic.evaluate(run, data, tmp_path / "scores")):
        assert results["data"]["not_held_out"] == 10


@pytest.mark.parametrize("slides", [1, 2])
def test_crops_of_a_few_slides_are_tested_by_the_slide_or_counted(tmp_path, slides):
    rows = ["file,label,xmin,ymin,xmax,ymax"]
    for slide in range(2 * slides):
        pixels = np.random.default_rng(slide).integers(0, 256, (8, 80), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{slide}.png")
        rows += [f"{slide}.png,{slide % 2},{x},0,{x + 8},8" for x in range(0, 80, 8)]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    run = plan(tmp_path / "labels.csv", UNTRIED)
    tested, trained = ({*(split.rows // 10)} for split in (run.test.split, run.train))
    assert (len(tested), len(tested & trained)) == (2, 2 * (slides == 1))
    assert run.description.get("not_held_out") == (len(run.test.split) if slides == 1 else None)
