"""Training on noisy images alone, as users do it."""

from dataclasses import replace
from unittest.mock import patch

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from scipy import ndimage

import scotopic
from scotopic.cli import main
from scotopic.tasks.restore.noisy.noise import fit_noise_model
from scotopic.tasks.restore.planning import plan
from scotopic.training.epoch_selection import selected_epoch
from scotopic.training.progress import Progress

from helpers import assert_identical, cells, weights_of

CLEAN = 12 * cells(12, 80)
NOISY = np.random.default_rng(0).poisson(CLEAN).astype(np.uint8)
QUICK = {"task": "restore", "epochs": 2, "epoch_patches": 16, "patch_size": 32, "progress": False}


def decibels(found, wanted):
    return -10 * np.log10(np.square(found - wanted).mean())


def photons(scenes, seed=0):
    return np.random.default_rng(seed).poisson(scenes).astype(np.uint8)


@pytest.fixture(scope="module")
def denoiser(tmp_path_factory):
    root = tmp_path_factory.mktemp("noisy")
    (root / "data").mkdir()
    for index, image in enumerate(NOISY):
        tifffile.imwrite(root / f"data/{index:02}.tif", image)
    return scotopic.train(root / "data", root / "run", **QUICK | {"epoch_patches": 600})


def test_it_beats_a_blur_and_knows_by_how_much(denoiser, tmp_path):
    outputs = scotopic.predict(denoiser, NOISY, axes="ZYX")
    blurs = (ndimage.gaussian_filter(NOISY * 1.0, (0, s, s)) for s in (0.7, 1, 1.4, 2))
    assert decibels(outputs, CLEAN) > max(decibels(blur, CLEAN) for blur in blurs)
    clean = 12 * cells(1, 384, seed=1)
    test = scotopic.evaluate(denoiser, new := photons(clean), tmp_path)["test"]["groups"]["all"]
    true = [decibels(image / 255, clean / 255) for image in (new, scotopic.predict(denoiser, new))]
    assert [test["input"]["value"], test["value"]] == pytest.approx(true, abs=1)
    assert test["removed"] == pytest.approx(1, abs=0.15)
    page = (denoiser.folder / "report.html").read_text()
    assert 5 < test["least_gain"] < true[1] - true[0]
    assert "without the truth" in page
    assert "PSNR is" not in page
    assert "do nothing" not in page


def test_noise_that_is_measured_too_strong_gives_no_gain(denoiser, tmp_path):
    def too_strong(blocks):
        noise = fit_noise_model(blocks)
        return replace(noise, variances=4 * noise.variances)

    with patch("scotopic.tasks.restore.noisy.profiles.fit_noise_model", too_strong):
        test = scotopic.evaluate(denoiser, NOISY[::-1, ::-1].copy(), tmp_path)["test"]["groups"]
    assert test["all"]["value"] - test["all"]["input"]["value"] < 8
    assert test["all"]["gain"] is test["all"]["least_gain"] is None
    assert "the gain cannot be told" in (tmp_path / "report.html").read_text()


def test_detail_as_fine_as_the_noise_does_not_inflate_the_gain(denoiser, tmp_path):
    scene = 12 * cells(1, 256, seed=1)
    scene = (scene + np.random.default_rng(1).normal(0, 0.5, scene.shape)).clip(0)
    test = scotopic.evaluate(denoiser, new := photons(scene), tmp_path)["test"]["groups"]["all"]
    true = decibels(scotopic.predict(denoiser, new), scene) - decibels(new, scene)
    assert test["value"] - test["input"]["value"] > true + 1
    assert test["gain"] is None
    assert test["least_gain"] < true


