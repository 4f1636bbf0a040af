"""An information bar or a timestamp changes neither a measurement nor a model's answer."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw

import scotopic
from scotopic.corruptions.overlays import overlay_mask, without_overlays
from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import suite_for
from scotopic.models.calibrator import large_scale_structure, mean_brightness
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.runs.legacy.migrations import migrated_options

from helpers import QUICK, UNTRIED, cells, exporting, pictures

SCENES = 0.7 * torch.from_numpy(cells(3 * 8, 96)).float().view(8, 3, 96, 96)


def lettering():
    """Return a mask [12, 96] of a line of text."""
    canvas = Image.new("L", (96, 12))
    ImageDraw.Draw(canvas).text((2, 0), "03/01 23:10:45", fill=255)
    return torch.from_numpy(np.array(canvas)) / 255


def stamped(images, kind):
    images = images.clone()
    if "top" in kind:
        images[:, :, :12] = 0.92 * (1 - lettering())
    if "bottom" in kind:
        images[:, :, -12:] = 1 - lettering()
    if kind == "timestamp":
        images[:, :, -14:-2] = torch.maximum(images[:, :, -14:-2], lettering())
    return images


@pytest.mark.parametrize("side", [96, 70])
@pytest.mark.parametrize("kind", ["top", "bottom", "top and bottom", "timestamp"])
def test_a_dark_frame_measures_the_same_with_an_overlay(kind, side):
    dark, frames = (
        F.interpolate(images, side, mode="bilinear", antialias=True)
        for images in (SCENES / 12, stamped(SCENES / 12, kind))
    )
    scenes = without_overlays(frames)
    assert (mean_brightness(frames) > 1.3 * mean_brightness(dark)).all()
    torch.testing.assert_close(mean_brightness(scenes), mean_brightness(dark), rtol=0.15, atol=0)
    torch.testing.assert_close(
        large_scale_structure(scenes), large_scale_structure(dark), rtol=0.25, atol=0
    )


def test_images_without_an_overlay_are_left_exactly_as_they_are():
    sky, lamps = SCENES.clone(), SCENES / 12
    sky[:, :, :30] = 1
    lamps[:, :, 4:10, 20:26] = lamps[:, :, 4:10, 60:66] = 1
    noise, white = torch.rand(8, 3, 96, 96), torch.ones(1, 3, 96, 96)
    images = torch.cat([SCENES, SCENES / 12, sky, lamps, noise, white, 0 * white])
    assert torch.equal(without_overlays(images), images)
    assert not overlay_mask(torch.rand(2, 1, 1, 9)).any()


@pytest.mark.parametrize("robust", [True, False])
def test_the_simulated_night_darkens_the_scene_and_not_the_bar(robust):
    suite = suite_for(
        {"corruption": "night", "ladder": "cifar", "robust_light": robust}, (3, 96, 96)
    )
    ids, barred = torch.arange(8), stamped(SCENES, "bottom")
    plain, dark = (suite(x, 0 * ids, 0 * ids + 3, Streams.of(ids, 0)) for x in (SCENES, barred))
    assert torch.equal(dark[:, :, -12:], barred[:, :, -12:]) == robust
    if robust:
        assert float(dark[:, :, :-13].mean() / plain[:, :, :-13].mean()) == pytest.approx(1, 0.05)


@pytest.mark.parametrize("masks", [True, False])
def test_a_bar_stops_the_gain_only_in_a_model_that_predates_the_masking(masks):
    fields = {"mask_overlays": True} if masks else {}
    config = ModelConfig("small", "ab", (3, 96, 96), [0] * 3, [1] * 3, exposure="gain", **fields)
    model, seen = ImageModel(config), []
    model.network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    model(stamped(SCENES / 12, "bottom"))
    assert (abs(seen[0][:, :, :-13].mean() - 0.26) < 0.02) == masks


def test_a_run_that_predates_the_option_resumes_without_it():
    assert migrated_options({"image_size": "9x9"}, 2)["robust_light"] is False
    assert migrated_options({"image_size": "9x9", "robust_light": True}, 2)["robust_light"]


def upright_bands(per_class, seed=0):
    """Return images whose class a bar cannot cover, and their labels."""
    images, labels = pictures(per_class, (32, 32), seed=seed)
    return images.swapaxes(1, 2).copy(), labels


def with_bar(images):
    images = images.copy()
    images[:, -3:] = 255
    images[:, -2, 2::6] = 0
    return images


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    images, labels = upright_bands(80)
    options = QUICK | UNTRIED | {"exposure": "gain", "epochs": 6}
    return scotopic.train((with_bar(images), labels), tmp_path_factory.mktemp("run"), **options)


def test_night_frames_get_the_same_labels_and_trust_with_a_bar(run):
    images, labels = upright_bands(10, seed=1)
    for frames in (images // 8, with_bar(images // 8)):
        rows = scotopic.predict(run, frames)
        assert [int(row.label) for row in rows] == labels.tolist()
        assert np.mean([row.trusted for row in rows]) > 0.9


@exporting
def test_the_exported_model_ignores_the_bar_too(run, tmp_path):
    import onnxruntime

    scotopic.export(run.folder, tmp_path / "model.onnx")
    frames = upright_bands(2, seed=1)[0] // 8
    timestamped = frames.copy()
    timestamped[:, 1:4, 2::4] = 255
    frames = np.concatenate([frames, with_bar(frames), timestamped])
    images = torch.from_numpy(frames).movedim(3, 1) / 255
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    exported = session.run(None, {"images": images.numpy()})
    for theirs, ours in zip(exported, scotopic.load(run).assess(images), strict=True):
        np.testing.assert_allclose(theirs, ours.detach(), atol=2e-3)
