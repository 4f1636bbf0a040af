import os
import shutil

import imagecodecs
import numpy as np
import pytest
import torch
from filelock import FileLock

from scotopic import InputError
from scotopic.cli import main
from scotopic.data.io import cache, images, store

from helpers import assert_identical, everything, pictures, read_splits, write_folders

IMAGES, LABELS = pictures(4)
EXPECTED = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255


@pytest.fixture
def decoded(monkeypatch, cache_folder):
    """Enable the cache even for a few files, and record each file that is decoded."""
    files, decode = [], images.decode
    monkeypatch.setattr(store, "_WORTH_CACHING", 1)
    monkeypatch.setattr(
        images, "decode", lambda file, *rest: files.append(file) or decode(file, *rest)
    )
    return files


def held(folder):
    return sum(file.stat().st_size for file in folder.glob("decoded/*/*/*"))


def test_a_second_reading_decodes_nothing_and_maps_the_pixels(tmp_path, decoded):
    read_splits(write_folders(tmp_path, IMAGES, LABELS))
    split = read_splits(tmp_path)["train"]
    assert len(decoded) == 12
    assert isinstance(split.store.pixels.base, np.memmap)
    assert_identical(everything(split), EXPECTED)


def test_a_file_that_changes_but_keeps_its_size_and_time_is_read_again(
    tmp_path, decoded, cache_folder
):
    path = write_folders(tmp_path, IMAGES, LABELS) / "top/z.bmp"
    imagecodecs.imwrite(path, IMAGES[0])
    read_splits(tmp_path)
    before, size = path.stat(), held(cache_folder)
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # The clock of a file system is coarse.
        imagecodecs.imwrite(path, IMAGES[1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_identical(everything(read_splits(tmp_path)["train"])[-1], EXPECTED[1])
    assert held(cache_folder) == size


def test_a_damaged_entry_is_made_again(tmp_path, decoded, cache_folder):
    read_splits(write_folders(tmp_path, IMAGES, LABELS))
    for file in cache_folder.glob("decoded/*/*/*"):
        file.write_bytes(file.read_bytes()[:-1])
    assert_identical(everything(read_splits(tmp_path)["train"]), EXPECTED)


def test_a_passing_failure_is_not_remembered(tmp_path, decoded, monkeypatch):
    def unreachable(*_):
        raise InputError("The share is down.")

    with monkeypatch.context() as patch:
        patch.setattr(images, "decode", unreachable)
        with pytest.raises(InputError, match="down"):
            read_splits(write_folders(tmp_path, IMAGES, LABELS))
    assert_identical(everything(read_splits(tmp_path)["train"]), EXPECTED)


def test_threads_keep_the_order_and_16_bits(tmp_path, decoded, monkeypatch):
    monkeypatch.setattr(store, "_threads", lambda _: 3)
    for value in range(120):
        (tmp_path / "a").mkdir(exist_ok=True)
        imagecodecs.imwrite(tmp_path / f"a/{value:03}.png", np.full((4, 4, 3), value, np.uint16))
    assert read_splits(tmp_path)["train"].store.pixels[:, 0, 0, 0].tolist() == list(range(120))


def test_the_least_recently_used_entries_make_room(cache_folder, monkeypatch):
    monkeypatch.setenv("SCOTOPIC_MAX_CACHE_BYTES", "250")
    made, forms = [], [((100,), np.dtype("u1"))]
    for name in "abacab":
        for slot in cache_folder.glob("decoded/*/"):  # Let a second pass.
            os.utime(slot, (0, slot.stat().st_mtime - 1))
        cache.cached_arrays(
            cache.Key(name, "", ()),
            forms,
            lambda n=name: made.append(n) or [[np.ones(100, "u1")]],
            "",
        )
    assert (made, held(cache_folder)) == (list("abcb"), 200)


def test_without_a_place_small_data_stays_in_memory_and_large_is_refused(
    tmp_path, decoded, monkeypatch, caplog
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SCOTOPIC_CACHE", str(tmp_path / "file"))
    data = write_folders(tmp_path / "data", IMAGES, LABELS)
    assert_identical(everything(read_splits(data)["train"]), EXPECTED)
    assert "stay in memory" in caplog.text
    monkeypatch.setattr(cache, "FITS_IN_MEMORY", 100)
    with pytest.raises(InputError, match="SCOTOPIC_CACHE to a folder with room"):
        read_splits(data)


def test_deleted_data_and_unfinished_entries_are_reclaimed(tmp_path, decoded, cache_folder, capsys):
    read_splits(write_folders(tmp_path / "kept", IMAGES, LABELS))
    size = held(cache_folder)
    read_splits(write_folders(tmp_path / "deleted", IMAGES, LABELS))
    shutil.rmtree(tmp_path / "deleted")
    killed, running = (cache_folder / "decoded" / (digit * 24) for digit in "01")
    for slot in (killed, running):
        (slot / "entry.partial").mkdir(parents=True)
        (slot / "entry.partial/0").write_bytes(bytes(1000))
    with FileLock(running.with_suffix(".lock")):
        assert cache.reclaim() == size + 1000
    assert held(cache_folder) == size + 1000
    (cache_folder / "decoded/notes").mkdir()
    assert main(["cache", "--clear"]) == 0
    assert "holds 0.0 MB" in capsys.readouterr().out
    assert [folder.name for folder in cache_folder.glob("decoded/*/")] == ["notes"]