@pytest.mark.parametrize(("gain", "offset"), [(0.25, 0), (4, 0), (1, 50)])
def test_the_output_follows_gain_and_offset(denoiser, gain, offset):
    plain, changed = (
        scotopic.predict(denoiser, image.astype(np.float32), white_level=255)
        for image in (NOISY[0], gain * (1.0 * NOISY[0]) + offset)
    )
    np.testing.assert_allclose((changed - offset) / gain, plain, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "dtype", "unit"),
    [("a.tif", "u2", 1), ("a.tif", "u1", 1), ("a.png", "u2", 1), ("a.png", "u1", 257)],
)
def test_the_default_file_loses_no_precision(denoiser, tmp_path, name, dtype, unit):
    truth = CLEAN[0] / 4
    imagecodecs.imwrite(tmp_path / name, dim := photons(truth).astype(dtype))
    (row,) = scotopic.predict(denoiser, tmp_path / name, tmp_path / "out")
    written, exact = imagecodecs.imread(row.output) / unit, scotopic.predict(denoiser, dim)
    assert decibels(written, truth) > decibels(exact, truth) - 0.01
    assert decibels(exact.round(), truth) < decibels(exact, truth) - 1


def test_a_rounded_file_keeps_its_mean_even_at_a_fraction_of_a_count(denoiser, tmp_path):
    dim = photons(0.3 + CLEAN[0] / 40)
    tifffile.imwrite(tmp_path / "a.tif", dim)
    (row,) = scotopic.predict(denoiser, tmp_path / "a.tif", tmp_path / "out", keep_dtype=True)
    assert tifffile.imread(row.output).mean() == pytest.approx(dim.mean(), rel=0.002)
    assert scotopic.predict(denoiser, dim).round().mean() != pytest.approx(dim.mean(), rel=0.02)


def test_evaluate_estimates_on_noisy_images_and_measures_on_pairs(denoiser, tmp_path):
    again = scotopic.evaluate(denoiser, denoiser.folder.parent / "data", tmp_path / "a")
    assert again["test"] == denoiser.results["test"]
    true = scotopic.evaluate(denoiser, (NOISY, CLEAN.astype(np.float32) / 255), tmp_path / "b")[
        "test"
    ]
    assert true["images"] == 12
    assert true["worst"] > true["groups"]["all"]["input"]["value"] + 6
    assert abs(true["groups"]["all"]["bias"]) < 0.02


def test_a_model_that_does_nothing_says_so_first(tmp_path):
    run = scotopic.train(NOISY, tmp_path, model="helpers:Unchanged", lr=1e-9, **QUICK)
    assert "<h1>The model seems to do nothing" in (run.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("images", "given", "noisy"),
    [
        (NOISY, {}, True),
        (CLEAN.astype(np.float32), {}, True),
        ((NOISY + np.uint16(1000)) * (np.hypot(*(np.indices((80, 80)) - 40)) < 30), {}, True),
        (ndimage.gaussian_filter(NOISY - CLEAN, (0, 0.7, 0.7)) + CLEAN, {}, True),
        (NOISY, {"noisy": False}, False),
        (NOISY, {"corruption": "shot_noise"}, False),
        (CLEAN.astype(np.float32), {"noisy": True}, True),
    ],
)
def test_images_without_targets_are_noisy_unless_the_user_says_otherwise(images, given, noisy):
    options = plan(images, given).options
    assert (options.noisy, options.degrade) == (noisy, not noisy)


def test_one_file_trains_whole_and_its_score_says_so(tmp_path, capsys):
    tifffile.imwrite(tmp_path / "a.tif", NOISY[0])
    flags = ["--task", "restore", "--epochs", "1", "--epoch-patches", "8"]
    assert main(["train", str(tmp_path / "a.tif"), "--out", str(tmp_path / "run"), *flags]) == 0
    assert "It learned from these images too" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("images", "given", "message"),
    [
        (NOISY[:2, :20, :20], {}, "cannot be measured in 2 images of 20×20 pixels.*at least 64×64"),
        (NOISY[:, :9, :9], {"noisy": True}, "too few pixels"),
        (0 * NOISY, {"noisy": True}, "blank"),
        (NOISY, {"noisy": True, "corruption": "fog"}, "--corruption is for clean images"),
        (NOISY * np.float32(1e20), {}, "values as large as .e.21.*divide the images"),
        (NOISY * np.float32(1e-20), {}, "vary by less than.*Multiply them"),
        (NOISY, {"method": "critic"}, "critic would ask for noise"),
        (NOISY, {"neighbours": 1}, "--neighbours needs stacks"),
        ((NOISY, NOISY[::-1]), {"noisy": True}, "without targets"),
    ],
)
def test_what_cannot_be_learned_from_is_named(images, given, message):
    with pytest.raises(scotopic.InputError, match=message):
        plan(images, given)


