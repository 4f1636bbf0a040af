import gzip
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Dataset, Subset, TensorDataset

from scotopic import InputError
from scotopic.data.datasets.layouts.arrays import as_array
from scotopic.data.datasets.layouts.idx import read_idx

from helpers import (
    CLASSES,
    Payload,
    arrays,
    load_context,
    pictures,
    read_splits,
    write_folders,
    write_idx,
)

IMAGES, LABELS = pictures(4)
EXPECTED = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255
NAMES = np.array(CLASSES)[LABELS]


class Photographs(Dataset):
    classes = CLASSES

    def __len__(self):
        return len(LABELS)

    def __getitem__(self, index):
        return Image.fromarray(IMAGES[index]), int(LABELS[index])


def npz(folder, **named):
    np.savez(folder / "data.npz", **named)
    return folder / "data.npz"


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: write_folders(folder, IMAGES, LABELS),
        lambda folder: npz(folder, x_train=IMAGES, y_train=LABELS, classes=CLASSES),
        lambda folder: npz(folder, train_images=IMAGES, train_labels=NAMES[:, None]),
        lambda folder: npz(folder, X=IMAGES / 255, y=NAMES.astype("S")),
        lambda _: (IMAGES.astype(">u2") * 257, NAMES.astype(object)),
        lambda _: (EXPECTED, list(NAMES)),
        lambda _: {"train": (IMAGES, LABELS.astype(float)), "classes": CLASSES},
        lambda _: {"train": TensorDataset(EXPECTED, torch.tensor(LABELS)), "classes": CLASSES},
        lambda _: ([Image.fromarray(image).quantize() for image in IMAGES], NAMES),
        lambda _: Photographs(),
        lambda _: Subset(Photographs(), range(12)),
    ],
)
def test_every_form_gives_the_same_images_and_labels(tmp_path, make):
    (split,) = read_splits(make(tmp_path)).values()
    torch.testing.assert_close(split.images(torch.arange(12)), EXPECTED)
    assert (split.labels.tolist(), split.classes) == (LABELS.tolist(), CLASSES)


@pytest.mark.parametrize(
    ("stored", "shape"),
    [
        ((28, 28), (1, 28, 28)),
        ((17, 45, 3), (3, 17, 45)),
        ((3, 17, 45), (3, 17, 45)),
        ((4, 4, 3), (3, 4, 4)),
        ((16, 16, 40), (40, 16, 16)),
        ((5, 17, 45), (5, 17, 45)),
    ],
)
def test_the_channel_axis_is_found(stored, shape):
    assert read_splits((np.zeros((2, *stored), np.uint8), [0, 1]))["train"].shape == shape


def test_numbers_without_names_are_their_own_classes_in_numerical_order():
    split = read_splits((IMAGES[:3], [10, 2, 7]))["train"]
    assert (split.classes, split.labels.tolist()) == (("2", "7", "10"), [2, 0, 1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((IMAGES, LABELS[:-1]), r"12 images, but its labels have the shape \[11\]"),
        ((IMAGES, np.eye(3)[LABELS]), "one-hot"),
        ((IMAGES, LABELS / 2), "neither whole numbers nor names"),
        ((IMAGES, np.where(LABELS, LABELS, np.nan)), "missing"),
        ((IMAGES[:3], ["a", "b", np.nan]), "missing"),
        ((IMAGES[:3], ["a", "b", None]), "missing"),
        ((IMAGES[:3], ["a", "b", " "]), "missing"),
        ((np.zeros((2, 32, 48, 100), np.uint8), [0, 1]), "any axis"),
        ({"train": "photos"}, "is a path"),
        ((IMAGES * np.nan, LABELS), "image 0 of the data holds NaN"),
        ((IMAGES, LABELS, LABELS[1:]), r"groups.*shape \[11\]"),
        ((IMAGES.astype(np.complex64), LABELS), "holds complex64 values"),
        ((IMAGES.reshape(12, -1), LABELS), r"\[N, H, W\]"),
        ((np.zeros((2, 8, 8, 8), np.uint8), [0, 1]), "any axis"),
        ({"x": IMAGES, "y": LABELS + 1, "classes": CLASSES}, r"\(3\) outside its 3 classes"),
        ({"x": IMAGES, "y": LABELS - 1, "classes": CLASSES}, r"\(-1\) outside"),
        ({"x": IMAGES, "y": LABELS, "classes": ["a", "a", "b"]}, "repeat"),
        ({"x": IMAGES, "y": LABELS, "x_test": IMAGES}, "x_test but no test labels"),
        ({"x": IMAGES, "y": LABELS, "x_train": IMAGES}, "both x and x_train"),
        ({"arr_0": IMAGES, "arr_1": LABELS}, "it has arr_0, arr_1"),
        ({"train": (IMAGES, LABELS), "tset": (IMAGES, LABELS)}, "tset"),
        (TensorDataset(EXPECTED), "not a pair"),
        (IMAGES, "of type ndarray"),
        ("no/such/folder", "does not exist"),
        (__file__, "not labelled data"),
    ],
)
def test_bad_data_is_refused_with_its_cause(data, message):
    with pytest.raises(InputError, match=message):
        read_splits(data)


def test_a_pickle_in_an_npz_is_not_run(tmp_path):
    with pytest.raises(InputError, match="pickled"):
        read_splits(npz(tmp_path, x=np.array([Payload(tmp_path / "ran")]), y=[0]))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("damage", [lambda b: b[:-50], lambda b: b[:900] + b"!!!!" + b[904:]])
