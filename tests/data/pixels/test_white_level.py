"""A picture gets the same prediction, whatever data type its values are stored in."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch

import scotopic
from scotopic.cli import main
from scotopic.data.pixels.white_level import VALUES, Levels, pixel_statistics, white_levels_of
from scotopic.data.splits.missing import prepare_splits
from scotopic.tasks.restore.planning import plan as plan_pairs

from helpers import (
    QUICK,
    UNTRIED,
    everything,
    exporting,
    load_context,
    pairs,
    pictures,
    read_splits,
    write_folders,
)

IMAGES, LABELS = pictures(10, channels=1)
IMAGES = IMAGES[..., 0]
SCALED = {
    "png": lambda bytes_: bytes_,
    "bmp": lambda bytes_: bytes_,
    "tif": lambda bytes_: bytes_,
    "16.png": lambda bytes_: bytes_.astype(np.uint16) * 257,
    "16.tif": lambda bytes_: bytes_.astype(np.uint16) * 257,
    "16.pgm": lambda bytes_: bytes_.astype(np.uint16) * 257,
    "32.tif": lambda bytes_: bytes_.astype(np.uint32) * 16843009,
    "float.tif": lambda bytes_: bytes_ / np.float32(255),
    "double.npy": lambda bytes_: bytes_ / 255,
}
COUNTS = [np.uint16, np.int16, np.int32, np.uint32, np.float32, np.float64]


def saved(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, pixels)
    elif path.suffix == ".pgm":
        height, width = pixels.shape
        path.write_bytes(f"P5 {width} {height} 65535\n".encode() + pixels.astype(">u2").tobytes())
    else:
        (tifffile.imwrite if path.suffix == ".tif" else imagecodecs.imwrite)(path, pixels)
    return path


def in_classes(root, images):
    for index, (image, label) in enumerate(zip(images, LABELS, strict=True)):
        saved(root / str(label) / f"{index}.tif", image)
    return root


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Train a run for each bit depth, without exposure correction, so that white levels matter."""
    root, options = tmp_path_factory.mktemp("depths"), QUICK | UNTRIED | {"exposure": "none"}
    sets = {8: IMAGES, 12: IMAGES.astype(np.uint16) * 16, 0: IMAGES * np.float32(16)}
    return {
        bits: scotopic.train(in_classes(root / f"data{bits}", images), root / str(bits), **options)
        for bits, images in sets.items()
    }


@exporting
@pytest.mark.parametrize("bits", [8, 12, 0])
def test_predict_load_and_onnx_give_a_scene_one_answer_in_every_type(runs, tmp_path, bits):
    import onnxruntime

    scotopic.export(runs[bits], tmp_path / "model.onnx")
    model, graph = scotopic.load(runs[bits]), onnxruntime.InferenceSession(tmp_path / "model.onnx")
    rng = np.random.default_rng(bits)
    for turn in range(4):
        scene = rng.integers(0, rng.integers(40, 256), rng.integers(6, 30, 2), dtype=np.uint8)
        counts = scene.astype(np.uint16) * (1 if bits == 8 else 16)
        sets = [{f"{np.dtype(kind)}.tif": counts.astype(kind) for kind in COUNTS}]
        if bits:
            sets.append({name: convert(scene) for name, convert in SCALED.items()})
        for number, versions in enumerate([sets[0] | sets[1]] if bits == 8 else sets):
            files = [saved(tmp_path / f"{turn}-{number}.{k}", v) for k, v in versions.items()]
            confidences = [row.confidence for row in scotopic.predict(runs[bits], files)]
            for file in files:
                images = scotopic.read_image(file, like=model)[None]
                exported = torch.from_numpy(graph.run(None, {"images": images.numpy()})[0])
                confidences += [
                    float(logits.softmax(1).max()) for logits in (model(images).detach(), exported)
                ]
            assert confidences == pytest.approx([confidences[0]] * len(confidences), abs=2e-4)


def test_read_image_gives_the_same_counts_the_same_values(tmp_path):
    for kind in (np.uint16, np.int16, np.int32, np.uint32):
        image = scotopic.read_image(saved(tmp_path / "a.tif", np.full((4, 4), 3000, kind)))
        torch.testing.assert_close(image, torch.full((1, 4, 4), 3000 / 65535))


