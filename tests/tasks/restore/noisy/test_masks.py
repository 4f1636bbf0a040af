"""Pixels without a measurement stay out of the noise model, and do not harm their neighbours."""

import numpy as np
import pytest
import tifffile
import torch
from scipy import ndimage

import scotopic
from scotopic.reports.words import training_plan
from scotopic.tasks.restore.masked import wide_regions
from scotopic.tasks.restore.noisy.profiles import NoiseProfiles
from scotopic.tasks.restore.planning import plan

from helpers import cells

TRUTH = 500 + 4 * (4 + 20 * cells(4, 128))
FRAMES = (500 + 4 * np.random.default_rng(0).poisson((TRUTH - 500) / 4)).astype(np.float32)
ROWS, COLUMNS = np.indices((128, 128))
FAULTS = {
    "zero border": (COLUMNS < 16, 0),
    "thin border": (ROWS < 1, 0),
    "NaN border": (ROWS + COLUMNS < 50, np.nan),
    "round mask": (np.hypot(ROWS - 64, COLUMNS - 64) > 45, 0),
    "hot pixels": ((ROWS % 21 == 9) & (COLUMNS % 17 == 5), 4000),
    "dead column": (COLUMNS == 70, 0),
}
QUICK = {"task": "restore", "epochs": 1, "patch_size": 32, "progress": False}


def damaged(frames, fault):
    mask, value = FAULTS[fault]
    return np.where(mask, np.float32(value), frames)


@pytest.fixture(scope="module")
def denoiser(tmp_path_factory):
    """A model that was trained on frames with NaN borders."""
    folder = tmp_path_factory.mktemp("masks")
    return scotopic.train(damaged(FRAMES[1:], "NaN border"), folder, epoch_patches=400, **QUICK)


@pytest.mark.parametrize("fault", FAULTS)
def test_unmeasured_pixels_keep_their_values_and_spare_their_neighbours(denoiser, fault):
    mask, frame = FAULTS[fault][0], damaged(FRAMES[0], fault)
    output, plain = (scotopic.predict(denoiser, image) for image in (frame, FRAMES[0]))
    np.testing.assert_allclose(output[mask], frame[mask], rtol=1e-6)
    rim = ndimage.binary_dilation(mask, iterations=4) & ~mask
    error, usual = (np.square(image - TRUTH[0])[rim].mean() for image in (output, plain))
    # Beside a border, as at the image's edge, there are half as many pixels to average.
    assert error < 2.5 * usual < np.square(FRAMES[0] - TRUTH[0])[rim].mean() / 2
    assert output[~mask].mean() == pytest.approx(frame[~mask].mean(), abs=0.01)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_noise_is_measured_without_them(fault):
    train = plan(damaged(FRAMES[:1], fault), {}).train
    true = (FRAMES[0] - TRUTH[0])[~FAULTS[fault][0]].std()
    assert NoiseProfiles(train)[0].std * train.levels[0].white == pytest.approx(true, rel=0.06)


def test_the_scores_count_only_measured_pixels(denoiser, tmp_path):
    masked, plain = (
        scotopic.evaluate(denoiser, frames, tmp_path / name)["test"]["groups"]["all"]
        for name, frames in (("a", damaged(FRAMES[:1], "round mask")), ("b", FRAMES[:1]))
    )
    assert masked["input"]["value"] == pytest.approx(plain["input"]["value"], abs=1)
    assert masked["removed"] == pytest.approx(plain["removed"], abs=0.15)


def test_patches_and_scored_crops_come_from_the_measured_part():
    found = plan(np.pad(FRAMES[:1], ((0, 0), (0, 300), (0, 300))), {"epoch_patches": 16})
    workload = found.workload()
    workload.new_model(resuming=False)
    assert all(batch.targets.min() > 0 for batch in workload.batches(1))
    assert found.val.split.window_masks(torch.tensor([0]), 64).float().mean() < 0.5


def test_a_stack_with_nan_trains_and_is_written_with_it(tmp_path):
    stack = np.random.default_rng(0).normal([TRUTH[0, :64, :64]] * 6, 10).astype(np.float32)
    for index, plane in enumerate(stack):
        plane[:, : 2 * index] = np.nan
    stack[3] = np.nan
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    run = scotopic.train(tmp_path / "a.tif", tmp_path / "run", epoch_patches=16, **QUICK)
    assert run.results["options"]["neighbours"] == 2
    (row,) = scotopic.predict(run, tmp_path / "a.tif", tmp_path / "out")
    np.testing.assert_array_equal(np.isnan(tifffile.imread(row.output)), np.isnan(stack))
    assert not scotopic.inspect(tmp_path / "a.tif")["problems"]


def test_a_model_trained_on_pairs_passes_nan_on(restorer):
    frame = damaged(FRAMES[0] / 1000, "NaN border")
    np.testing.assert_array_equal(np.isnan(scotopic.predict(restorer, frame)), np.isnan(frame))


def test_wide_regions_include_thin_borders_but_no_lines_or_points():
    wide = (ROWS < 1) | ((abs(ROWS - 60) < 2) & (abs(COLUMNS - 30) < 5))
    mask = torch.tensor(wide | FAULTS["hot pixels"][0] | FAULTS["dead column"][0])
    np.testing.assert_array_equal(wide_regions(mask[None, None])[0, 0], wide)


@pytest.mark.parametrize("source", ["array", "file", "denoise"])
def test_the_unchanged_pixels_are_counted(denoiser, tmp_path, caplog, source):
    frame = damaged(damaged(FRAMES[0], "hot pixels"), "thin border")
    tifffile.imwrite(tmp_path / "frame.tif", frame)
    caplog.clear()
    if source == "array":
        scotopic.predict(denoiser, frame)
    elif source == "file":
        scotopic.predict(denoiser, tmp_path / "frame.tif", tmp_path / "out")
    else:
        scotopic.denoise(frame)
    assert caplog.text.count("Left 176 pixels unchanged: 128 in masks") == 1
    assert "and 48 taken for hot or dead pixels" in caplog.text


def test_the_plan_says_that_no_images_are_held_out(denoiser):
    summary = training_plan(denoiser.results, plan(FRAMES[:1], {"epochs": 1}).headline())
    assert "\n1 epoch, on patches" in summary
    assert "3 images to train. None are held out, so the model is also scored on them." in summary
