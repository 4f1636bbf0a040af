"""Damaged and unusual files are either read correctly, or rejected with the cause."""

import csv
import gzip
import io
import json
import lzma
import pickle
import struct
import tarfile
import tracemalloc
import zipfile
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from scotopic import InputError, read_image

from helpers import labels_of, load_context, read_splits

# Larger than a zip file's read-ahead, so that its checksum is not verified by accident.
IMAGES = np.random.default_rng(0).integers(0, 256, (5, 90, 90), dtype=np.uint8)
ROW = IMAGES.ravel()[None, :3072]
BINARY = b"\1" + ROW.tobytes()
SECOND_HEADER = 4096
RECORDS = {"path": ["1.png", "2.png"], "label": ["a", "b"]}


def saved(folder, files):
    """Write `files` into `folder`, and return the path of the first."""
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / next(iter(files))


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(method=zipfile.ZIP_STORED, **members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in ({"x": npy(IMAGES), "y": npy(range(5))} | members).items():
            archive.writestr(f"{name}.npy", content)
    return file.getvalue()


def flipped(content, place):
    changed = bytearray(content)
    changed[place] ^= 0x55
    return bytes(changed)


WHOLE = npy(IMAGES)
DAMAGED_ARRAYS = {
    "unclosed header": WHOLE.replace(b"}", b" ", 1),
    "type that is no Python": WHOLE.replace(b"|u1", b"|,1", 1),
    "unknown version": flipped(WHOLE, 6),
    "header of 4 GB": WHOLE[:6] + b"\2\0\xff\xff\xff\xff" + WHOLE[10:],
    "truth for a side": npy(IMAGES[:1]).replace(b"(1, 90, 90), }   ", b"(True, 90, 90), }"),
    "smaller shape": WHOLE.replace(b"(5, 90, 90)", b"(5, 10, 90)"),
    "second array": WHOLE + WHOLE,
}


@pytest.mark.parametrize("damage", DAMAGED_ARRAYS)
def test_a_damaged_array_is_named_wherever_it_lies_and_takes_no_memory(tmp_path, damage):
    content = DAMAGED_ARRAYS[damage]
    saved(tmp_path, {"a.npz": npz(x=content), "fog.npy": content, "labels.npy": npy([0])})
    tracemalloc.start()
    try:
        for read, name in (read_splits, "a.npz"), (read_splits, "fog.npy"), (read_image, "fog.npy"):
            with pytest.raises(InputError, match=f"{name}.*(header|not one array)"):
                read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_an_npz_is_checked_under_any_compression(tmp_path, method):
    with pytest.raises(InputError, match="damaged"):
        read_splits(saved(tmp_path, {"a.npz": flipped(npz(method), 60)}))


def test_a_decompressor_that_runs_out_of_memory_is_no_crash(tmp_path, monkeypatch):
    path = saved(tmp_path, {"a.npz": npz(zipfile.ZIP_LZMA)})
    monkeypatch.setattr(lzma, "LZMADecompressor", Mock(side_effect=MemoryError))
    with pytest.raises(InputError, match="a.npz: memory ran out"):
        read_splits(path)


@pytest.mark.parametrize("member", ["y", "classes", "group"])
def test_numbers_that_are_no_characters_are_refused(tmp_path, member):
    content = npy(["aa", "bb", "cc", "dd", "ee"])[:-4] + b"\xff" * 4
    with pytest.raises(InputError, match="damaged text"):
        read_splits(saved(tmp_path, {"a.npz": npz(**{member: content})}))


def test_huge_labels_do_not_wrap_around():
    split = read_splits((IMAGES[:2], np.array([2**63, 1], np.uint64)))["train"]
    assert labels_of(split) == [str(2**63), "1"]
    with pytest.raises(InputError, match="neither whole numbers nor names"):
        read_splits((IMAGES[:2], [1e30, 2e30]))


def test_an_empty_idx_file_of_huge_images_is_refused(tmp_path):
    content = struct.pack(">HBB4I", 0, 8, 4, 0, *[2**32 - 1] * 3)
    with pytest.raises(InputError, match="holds nothing"):
        read_splits(saved(tmp_path, {"train-images-idx4-ubyte": content}))


def batch(**changes):
    return {"data_batch_1": pickle.dumps({"data": ROW, "labels": [1]} | changes)}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (batch(data=ROW.reshape(1, 32, 32, 3)), r"\[1, 32, 32, 3\].*numpy.savez"),
        (batch(labels=[1.7]), "not CIFAR's.*float"),
        (batch() | {"batches.meta": pickle.dumps({"label_names": "cat"})}, "list of names"),
        (batch() | {"batches.meta": pickle.dumps({"label_names": ["a", ["b"]]})}, "list of names"),
        (batch() | {"data_batch_1.bin": BINARY}, "mixes.*data_batch_1, data_batch_1.bin"),
        ({"data_batch_1.bin": BINARY, "train.bin": b"\0" + BINARY}, "mixes"),
    ],
)
def test_batches_that_only_resemble_cifars_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_splits(saved(tmp_path, files))


def test_cifars_class_names_are_whole_lines(tmp_path):
    files = {"data_batch_1.bin": BINARY, "batches.meta.txt": "\ufeffsea lion\r\ndog\r\n\r\n"}
    assert read_splits(saved(tmp_path, files))["train"].classes == ("dog", "sea lion")


