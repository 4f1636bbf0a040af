import csv

import numpy as np
import pytest
import tifffile
from PIL import Image

import scotopic

from helpers import QUICK, arrays, everything, load_context, pictures, read_splits, write_folders

NAMES = ["=1+1", "=A1", "@x"]
OPTIONS = QUICK | {"epochs": 8, "batch_size": 100, "min_group_size": 1, "corruption": "none"}
OPTIONS |= {"model": "small", "exposure": "none"}


def data_with(test_labels):
    """Make data whose validation labels are all wrong, so that an early epoch scores best."""
    images, labels = pictures(10, seed=50)
    held_out = {"x_val": images, "y_val": (labels + 1) % 3, "y_test": test_labels}
    return arrays() | held_out | {"classes": NAMES}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return scotopic.train(data_with(arrays()["y_test"]), tmp_path_factory.mktemp("run"), **OPTIONS)


def test_shuffled_test_labels_change_neither_the_selected_epoch_nor_an_option(run, tmp_path):
    shuffled = np.random.default_rng(0).permutation(arrays()["y_test"])
    other = scotopic.train(data_with(shuffled), tmp_path, **OPTIONS)
    assert run.results["selected_epoch"] < OPTIONS["epochs"]
    assert other.results["test"] != run.results["test"]
    for key in ("selected_epoch", "options", "val"):
        assert other.results[key] == run.results[key]


def test_a_class_named_as_a_formula_stays_text_in_the_predictions(run, tmp_path):
    Image.fromarray(pictures(1)[0][0]).save(tmp_path / "a.png")
    scotopic.predict(run, tmp_path / "a.png", tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert row["label"] in [f"'{name}" for name in NAMES]


@pytest.mark.parametrize(
    ("suffix", "mode"), [("jpg", "RGB"), ("png", "RGB"), ("tif", "RGB"), ("tif", "P")]
)
def test_a_turned_file_is_upright_in_training_and_in_prediction(trained, tmp_path, suffix, mode):
    exif = Image.Exif()
    exif[274] = 6
    stored = Image.fromarray(np.rot90(pictures(1)[0][0])).convert(mode)
    (tmp_path / "a").mkdir()
    stored.save(turned := tmp_path / f"a/turned.{suffix}", exif=exif)
    stored.save(plain := tmp_path / f"plain.{suffix}")
    with Image.open(plain) as image:
        Image.fromarray(np.rot90(image.convert("RGB"), -1)).save(tmp_path / "a/upright.png")
    plain.unlink()
    # Pillow writes a palette's white as 255 × 256.
    np.testing.assert_allclose(*everything(read_splits(tmp_path)["train"]), atol=1 / 255)
    first, second = scotopic.predict(trained, turned.parent)
    assert first.label == second.label == "bottom"
    assert first.confidence == pytest.approx(second.confidence, abs=0.01)


@pytest.mark.parametrize("compression", [None, "lzw", "packbits", "jpeg"])
def test_a_tiff_without_the_end_of_its_last_strip_is_named_before_training(tmp_path, compression):
    data = write_folders(tmp_path / "data", *pictures(3))
    tifffile.imwrite(cut := data / "top/cut.tif", pictures(1)[0][0], compression=compression)
    cut.write_bytes(cut.read_bytes()[:-3])
    with pytest.raises(scotopic.InputError, match="(?s)cut.tif.*cut short.*--skip-unreadable"):
        scotopic.train(data, tmp_path / "run", **QUICK)
    assert len(read_splits(data, context := load_context(skip_unreadable=True))["train"]) == 9
    assert "Skipped 1 unreadable image" in context.notes[0]
