import numpy as np
import pytest
import tifffile
import torch

import scotopic
from scotopic.cli import main
from scotopic.data.datasets.white import scale_for_model
from scotopic.data.pixels.white_level import Levels
from scotopic.data.splits.missing import prepare_splits

from helpers import (
    CLASSES,
    QUICK,
    everything,
    load_context,
    pictures,
    read_splits,
    split_of,
    write_manifest,
)

IMAGES, LABELS = pictures(10)


def prepared_splits(peak, dtype=np.uint16, low=0, **options):
    """Split images with values from `low` to `peak`, and return the splits and the notes."""
    pixels = np.linspace(low, peak, 80).reshape(20, 1, 2, 2).astype(dtype)
    pixels[:, 0, 0, 0] = peak
    split, context = split_of(pixels, np.arange(20) % 2, ("a", "b")), load_context(**options)
    return prepare_splits({"train": split}, 0, context), " ".join(context.notes)


@pytest.mark.parametrize(
    ("peak", "level"), [(40, 1023), (1023, 1023), (1024, 4095), (4095, 4095), (9000, 16383)]
)
def test_the_level_is_detected_announced_and_never_under_ten_bits(peak, level):
    splits, notes = prepared_splits(peak)
    assert splits.white_level == level
    assert everything(splits.test).max() == pytest.approx(peak / level)
    assert f"white is taken as {level:,}" in notes


def test_full_range_and_8_bit_images_keep_their_own_white():
    assert prepared_splits(16384)[0].white_level is None
    splits, notes = prepared_splits(40, np.uint8)
    assert (splits.white_level, "15.7% of white" in notes) == (None, True)


def test_a_given_level_wins_and_what_it_clips_is_reported():
    assert everything(prepared_splits(4095, white_level=65535)[0].train).max() == pytest.approx(
        1 / 16, 0.01
    )
    splits, notes = prepared_splits(4095, white_level=3500)
    assert (everything(splits.train).max(), "clipped" in notes) == (1, True)


def test_the_test_images_do_not_choose_the_level():
    train, test = (
        split_of(np.full((20, 1, 2, 2), peak, np.uint16), np.arange(20) % 2, ("a", "b"))
        for peak in (4000, 60000)
    )
    assert prepare_splits({"train": train, "test": test}, 0, load_context()).white_level == 4095


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"peak": 255, "dtype": np.float32}, "must lie in 0..1.*--white-level"),
        ({"peak": 1, "low": -1, "dtype": np.float32}, "Do not normalise"),
        ({"peak": 200, "dtype": np.uint8, "white_level": 4095}, "hold 255 at most"),
        ({"peak": 4095, "white_level": 255}, "turn most of the training images white"),
    ],
)
def test_values_that_would_be_misread_are_refused(arguments, message):
    with pytest.raises(scotopic.InputError, match=message):
        prepared_splits(**arguments)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int16])
def test_counts_in_wider_files_find_their_level_too(tmp_path, dtype):
    for index in range(8):
        (tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / "ab"[index % 2] / f"{index}.tif", np.full((4, 4), 3000, dtype))
    train = prepare_splits(read_splits(tmp_path), 0, load_context()).train
    torch.testing.assert_close(everything(train), torch.full((4, 1, 4, 4), 3000 / 4095))


def test_the_loaded_model_applies_the_level_itself(tmp_path):
    manifest = write_manifest(tmp_path / "data", IMAGES.astype(np.uint16) * 16, LABELS)
    run = scotopic.train(manifest, tmp_path / "run", **QUICK | {"epochs": 10})
    assert run.results["options"]["white_level"] == 4095
    rows = scotopic.predict(run, tmp_path / "data/files")
    images = torch.stack([scotopic.read_image(row.path) for row in rows])
    assert images.max() < 1 / 16
    confidences, labels = scotopic.load(run)(images).softmax(1).max(1)
    assert confidences.tolist() == pytest.approx([row.confidence for row in rows], abs=1e-5)
    assert [CLASSES[label] for label in labels] == [row.label for row in rows]
    assert (labels.numpy() == LABELS).mean() > 0.9


@pytest.fixture(scope="module")
def twelve_bits(tmp_path_factory):
    data = IMAGES.astype(np.uint16) * 16, LABELS
    return scotopic.train(data, tmp_path_factory.mktemp("deep"), **QUICK | {"epochs": 1})


@pytest.mark.parametrize("gain", [np.uint16(3), np.float32(3), np.float32(1)], ids=repr)
def test_dim_copies_are_scored_at_the_models_white(twelve_bits, tmp_path, gain):
    for number, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (tmp_path / "dim" / str(label)).mkdir(parents=True, exist_ok=True)
        dim = image.astype(gain.dtype) * gain
        tifffile.imwrite(tmp_path / f"dim/{label}/{number}.tif", dim, photometric="rgb")
    copies = tmp_path / "copies"
    assert main(["corrupt", str(tmp_path / "dim"), str(copies), "--severity", "1"]) == 0
    found, wanted = (
        scotopic.evaluate(twelve_bits, copies, tmp_path / name, **options)
        for name, options in (("found", {}), ("wanted", {"white_level": 4095}))
    )
    assert found["test"]["groups"] == wanted["test"]["groups"]
    assert any("corrupt with --white-level 4095" in note for note in found["notes"])


def test_a_given_level_is_in_each_files_own_values(twelve_bits, tmp_path):
    files = [tmp_path / "8.tif", tmp_path / "16.tif"]
    for file, dtype in zip(files, (np.uint8, np.uint16), strict=True):
        tifffile.imwrite(file, IMAGES[0].astype(dtype))
    first, second = scotopic.predict(twelve_bits, files, white_level=255)
    assert first.confidence == pytest.approx(second.confidence, abs=1e-6)


@pytest.mark.parametrize(
    ("scale", "given", "white"), [(16, None, None), (16, 4095, 4095), (200, None, 65535)]
)
def test_a_model_of_unknown_depth_refuses_deep_files_that_are_all_dim(scale, given, white):
    images, labels = pictures(2)
    split = read_splits((images.astype(np.uint16) * scale, labels))["train"]
    fit, reasons = scale_for_model(split, Levels(), load_context(white_level=given))
    assert len(reasons) == 6 - len(fit) == (0 if white else 6)
    if white:
        assert fit.relative_statistic("peak").max() == pytest.approx(
            int(images.max()) * scale / white
        )
