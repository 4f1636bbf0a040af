import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image

from scotopic import InputError

from helpers import CLASSES, load_context, pictures, read_splits, write_folders


def counts(root):
    return {name: split.counts() for name, split in read_splits(root).items()}


@pytest.mark.parametrize(
    "names", [("Training", "valid", "TEST"), ("training_set", "ValData", "seg-test")]
)
def test_split_folders_go_by_their_common_names(tmp_path, names):
    for name, count in zip(names, (3, 2, 1), strict=True):
        write_folders(tmp_path / name, *pictures(count))
    expected = {"train": 3, "val": 2, "test": 1}
    assert counts(tmp_path) == {name: dict.fromkeys(CLASSES, n) for name, n in expected.items()}


@pytest.mark.parametrize("names", [("bus", "test", "train"), ("a_train", "b_train", "test_tube")])
def test_a_class_may_be_called_train(tmp_path, names):
    write_folders(tmp_path, *pictures(2), classes=names)
    assert counts(tmp_path) == {"train": dict.fromkeys(names, 2)}


def test_system_files_are_ignored_others_counted_and_subfolders_searched(tmp_path):
    write_folders(tmp_path, *pictures(2))
    picture = (tmp_path / "top/004.png").read_bytes()
    for name in (
        *(".ipynb_checkpoints/a.png", "top/.ipynb_checkpoints/a.png", "__MACOSX/top/a.png"),
        *("top/._1.jpg", ".DS_Store", "top/Thumbs.db", "top/notes.txt", "top/night/deep/B.PNG"),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(picture)
    (tmp_path / "top/night/loop").symlink_to(tmp_path / "top")
    assert counts(tmp_path) == {"train": {"bottom": 2, "middle": 2, "top": 3}}
    read_splits(tmp_path, context := load_context())
    assert [problem.message.partition(": ")[2] for problem in context.problems] == ["1 .txt."]


def test_grey_among_colour_and_mixed_depths_keep_their_brightness(tmp_path):
    (tmp_path / "a").mkdir()
    imagecodecs.imwrite(tmp_path / "a/1.png", np.full((5, 6), 13107, np.uint16))
    imagecodecs.imwrite(tmp_path / "a/2.png", np.full((5, 6, 3), 51, np.uint8))
    images = read_splits(tmp_path)["train"].images(torch.arange(2))
    torch.testing.assert_close(images, torch.full((2, 3, 5, 6), 0.2))


def test_every_unreadable_file_is_named_at_once(tmp_path):
    write_folders(tmp_path, *pictures(2))
    (tmp_path / "bottom/empty.png").touch()
    (tmp_path / "top/page.jpg").write_text("<html>")
    with pytest.raises(InputError, match="(?s)empty.png.*page.jpg"):
        read_splits(tmp_path)


def test_unreadable_files_are_skipped_on_request_and_counted(tmp_path):
    write_folders(tmp_path, *pictures(2))
    (tmp_path / "bottom/empty.png").touch()
    (tmp_path / "top/004.png").write_bytes((tmp_path / "top/004.png").read_bytes()[:-30])
    split = read_splits(tmp_path, context := load_context(skip_unreadable=True))["train"]
    assert split.counts() == {"bottom": 2, "middle": 2, "top": 1}
    assert "Skipped 2 unreadable images" in context.notes[0]


def test_an_image_with_other_channels_is_named(tmp_path):
    write_folders(tmp_path, *pictures(2))
    np.save(tmp_path / "bottom/five.npy", np.zeros((9, 12, 5), np.uint8))
    with pytest.raises(
        InputError, match="five.npy: it has 5 channels, and the training images have 3"
    ):
        read_splits(tmp_path)


def test_splits_may_have_names_of_the_users_own(tmp_path):
    write_folders(tmp_path / "fit", *pictures(2))
    write_folders(tmp_path / "Holdout", *pictures(1))
    splits = read_splits(tmp_path, split_names=["fit", "none", "holdout"])
    assert {name: len(split) for name, split in splits.items()} == {"train": 6, "test": 3}
    with pytest.raises(InputError, match="--split-names gives fit, tune"):
        read_splits(tmp_path, split_names=["fit", "tune", "none"])


def test_an_option_for_manifests_is_not_ignored(tmp_path):
    with pytest.raises(InputError, match="--label-column applies to a manifest"):
        read_splits(write_folders(tmp_path, *pictures(1)), label_column="species")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["1.png"], "images but no class folders"),
        (["train/a/1.png", "val/1.png"], "val holds images but no class folders"),
        (["train/a/1.png", "training/a/1.png"], "both the train split"),
        (["train/a/1.png", "holdout/a/1.png"], "a split or a class"),
        (["a/1.txt"], "hold no images"),
    ],
)
def test_unclear_layouts_are_refused(tmp_path, files, message):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(tmp_path / name, "PNG")
    with pytest.raises(InputError, match=message):
        read_splits(tmp_path)