def member(name, size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo(name)
    header.size, header.type = size, kind
    return header.tobuf(tarfile.GNU_FORMAT)


TAR = b"".join(
    (member(name, len(BINARY)) + BINARY).ljust(SECOND_HEADER, b"\0")
    for name in ("data_batch_1.bin", "test_batch.bin")
) + bytes(10240)
DAMAGED_ARCHIVES = {
    "cut between files": TAR[:SECOND_HEADER],
    "later header": flipped(TAR, SECOND_HEADER + 4),
    "pixel under gzip": flipped(gzip.compress(TAR, 0), 1000),
    "xz": flipped(lzma.compress(TAR, preset=0), -40),
    "negative size": TAR[:SECOND_HEADER] + member("notes", -512) + TAR[SECOND_HEADER:],
    "huge size": member("data_batch_1.bin", 10**10) + TAR,
    "huge name": member("name", 2**70, tarfile.GNUTYPE_LONGNAME) + TAR,
}


@pytest.mark.parametrize("damage", DAMAGED_ARCHIVES)
def test_a_damaged_archive_is_not_read_in_part(tmp_path, damage):
    assert list(read_splits(saved(tmp_path, {"a.tar": TAR}))) == ["train", "test"]
    with pytest.raises(InputError, match="a.tar is damaged"):
        read_splits(saved(tmp_path, {"a.tar": DAMAGED_ARCHIVES[damage]}))


@pytest.fixture
def root(tmp_path):
    for name in RECORDS["path"]:
        Image.new("L", (4, 4)).save(tmp_path / name)
    return tmp_path


def parquet(table):
    pq.write_table(table, file := io.BytesIO(), store_schema=False)
    return file.getvalue()


BAD_MANIFESTS = {
    "deep.json": ('[{"path": "1.png", "a": ' + "[" * 5000 + "]" * 5000 + "}]", "too deeply"),
    "comment.jsonl": ("// made today\n" + json.dumps(RECORDS), "row 1: this is not valid JSON"),
    "names_as_keys.jsonl": ("".join(f'{{"{n}": "a"}}\n' for n in range(999)), "999 rows of 999"),
    "sparse.json": (json.dumps({n: {n: "a"} for n in range(999)}), "999 rows of 999"),
    "short_rows.csv": ("path,label" + "," * 997 + "\n1.png,a" * 999, "999 rows of 999"),
    "null.csv": ("path,label\n~a\0/b,a", "is not text"),
    "long.csv": ("path,label\n" + "sub/../" * 999 + "a" * 300 + ",a", "None of the files"),
    "twice.parquet": (
        parquet(pa.table([*RECORDS.values(), ["c", "d"]], names=[*RECORDS, "label"])),
        "label, label, and any could be",
    ),
    "name.parquet": (parquet(pa.table(RECORDS)).replace(b"label", b"labe\xe9"), "damaged"),
}


@pytest.mark.parametrize("name", BAD_MANIFESTS)
def test_a_manifest_that_cannot_be_held_or_followed_is_refused(root, monkeypatch, name):
    monkeypatch.setenv("SCOTOPIC_MAX_MANIFEST_BYTES", "1e6")
    content, message = BAD_MANIFESTS[name]
    with pytest.raises(InputError, match=message):
        read_splits(saved(root, {name: content}))


def test_nesting_that_the_json_parser_still_takes_is_no_crash(root):
    content = '[{"path": "1.png", "label": ' + "[1, " * 700 + "1" + "]" * 700 + "}]"
    with pytest.raises(InputError, match="too deeply|is several"):
        read_splits(saved(root, {"a.json": content}))


def test_times_that_python_cannot_hold_are_text(root):
    times = {"at": pa.array([1, 2], pa.timestamp("ns")), "day": pa.array([0, 2**22], pa.date32())}
    split = read_splits(saved(root, {"a.parquet": parquet(pa.table(RECORDS | times))}))["train"]
    assert split.columns["at"][1] == "1970-01-01 00:00:00.000000002"
    assert split.columns["day"][0] == "1970-01-01"


@pytest.mark.parametrize(
    ("cells", "labels"),
    [("5 5,000", "5 5,000"), ("500 1.000", "500 1.000"), ("1.000 2.000", "1 2"), ("1 2.0", "1 2")],
)
def test_thousands_are_not_taken_for_decimals(root, cells, labels):
    path = saved(root, {"a.csv": "path;label\n1.png;{}\n2.png;{}".format(*cells.split())})
    assert labels_of(read_splits(path)["train"]) == labels.split()


def test_a_long_cell_is_read_unless_padding_the_others_to_it_would_pass_the_limit(
    root, monkeypatch
):
    usual = csv.field_size_limit()
    path = saved(root, {"a.csv": f"path,label,mask\n1.png,a,{'x' * 2 * usual}\n2.png,b,"})
    assert len(read_splits(path)["train"].columns["mask"][0]) == 2 * usual
    assert csv.field_size_limit() == usual
    monkeypatch.setenv("SCOTOPIC_MAX_MANIFEST_BYTES", str(4 * usual))
    assert "mask" not in read_splits(path, context := load_context())["train"].columns
    assert "Ignored the column mask" in context.notes[0]
