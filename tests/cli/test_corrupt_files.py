import csv
from collections import Counter
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import scotopic
from scotopic.cli import main

from helpers import QUICK, pictures, write_folders, write_manifest

RNG = np.random.default_rng(0)


def corrupt(line):
    return main(["corrupt", *line.split()])


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("grey.png", (28, 28), np.uint8),
        ("colour.png", (17, 45, 3), np.uint16),
        ("five.tif", (20, 24, 5), np.uint16),
        ("two.tif", (20, 24, 2), np.uint8),
        ("float.tiff", (20, 24), np.float32),
        ("first.npy", (3, 20, 24), np.uint16),
        ("last.npy", (20, 24, 4), np.float32),
    ],
)
def test_shape_and_depth_are_kept_and_nothing_is_lost(name, shape, dtype):
    white = 1 if dtype is np.float32 else np.iinfo(dtype).max
    pixels = (RNG.random(shape) * white).astype(dtype)
    Path("in").mkdir()
    if ".tif" in name:
        planes = "contig" if len(shape) == 3 else None
        tifffile.imwrite(f"in/{name}", pixels, photometric="minisblack", planarconfig=planes)
    else:
        (np.save if ".npy" in name else imagecodecs.imwrite)(f"in/{name}", pixels)
    assert corrupt("in out --corruption contrast --severity 2 --ladder cifar") == 0
    raw = (np.load if ".npy" in name else imagecodecs.imread)(f"out/{name}")
    assert (raw.shape, raw.dtype) == (shape, dtype)
    exact = scotopic.corrupt(scotopic.read_image(f"in/{name}")[None], "contrast", 2, "cifar")[0]
    expected = exact if white == 1 else (exact * white).round() / white
    assert scotopic.read_image(f"out/{name}").equal(expected)
    assert corrupt("in same --severity 0") == 0
    assert scotopic.read_image(f"same/{name}").equal(scotopic.read_image(f"in/{name}"))


def test_twelve_bit_values_stay_twelve_bit_and_are_corrupted_relative_to_their_white():
    imagecodecs.imwrite("a.png", np.full((64, 64), 2048, np.uint16))
    assert corrupt("a.png b.png --severity 5 --ladder cifar") == 0
    values = imagecodecs.imread("b.png")
    assert values.std() == pytest.approx(4095 * (0.5 / 50) ** 0.5, rel=0.05)
    assert rows("b.png.csv")[0]["white_level"] == "4095"


def test_lossy_files_become_png_without_colliding():
    Path("in").mkdir()
    for name in ("a.jpg", "a.png", "b.jpg"):
        Image.fromarray(pictures(1)[0][0]).save(f"in/{name}")
    assert corrupt("in out --severity 0") == 0
    names = {row["source"]: row["path"] for row in rows("out/manifest.csv")}
    assert names == {"a.jpg": "a.jpg.png", "a.png": "a.png", "b.jpg": "b.png"}
    assert scotopic.read_image("out/b.png").equal(scotopic.read_image("in/b.jpg"))


def test_a_files_noise_follows_from_the_seed_and_its_name_alone():
    write_folders(Path("in"), np.full((3, 9, 12, 3), 128, np.uint8), [0, 0, 1])
    assert corrupt("in one --severity 3") == corrupt("in other --severity 3 --seed 1") == 0
    Path("in/bottom/000.png").unlink()
    assert corrupt("in fewer --severity 3") == 0
    first, other, fewer = map(contents, ("one", "other", "fewer"))
    assert first["bottom/001.png"] == fewer["bottom/001.png"]
    assert len({first["bottom/000.png"], first["bottom/001.png"], other["bottom/001.png"]}) == 3


def test_the_papers_benchmark_is_written_and_trains():
    write_folders(Path("in/train"), *pictures(100))
    write_folders(Path("in/test"), *pictures(5, seed=1))
    assert corrupt("in out --mix poisson --corruption gaussian_noise --ladder imagenet") == 0
    listed = rows("out/manifest.csv")
    assert {row["severity"] for row in listed if row["split"] == "test"} == {"0"}
    counts = Counter(r["severity"] for r in listed if (r["split"], r["label"]) == ("train", "top"))
    for severity, share in enumerate((36.8, 36.8, 18.4, 6.1, 1.5, 0.3)):
        assert abs(counts[str(severity)] - share) <= 1
    results = scotopic.train("out", "run", method="groupdro", **QUICK | {"epochs": 1}).results
    used = [results["options"][name] for name in ("corruption", "ladder", "degrade")]
    assert used == ["gaussian_noise", "imagenet", False]
    assert corrupt("out twice --severity 1") == 2


def test_several_copies_make_a_test_set_with_the_users_columns(trained):
    write_manifest(Path("in"), *pictures(2), site=list("xyxyxy"))
    assert corrupt("in out --corruption fog snow --severity 1 5") == 0
    assert Path("out/snow/5/files/003.png").exists()
    assert Counter(row["site"] for row in rows("out/manifest.csv")) == {"x": 12, "y": 12}
    test = scotopic.evaluate(trained, "out", "scores")["test"]
    assert list(test["groups"]) == ["fog/1", "fog/5", "snow/1", "snow/5"]
    assert test["corruptions"]["means"]["standard"]["count"] == 2


