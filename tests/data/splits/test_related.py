import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import scotopic
from scotopic.data.datasets.dataset import RELATED
from scotopic.data.splits.near_copies import connected_components
from scotopic.data.splits.related import with_related
from scotopic.training.sampler import set_aside

from helpers import CLASSES, QUICK, UNTRIED, pictures, plan, read_splits, split_of, write_manifest

IMAGES, LABELS = pictures(40)
BURSTS = np.arange(120) // 4
FRAMES = IMAGES // 2 + IMAGES[BURSTS * 4] // 2  # Alike within a burst, but no near-duplicates.


def written(root, name, images=FRAMES):
    for n, image in enumerate(images):
        path = (
            root / CLASSES[LABELS[n]] / name.format(n=n, burst=BURSTS[n], frame=n % 4, half=n % 2)
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return root


def divided_bursts(data, burst_of, **options):
    """Plan a run, and return its notes after a count of the bursts' appearances in extra splits."""
    run = plan(data, UNTRIED | options, progress=False)
    splits = [{*map(burst_of, split.rows)} for split in (run.train, run.val.split, run.test.split)]
    return sum(map(len, splits)) - len(set.union(*splits)), " ".join(run.notes)


@pytest.mark.parametrize(
    ("name", "sign"),
    [
        ("clip{burst:02}/frame{frame}.png", "their folders"),
        ("{burst:02}_{frame:05}.png", "their names"),
        ("take {burst:02} ({frame}) raw.png", "their names"),
    ],
)
def test_files_of_one_burst_stay_in_one_split(tmp_path, name, sign):
    count, notes = divided_bursts(written(tmp_path, name), BURSTS.__getitem__)
    assert count == 0
    assert f"120 images form 30 sets of related images (evidence: {sign})." in notes
    assert divided_bursts(tmp_path, BURSTS.__getitem__, keep_together=False)[0] > 5
    assert divided_bursts(tmp_path, BURSTS.__getitem__, mix="poisson")[0] == 0


@pytest.mark.parametrize("name", ["{n}.png", "IMG_{n:04}.png", "camera{half}/{n}.png"])
def test_numbered_files_and_a_few_large_folders_are_no_bursts(tmp_path, name):
    root = written(tmp_path, name, IMAGES)
    assert RELATED not in with_related(read_splits(root)["train"], ()).columns


def test_a_name_that_says_clip_needs_no_likeness(tmp_path):
    assert (
        divided_bursts(written(tmp_path, "clip{burst:02}_{frame}.png", IMAGES), BURSTS.__getitem__)[
            0
        ]
        == 0
    )


def test_a_column_of_sequences_needs_no_option_and_one_of_a_few_unlike_scenes_is_no_sign(tmp_path):
    manifest = write_manifest(tmp_path, IMAGES, LABELS, **{"Sequence ID": BURSTS})
    assert divided_bursts(manifest, BURSTS.__getitem__)[0] == 0
    manifest = write_manifest(tmp_path, IMAGES, LABELS, scene=BURSTS % 2)
    assert "related" not in divided_bursts(manifest, BURSTS.__getitem__)[1].lower()


def test_frames_that_look_the_same_in_another_light_stay_together():
    noise = np.random.default_rng(1).normal(0, 1, IMAGES.shape)
    frames = (IMAGES[BURSTS * 4] * (1 - np.arange(120) % 4 / 10)[:, None, None, None] + noise) / 255
    count, notes = divided_bursts((frames.clip(0, 1), LABELS), BURSTS.__getitem__)
    assert count == 0
    assert "30 sets of related images (evidence: looking the same" in notes


def test_three_long_bursts_a_class_are_kept_whole():
    burst = np.arange(108) // 12
    frames = IMAGES[burst] + np.random.default_rng(1).integers(0, 2, (108, 9, 12, 3), np.uint8)
    assert divided_bursts((frames, burst // 3), burst.__getitem__)[0] == 0


def test_flat_frames_are_not_related_and_no_group_is_held_out_whole():
    pixels = np.moveaxis(IMAGES, 3, 1).copy()
    pixels[:5] = 0
    assert RELATED not in with_related(split_of(pixels, LABELS, CLASSES), ()).columns
    split = split_of(pixels, LABELS, CLASSES, clip=BURSTS, site=np.minimum(BURSTS, 1))
    sets = with_related(split, ["site"]).columns[RELATED]
    assert (len(set(sets[:4])), len(set(sets[4:8]))) == (4, 1)


def test_evaluate_finds_the_held_out_bursts_even_if_their_names_have_changed(tmp_path):
    data = written(tmp_path / "data", "{burst:02}_{frame}.png")
    run = scotopic.train(data, tmp_path / "run", **QUICK | {"epochs": 1})
    again = scotopic.evaluate(run.folder, data, tmp_path / "again")
    assert again["test"]["as_given"] == run.results["test"]["as_given"]
    assert again["test"]["as_given"]["units"] == 3
    renamed = written(tmp_path / "renamed", "{n}.png")
    other = scotopic.evaluate(run.folder, renamed, tmp_path / "other")["test"]["as_given"]
    assert other["count"] == run.results["test"]["as_given"]["count"]


def test_probes_take_whole_units():
    groups, units = torch.arange(200) // 100, torch.arange(200) // 4
    probed, trained = set_aside(groups, 0, units)
    assert groups[probed].bincount().tolist() == [12, 12]
    assert not torch.isin(units[probed], units[trained]).any()


@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), max_size=20))
def test_links_give_the_sets_that_a_matrix_of_paths_does(pairs):
    first, second = np.array(pairs, np.intp).reshape(-1, 2).T
    steps = np.eye(15)
    steps[first, second] = steps[second, first] = 1
    reached = np.linalg.matrix_power(steps, 15) > 0
    assert connected_components(15, first, second).tolist() == reached.argmax(1).tolist()
