"""Restoring a plane with its neighbours."""

import numpy as np
import pytest
import tifffile
import torch

import scotopic
from scotopic.data.io.formats.stacks import Layout
from scotopic.tasks.restore.bad_planes import repair_neighbours
from scotopic.tasks.restore.planning import plan
from scotopic.tasks.restore.windows import planes_in_line, recentre_windows, window

from helpers import cells

SCENES = np.linspace(4, 12, 12)[:, None, None] * cells(1, 64)
STACK = np.random.default_rng(0).poisson(SCENES).astype(np.uint8)


def write(path, stack, axes, spacing=0.2):
    metadata = {"axes": axes, "spacing": spacing, "unit": "um"}
    tifffile.imwrite(path, stack, imagej=True, metadata=metadata)
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("planes")
    options = {"epochs": 1, "epoch_patches": 64, "patch_size": 32, "progress": False}
    return scotopic.train(
        write(root / "a.tif", STACK, "ZYX"),
        root / "run",
        task="restore",
        movie_filter=False,
        **options,
    )


@pytest.mark.parametrize(
    ("place", "length", "wanted"),
    [(4, 9, [4, 3, 5, 2, 6]), (0, 9, [0, 1, 1, 2, 2]), (1, 2, [1, 0, 0, 1, 1]), (0, 1, [0] * 5)],
)
def test_a_missing_neighbour_comes_from_the_other_side(place, length, wanted):
    assert window(torch.tensor(place), length, 5).tolist() == wanted


@pytest.mark.parametrize(
    ("place", "wanted"), [(0, [0, 1, -1, 2, -2]), (1, [-1, 0, -2, 1, 1]), (2, [1, 2, 0, -1, -1])]
)
def test_a_window_is_seen_backwards_from_any_of_its_planes(place, wanted):
    distances = torch.tensor([0, -1, 1, -2, 2]).view(1, 5, 1, 1)
    assert recentre_windows(distances, 5, place).flatten().tolist() == wanted


def test_the_nearest_planes_get_fresh_noise_and_lone_planes_stay_copies():
    workload = plan(STACK, {"axes": "ZYX", "epoch_patches": 64}).workload()
    workload.new_model(resuming=False)
    windows = torch.cat([batch.views[0][:, :5] for batch in workload.batches(1)])
    counts = torch.tensor([[len(plane.unique()) < 100 for plane in planes] for planes in windows])
    lone = (windows == windows[:, :1]).flatten(1).all(1)
    assert not counts[:, :3].any()
    assert counts[:, 3:].any()
    assert lone.any()


@pytest.mark.parametrize(("axis", "wanted"), [("Z", np.s_[1, 2, :]), ("T", np.s_[:, 2, 3])])
def test_a_line_runs_along_one_axis(axis, wanted):
    planes = np.arange(24).reshape(2, 3, 4)
    line, place = planes_in_line(Layout("", (("T", 2), ("P", 3), ("Z", 4)), {}), 23, axis)
    assert (list(line), line[place]) == (planes[wanted].tolist(), 23)


def test_predict_and_the_loaded_model_use_the_same_neighbours(run):
    found = scotopic.predict(run, STACK, axes="ZYX")
    with torch.no_grad():
        model, images = scotopic.load(run), torch.tensor(STACK)[:, None] / 255
        together, alone = model(images.transpose(0, 1)[None])[0, 0], model(images)[:, 0]
    np.testing.assert_allclose(found, 255 * together, atol=1e-3)
    np.testing.assert_allclose(scotopic.predict(run, STACK[3]), 255 * alone[3], atol=1e-3)
    assert (together - alone).abs().max() > 0.02 / 255


@pytest.mark.parametrize(
    "spoil",
    [
        lambda plane: 0 * plane,
        lambda plane: plane + 100,
        lambda plane: 3 * plane,
        lambda plane: plane + 50 * (np.arange(64) > 30),
        lambda plane: np.where(np.arange(64) > 30, plane, np.nan),
    ],
    ids=["blank", "offset", "brighter", "half lit", "half missing"],
)
@pytest.mark.parametrize("place", [1, 6])
def test_a_bad_plane_costs_its_neighbours_under_a_decibel(run, spoil, place):
    spoiled, others = STACK.astype(np.float32), np.arange(12) != place
    spoiled[place] = spoil(spoiled[place])
    outputs = (scotopic.predict(run, stack, axes="ZYX") for stack in (spoiled, STACK))
    error, usual = (np.square(output - SCENES).mean((1, 2))[others] for output in outputs)
    assert 10 * np.log10(error / usual).max() < 1


def test_bad_planes_reach_neither_the_training_windows_nor_the_scores():
    stack = STACK.copy()
    stack[2], stack[5], stack[9] = 0, stack[5] + 100, 255 * (np.arange(64) > 8)
    found = plan(stack, {"axes": "ZYX", "epoch_patches": 48})
    workload = found.workload()
    workload.new_model(resuming=False)
    examples = torch.cat([batch.views[0] for batch in workload.batches(1)])
    levels, grains = examples[:, :5].mean((2, 3)), examples[:, 5, 0, 0]
    assert ((levels - levels[:, :1]).abs().amax(1) < 3 * grains).all()
    assert len(found.test.split) == 10


@pytest.mark.parametrize("depth", [3, 5, 9])
def test_ordinary_neighbours_are_left_as_they_are(depth):
    planes = np.random.default_rng(0).poisson([SCENES[5]] * depth)
    windows = torch.tensor(planes).float()[None]
    assert repair_neighbours(windows, depth).equal(windows)


def test_only_near_planes_of_the_same_line_count(run, tmp_path):
    both = np.stack([STACK, STACK[::-1]])
    found = scotopic.predict(run, both, axes="TZYX")
    np.testing.assert_allclose(found[0], scotopic.predict(run, STACK, axes="ZYX"), atol=1e-4)
    apart = write(tmp_path / "apart.tif", STACK, "ZYX", spacing=5)
    (row,) = scotopic.predict(run, apart, tmp_path / "out", float32=True)
    np.testing.assert_allclose(
        tifffile.imread(row.output)[3], scotopic.predict(run, STACK[3]), atol=1e-4
    )


def test_the_axis_is_the_one_whose_planes_are_alike():
    stack = np.random.default_rng(0).poisson(20 * cells(4, 64)[None] * [[[[1]]], [[[2]]], [[[3]]]])
    assert plan(stack.astype(np.uint8), {"axes": "TZYX"}).train.axis == "T"
    assert plan(stack[0].astype(np.uint8), {"axes": "ZYX"}).options.neighbours == 0


def test_no_window_of_training_pairs_reaches_a_held_out_plane():
    found = plan((STACK, SCENES.astype(np.float32) / 255), {"axes": "ZYX"})
    train = found.train
    reached = {
        row for n in range(len(train)) for step in (1, 4) for row in train.line(n, 2, step)[0]
    }
    assert train.depth == 5
    assert reached == set(train.rows) != set(range(12))
    assert found.description["tested_on"] == "training stacks"