def test_a_file_whose_white_cannot_be_told_is_refused_by_name(runs, tmp_path):
    saved(tmp_path / "new/bytes.png", IMAGES[0])
    for name in ("first", "second"):
        saved(tmp_path / f"new/{name}.png", IMAGES[0].astype(np.uint16) * 16)
    with pytest.raises(
        scotopic.InputError, match=r"(?s)Cannot infer the white level of .*first\.png.*second\.png"
    ):
        scotopic.predict(runs[8], tmp_path / "new", tmp_path / "rows.csv")
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 2
    rows = scotopic.predict(runs[8], tmp_path / "new", white_level=255 * 16)
    assert rows[1].confidence == pytest.approx(rows[0].confidence, abs=1e-5)
    with pytest.raises(scotopic.InputError, match="Cannot infer the white level"):
        scotopic.evaluate(runs[8], (IMAGES.astype(np.uint16) * 16, LABELS), tmp_path / "scores")


def test_a_model_that_corrects_the_exposure_takes_any_depth(tmp_path):
    run = scotopic.train((IMAGES, LABELS), tmp_path / "run", **QUICK | UNTRIED | {"epochs": 10})
    files = [
        saved(tmp_path / f"{gain}.png", IMAGES[0].astype(np.uint16) * gain) for gain in (4, 16, 64)
    ]
    wanted = scotopic.predict(run, saved(tmp_path / "bytes.png", IMAGES[0]))[0]
    for row in scotopic.predict(run, files):
        assert row[1:] == (wanted.label, pytest.approx(wanted.confidence, abs=0.01))


@pytest.mark.parametrize("bits", [8, 0])
def test_a_loaded_model_refuses_counts_that_would_be_black(runs, tmp_path, bits):
    file = saved(tmp_path / "a.tif", IMAGES[0].astype(np.uint16))
    with pytest.raises(scotopic.InputError, match="like=model"):
        scotopic.load(runs[bits])(scotopic.read_image(file)[None])


@pytest.mark.parametrize(
    "others",
    [
        lambda bytes_: bytes_.astype(np.uint16),
        lambda bytes_: bytes_.astype(np.uint16) * 16,
        lambda bytes_: bytes_.astype(np.uint16) * 257,
        lambda bytes_: bytes_.astype(np.int32) * 16,
        lambda bytes_: bytes_ * np.float32(16),
        lambda bytes_: bytes_ / np.float32(255),
    ],
)
def test_a_folder_that_mixes_depths_trains_as_one_of_bytes(tmp_path, others):
    mixed = [others(image) if index % 2 else image for index, image in enumerate(IMAGES)]
    train = prepare_splits(read_splits(in_classes(tmp_path, mixed)), 0, load_context()).train
    numbers = [int(path.rpartition("/")[2][:-4]) for path in train.paths()]
    wanted = torch.from_numpy(IMAGES[numbers])[:, None] / 255
    torch.testing.assert_close(everything(train), wanted, atol=0.004, rtol=0)


@pytest.mark.parametrize("where", [np.s_[::7, 3, 3], np.s_[:, 3, 3], np.s_[:, 2:4, 3]], ids=str)
def test_hot_pixels_do_not_move_the_white(where):
    images = IMAGES.astype(np.uint16) * 16
    images[where] = 65535
    splits = read_splits((images, LABELS))
    assert prepare_splits(splits, 0, load_context()).white_level == 4095


@pytest.mark.parametrize("size", [128, 32, 8])
def test_resizing_does_not_move_the_white(size):
    images = np.random.default_rng(0).poisson(200, (30, 128, 128)).astype(np.uint16)
    images[:, ::32, ::32] = 16000
    splits = read_splits((images, LABELS), image_size=size)
    assert prepare_splits(splits, 0, load_context()).white_level == 16383


def test_a_restorer_gives_the_same_counts_the_same_picture(tmp_path):
    inputs, targets = (side * np.float32(3) for side in pairs(6))
    run = scotopic.train((inputs, targets), tmp_path / "run", task="restore", **QUICK)
    for kind in COUNTS:
        saved(tmp_path / f"new/{np.dtype(kind)}.tif", inputs[0].astype(kind))
    first, *others = scotopic.predict(run, tmp_path / "new", tmp_path / "out")
    for row in others:
        np.testing.assert_allclose(
            *(tifffile.imread(result.output) for result in (row, first)), 1e-4
        )