def test_the_sheet_has_a_row_for_each_corruption_and_noise_that_grows():
    Image.fromarray(np.full((160, 160), 128, np.uint8)).save("a.png")
    assert corrupt("a.png sheet.png --sheet --corruption gaussian_noise fog") == 0
    sheet = scotopic.read_image("sheet.png")[0]
    assert 2 * 160 < len(sheet) < 3 * 160
    spreads = torch.stack([tile[:, 9:-9].std() for tile in sheet[40:170, -6 * 164 :].chunk(6, 1)])
    assert spreads[0] < 1e-5
    assert (spreads.diff() > 0).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in in --severity 1 --overwrite", "overlap"),
        ("in in/dark --severity 1", "overlap"),
        ("in . --severity 1 --overwrite", "overlap"),
        ("in/top/002.png in/top --severity 1 --overwrite", "overlap"),
        ("in/top/002.png link.png --severity 1 --overwrite", "overlap"),
        ("in/top/002.png a.jpg --severity 1", "keeps every pixel"),
        ("in/top/002.png a.png --severity 1 2", "Make OUTPUT a folder"),
        ("in/top/002.png in/middle/001.png --severity 1", "Add --overwrite"),
        ("in out", "Give one of --severity"),
        ("in out --severity 1 --mix poisson", "Give one of --severity"),
        ("in out --severity 6", "--severity cannot be 6"),
        ("in out --severity 1 --corruption snw", "Did you mean snow"),
        ("absent out --severity 1", "does not exist"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(line, message, capsys):
    write_folders(Path("in"), *pictures(1))
    Path("link.png").hardlink_to("in/top/002.png")
    before = contents(".")
    assert corrupt(line) == 2
    assert message in capsys.readouterr().err
    assert contents(".") == before


def test_all_unreadable_files_are_named_before_any_is_written(capsys):
    write_folders(Path("in"), *pictures(1))
    for name in ("x", "y"):
        Path(f"in/top/{name}.png").write_bytes(Path("in/top/002.png").read_bytes()[:-60])
    assert corrupt("in out --severity 1") == 2
    assert capsys.readouterr().err.count("Cannot read") == 2
    assert not Path("out").exists()
    assert corrupt("in out --severity 1 --skip-unreadable") == 0
    assert len(rows("out/manifest.csv")) == 3


def test_links_cannot_lead_a_copy_onto_its_original(capsys):
    write_folders(Path("in"), *pictures(1))
    Path("out").mkdir()
    Path("out/top").symlink_to(Path("in/top").absolute())
    before = contents("in")
    assert corrupt("in out --severity 5 --overwrite") == 2
    assert corrupt("out/top in/top --severity 5 --overwrite") == 2
    assert corrupt("in/top/002.png in --severity 5 --overwrite") == 2
    assert capsys.readouterr().err.count("overlap") == 3
    assert contents("in") == before


@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 9, 9), np.int16), ((1, 1, 3), np.uint32), ((9, 9), np.int32)]
)
def test_stored_values_and_axes_survive(shape, dtype):
    pixels = RNG.integers(0, 1000, shape).astype(dtype)
    np.save("a.npy", pixels)
    assert corrupt("a.npy b.npy --severity 0 --axes YXC") == 0
    np.testing.assert_array_equal(np.load("b.npy"), pixels, strict=True)


def test_a_single_pixel():
    Image.new("RGB", (1, 1), (1, 2, 3)).save("a.png")
    assert corrupt("a.png b.png --severity 0") == 0
    assert scotopic.read_image("b.png").equal(scotopic.read_image("a.png"))


def test_training_takes_the_white_level_and_the_sensor_from_the_manifest():
    images, labels = pictures(20)
    write_folders(Path("in"), images // 8, labels)
    sensor = "--corruption sensor --photons 900 500 400 300 250.5 --gain 0 --sensor-bits 12"
    assert corrupt(f"in out --mix poisson --depth 16 {sensor}") == 0
    assert scotopic.inspect("out")["white_level"] == 65535
    results = scotopic.train("out", "run", method="erm", **QUICK).results
    used = [results["options"][name] for name in ("corruption", "photons", "gain", "sensor_bits")]
    assert used == ["sensor", [900, 500, 400, 300, 250.5], 0, 12]
    assert results["test"]["corruptions"]["each"]["sensor"]["seen"]


def test_copies_of_one_image_stay_in_one_split():
    write_folders(Path("in"), *pictures(10))
    assert corrupt("in out --severity 1 2 3") == 0
    results = scotopic.train("out", "run", **QUICK).results
    assert results["options"]["split_by"] == "source"
    assert [group["count"] for group in results["test"]["groups"].values()] == [3, 3, 3]


def test_the_mix_needs_the_manifest_that_says_which_images_are_for_testing(capsys):
    table = write_manifest(Path("in"), *pictures(4), split=["train", "test"] * 6)
    lines = table.read_text().replace("path,label", "photo,animal").splitlines()
    table.write_text("\n".join(lines[:-1]))
    assert corrupt("in out --mix poisson") == 2
    assert "--label-column" in capsys.readouterr().err
    assert corrupt("in out --mix poisson --label-column animal") == 0
    listed = rows("out/manifest.csv")
    assert [row["severity"] for row in listed if row["split"] == "test"] == ["0"] * 5
    assert scotopic.inspect("out")["splits"] == {"train": 6, "test": 5}