def test_group_methods_work_over_noise_levels(tmp_path):
    frames = photons(CLEAN * np.tile([1, 16], 6)[:, None, None])
    run = scotopic.train(frames, tmp_path, method="sharpdro", **QUICK)
    assert len(run.history[-1]["group_weights"]) >= 2
    assert run.results["test"]["by"] == ["noise"]


def test_a_stopped_run_resumes_exactly_and_another_goes_on_from_it(tmp_path):
    stack, options = (
        photons(CLEAN[0] * np.linspace(1, 3, 6)[:, None, None]),
        QUICK | {"axes": "ZYX"},
    )
    whole = scotopic.train(stack, tmp_path / "whole", select="last", **options)
    with (
        patch.object(Progress, "finish_epoch", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        scotopic.train(stack, tmp_path / "parts", select="last", **options)
    resumed = scotopic.train(stack, tmp_path / "parts", resume=True, progress=False)
    assert_identical(weights_of(resumed), weights_of(whole))
    more = scotopic.train(NOISY[:2], tmp_path / "more", weights=whole.folder, lr=1e-9, **QUICK)
    torch.testing.assert_close(weights_of(more), weights_of(whole))


def test_blank_planes_stay_blank_and_are_not_scored(tmp_path):
    stack = photons(CLEAN[0] * np.array([0, 0, 1, 2, 3])[:, None, None])
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    run = scotopic.train(tmp_path / "a.tif", tmp_path / "run", **QUICK | {"task": None})
    assert run.results["test"]["images"] == 3
    (row,) = scotopic.predict(run, tmp_path / "a.tif", tmp_path / "out")
    assert not tifffile.imread(row.output)[:2].any()
    with pytest.raises(scotopic.InputError, match="has seen all"):
        scotopic.evaluate(run, tmp_path / "a.tif", tmp_path / "scores")


def test_inspect_says_that_one_file_has_no_targets(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", NOISY[0])
    found = scotopic.inspect(tmp_path / "a.tif")
    assert (found["task"], found["paired"], found["problems"]) == ("restore", False, [])
    assert found["depths"] == {"8-bit images": 1}


def test_all_arms_of_a_comparison_get_the_noise_levels(tmp_path):
    frames = photons(CLEAN * np.tile([1, 16], 6)[:, None, None])
    scotopic.compare(frames, tmp_path, methods=["erm", "groupdro"], seeds=[0], **QUICK)
    runs = [scotopic.Run(file.parent) for file in tmp_path.rglob("model.safetensors")]
    assert [run.results["test"]["by"] for run in runs] == [["noise"]] * 2


def test_a_group_method_joins_only_a_comparison_that_has_groups(tmp_path):
    frames = photons(CLEAN * np.tile([1, 16], 6)[:, None, None])
    options = QUICK | {"seeds": [0], "epochs": 1}
    scotopic.compare(frames, tmp_path / "a", methods=["erm"], **options)
    with pytest.raises(scotopic.InputError, match="groupdro needs the groups noise.*Start anew"):
        scotopic.compare(
            frames, tmp_path / "a", methods=["erm", "groupdro"], resume=True, **options
        )
    scotopic.compare(frames, tmp_path / "b", methods=["erm"], group="noise", **options)
    options |= {"methods": ["erm", "groupdro"], "group": "noise", "resume": True}
    scotopic.compare(frames, tmp_path / "b", **options)
    assert len(list((tmp_path / "b").rglob("model.safetensors"))) == 2


def test_the_largest_floats_that_are_taken_are_measured_as_any_others():
    assert plan(NOISY * np.float32(2e12), {}).options.noisy


@pytest.mark.parametrize(("scores", "kept"), [([1, 9, 2], 3), ([1, 9, 2, 3, 5, 4], 5)])
def test_an_estimate_chooses_only_among_the_late_epochs(scores, kept):
    history = [
        {
            "epoch": n,
            "val": {
                "estimated": True,
                "images": 9,
                "groups": {"all": {"value": score, "count": 9}},
            },
        }
        for n, score in enumerate(scores, 1)
    ]
    assert selected_epoch(history, plan(NOISY, {"epochs": 6}).options) == kept