@pytest.mark.parametrize(("given", "offset"), [(None, -250), (None, 5000), (600, -250)])
def test_an_offset_of_clean_floats_changes_no_score(tmp_path, given, offset):
    clean = (pairs(6)[1] - np.float32(28)) * 3
    options = QUICK | {"task": "restore", "corruption": "shot_noise", "white_level": given}
    plain, moved = (
        scotopic.train(
            {"train": images[:3], "val": images[3:4], "test": images[4:]},
            tmp_path / name,
            **options,
        ).results["test"]["groups"]["3"]
        for name, images in (("plain", clean), ("moved", clean + offset))
    )
    assert moved["input"]["value"] == pytest.approx(plain["input"]["value"], abs=0.7)


def test_corrupt_keeps_each_files_own_units(tmp_path):
    write_folders(tmp_path / "in", IMAGES[:1], LABELS[:1])
    saved(tmp_path / "in/bottom/deep.png", IMAGES[0].astype(np.uint16) * 16)
    command = ["corrupt", str(tmp_path / "in"), str(tmp_path / "out"), "--severity", "1"]
    assert main([*command, "--corruption", "contrast"]) == 0
    shallow, deep = (imagecodecs.imread(tmp_path / f"out/bottom/{n}.png") for n in ("000", "deep"))
    np.testing.assert_allclose(deep / 16, shallow, atol=1)


@pytest.mark.parametrize("offset", [0, 20, 1000])
def test_a_restorer_keeps_its_units_under_an_offset_and_beside_a_lamp(tmp_path, offset):
    clean = pairs(6)[1] / np.float32(255) + offset
    run = scotopic.train(clean, tmp_path / "run", task="restore", noisy=False, **QUICK)
    assert scotopic.evaluate(run, clean, tmp_path / "scores")["test"] == run.results["test"]
    lit = clean[0].copy()
    lit[:3, :3] += 6
    file = saved(tmp_path / "lit.tif", lit)
    torch.testing.assert_close(scotopic.read_image(file, like=scotopic.load(run))[0].numpy(), lit)


def test_a_stray_deep_file_leaves_the_model_in_bytes(tmp_path):
    data = in_classes(tmp_path / "data", [IMAGES[0].astype(np.uint16) * 16, *IMAGES[1:]])
    run = scotopic.train(data, tmp_path / "run", **QUICK | UNTRIED | {"exposure": "none"})
    files = data / "0/0.tif", saved(tmp_path / "bytes.png", IMAGES[0])
    loaded = scotopic.load(run)(scotopic.read_image(files[1])[None]).detach().softmax(1).max()
    for row in scotopic.predict(run, files):
        assert row.confidence == pytest.approx(float(loaded), abs=0.002)


def test_a_black_frame_does_not_set_the_white_of_scaled_bytes():
    images = IMAGES.astype(np.uint16) * 257
    images[::7] = 0
    assert prepare_splits(read_splits((images, LABELS)), 0, load_context()).white_level is None


def test_floats_up_to_1_and_up_to_255_train_alike_in_one_folder(tmp_path):
    mixed = [image / np.float32(255 if index % 2 else 1) for index, image in enumerate(IMAGES)]
    train = prepare_splits(read_splits(in_classes(tmp_path, mixed)), 0, load_context()).train
    assert everything(train).mean((1, 2, 3)).min() > 0.3


def test_a_declared_depth_is_white_to_a_deeper_model():
    values = np.array([pixel_statistics(np.full((1, 8, 8), 0.5, np.float32), 12)], VALUES)
    assert white_levels_of(values, Levels(1, 16, 60000)).tolist() == [1]


def test_a_dead_pixel_does_not_move_a_restorers_white():
    clean = pairs(6)[1] * np.float32(4)
    before = (
        plan_pairs(clean.copy(), {"noisy": False, "keep_together": False}).train.levels[0].white
    )
    clean[:, 0, 0] = -9999
    after = plan_pairs(clean, {"noisy": False, "keep_together": False}).train.levels[0].white
    assert after == pytest.approx(before, rel=0.02)


def test_corrupt_keeps_values_below_zero(tmp_path):
    file = saved(tmp_path / "a.tif", np.linspace(-0.1, 1, 64, dtype=np.float32).reshape(8, 8))
    assert main(["corrupt", str(file), str(tmp_path / "b.tif"), "--severity", "1"]) == 0
    assert tifffile.imread(tmp_path / "b.tif")[0, 0] == pytest.approx(-0.1)