def test_a_damaged_npz_is_refused(tmp_path, damage):
    path = npz(tmp_path, **arrays())
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="numpy.savez"):
        read_splits(path)


@pytest.fixture
def mnist(tmp_path):
    write_idx(tmp_path / "train-images-idx3-ubyte.gz", IMAGES[..., 0])
    write_idx(tmp_path / "train-labels-idx1-ubyte.gz", LABELS)
    write_idx(tmp_path / "t10k-images.idx3-ubyte", IMAGES[:5, ..., 1])
    write_idx(tmp_path / "t10k-labels.idx1-ubyte", LABELS[:5])
    return tmp_path


@pytest.mark.parametrize("name", ["", "train-images-idx3-ubyte.gz"])
def test_idx_files_are_read_from_their_folder_or_from_one_of_them(mnist, name):
    splits = read_splits(mnist / name)
    torch.testing.assert_close(splits["train"].images(torch.arange(12)), EXPECTED[:, :1])
    torch.testing.assert_close(splits["test"].images(torch.arange(5)), EXPECTED[:5, 1:2])
    assert splits["train"].labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize("name", ["t10k-images.idx3-ubyte", "train-images-idx3-ubyte.gz"])
@pytest.mark.parametrize("end", [0, 3, 10, -1])
def test_an_idx_file_cut_short_is_named(mnist, name, end):
    (mnist / name).write_bytes((mnist / name).read_bytes()[:end])
    with pytest.raises(InputError, match=name):
        read_splits(mnist)


def test_two_sets_of_idx_files_are_not_mixed(mnist):
    write_idx(mnist / "letters-train-images-idx3-ubyte", IMAGES[:2, ..., 0])
    write_idx(mnist / "letters-train-labels-idx1-ubyte", LABELS[:2])
    with pytest.raises(InputError, match="2 sets"):
        read_splits(mnist)
    assert len(read_splits(mnist / "letters-train-images-idx3-ubyte")["train"]) == 2


def test_a_negative_label_is_a_class_unless_it_may_mark_none():
    assert read_splits((IMAGES[:2], [-1, 1]))["train"].classes == ("-1", "1")
    with pytest.raises(InputError, match="may be a class, or mark images without one"):
        read_splits((IMAGES[:3], [-1, 0, 1]))


def test_axes_settle_what_the_shape_leaves_open():
    data = np.zeros((2, 32, 48, 100), np.uint8), [0, 1]
    assert read_splits(data, axes="CYX")["train"].shape == (32, 48, 100)
    assert read_splits(data, axes="yxc")["train"].shape == (100, 32, 48)


def test_a_list_of_images_may_mix_sizes():
    images = [np.full((height, 12), 51, np.uint8) for height in (8, 9, 30)]
    split = read_splits((images, [0, 1, 1]))["train"]
    torch.testing.assert_close(split.images(torch.arange(3)), torch.full((3, 1, 9, 12), 0.2))


def test_further_arrays_are_columns(tmp_path):
    path = npz(
        tmp_path, x_train=IMAGES, y_train=LABELS, site_train=LABELS / 1, g_train=NAMES, mean=[1]
    )
    columns = read_splits(path, context := load_context())["train"].columns
    assert {name: values[-1] for name, values in columns.items()} == {"site": "2", "group": "top"}
    assert "mean" in context.notes[0]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_large_array_is_mapped_from_the_cache(tmp_path, cache_folder, monkeypatch, save):
    monkeypatch.setattr("scotopic.data.io.cache.FITS_IN_MEMORY", 1000)
    save(tmp_path / "data.npz", x=np.asfortranarray(IMAGES), y=LABELS)
    split = read_splits(tmp_path / "data.npz")["train"]
    torch.testing.assert_close(split.images(torch.arange(12)), EXPECTED)
    assert [file.stat().st_size for file in cache_folder.glob("decoded/*/*/*")] == [IMAGES.size]


def test_archives_that_expand_past_the_limit_are_refused(mnist, monkeypatch):
    np.savez_compressed(mnist / "data.npz", x=np.zeros((2, 99, 99), np.uint8), y=[0, 1])
    monkeypatch.setenv("SCOTOPIC_MAX_ARCHIVE_BYTES", "1e3")
    for path in (mnist, mnist / "data.npz"):
        with pytest.raises(InputError, match="limit is 1,000.*SCOTOPIC_MAX_ARCHIVE_BYTES"):
            read_splits(path)


@pytest.mark.parametrize(("mode", "order"), [("I;16", "<"), ("I;16L", "<"), ("I;16B", ">")])
def test_a_deep_pil_image_keeps_its_values_in_either_byte_order(mode, order):
    values = np.array([[0, 300], [4095, 65535]], f"{order}u2")
    image = Image.frombytes(mode, (2, 2), values.tobytes())
    assert as_array(image, "it").tolist() == values.tolist()


@pytest.mark.parametrize(
    ("count", "message"), [(2**31, "SCOTOPIC_MAX_ARCHIVE_BYTES"), (1, "more than 100 bytes")]
)
def test_a_gzipped_idx_file_is_judged_by_its_header_before_it_expands(tmp_path, count, message):
    endless = gzip.compress(struct.pack(">4I", 0x803, count, 10, 10) + bytes(2**23))[:-20]
    (tmp_path / "images").write_bytes(endless)
    with pytest.raises(InputError, match=message):
        read_idx(tmp_path / "images")


def test_an_array_of_splits_is_not_silently_ignored():
    data = {"x": np.zeros((2, 4, 4), np.uint8), "y": [0, 1], "split": ["train", "test"]}
    with pytest.raises(InputError, match="arrays are split by their names"):
        read_splits(data)
