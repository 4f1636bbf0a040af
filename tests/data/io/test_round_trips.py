"""Data that is written and read again is unchanged, whatever its shape, type and text."""

import csv
import gzip
import io
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from scotopic.data.io.formats.decode import ImageFile, decode, probe
from scotopic.data.io.formats.encode import encoded
from scotopic.data.names import normalize_unicode

from helpers import labels_of, read_splits

SIDES = st.integers(1, 9)
ROWS = 5


def pixels_of(dtypes, *sides):
    def of(dtype):
        elements = st.floats(0, 1, width=32) if dtype.kind == "f" else None
        return arrays(dtype, st.tuples(*sides), elements=elements)

    return st.sampled_from(dtypes).map(np.dtype).flatmap(of)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.mark.parametrize(
    ("suffix", "dtypes", "channels"),
    [
        (".png", ["u1", "u2"], [1, 3]),
        (".tif", ["u1", "u2", "f4"], [1, 2, 3, 4, 5]),
        (".npy", ["u1", "u2", "f4"], [1, 2, 3, 4, 5]),
    ],
)
@given(data=st.data())
def test_an_image_comes_back_exactly(folder, suffix, dtypes, channels, data):
    pixels = data.draw(pixels_of(dtypes, st.sampled_from(channels), SIDES, SIDES))
    (folder / f"a{suffix}").write_bytes(encoded(pixels, suffix))
    file, axes = ImageFile(str(folder / f"a{suffix}")), "YXC" if suffix == ".npy" else None
    assert probe(file, axes)[0] == pixels.shape
    np.testing.assert_array_equal(decode(file, axes), pixels, strict=True)


@given(
    pixels=pixels_of(["u1", "<u2", ">u2", "<f4", ">f8"], SIDES, st.integers(1, 5), SIDES, SIDES),
    axes=st.sampled_from(["CYX", "YXC"]),
    order=st.sampled_from("CF"),
    save=st.sampled_from([np.savez, np.savez_compressed]),
    data=st.data(),
)
def test_an_npz_comes_back_in_any_byte_and_memory_order(folder, pixels, axes, order, save, data):
    labels = data.draw(arrays(st.sampled_from(["u1", ">i2", "i8", "u8"]), len(pixels)))
    stored = pixels if axes == "CYX" else pixels.transpose(0, 2, 3, 1)
    save(folder / "a.npz", x=stored.copy(order), y=labels)
    split = read_splits(folder / "a.npz", axes=axes)["train"]
    np.testing.assert_array_equal(split.store.pixels, pixels)
    assert labels_of(split) == list(map(str, labels.tolist()))


@given(
    pixels_of(["u1", ">f4", ">f8"], SIDES, SIDES, SIDES), st.sampled_from([bytes, gzip.compress])
)
def test_idx_files_come_back(folder, pixels, pack):
    codes = {"|u1": 0x08, ">i4": 0x0C, ">f4": 0x0D, ">f8": 0x0E}
    labels = (300 * np.arange(len(pixels))[::-1]).astype(">i4")
    for name, array in {"images-idx3-ubyte": pixels, "labels-idx1-ubyte": labels}.items():
        header = struct.pack(
            f">HBB{array.ndim}I", 0, codes[array.dtype.str], array.ndim, *array.shape
        )
        (folder / name).write_bytes(pack(header + array.tobytes()))
    split = read_splits(folder / "images-idx3-ubyte")["train"]
    np.testing.assert_array_equal(split.store.pixels[:, 0], pixels)
    assert labels_of(split) == list(map(str, labels.tolist()))


def as_csv(path, records, data):
    delimiter = data.draw(st.sampled_from(",;\t|"))
    quoting = data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
    text = io.StringIO(data.draw(st.sampled_from(["", "Frames of May\n\n"])), newline="")
    text.seek(0, io.SEEK_END)
    writer = csv.DictWriter(text, list(records[0]), delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(records)
    path.write_bytes(text.getvalue().encode(encoding))


def as_json_lines(path, records, data):
    escaped = data.draw(st.booleans())
    path.write_text(
        "\n".join(json.dumps(record, ensure_ascii=escaped) for record in records), "utf-8"
    )


def as_parquet(path, records, _):
    pq.write_table(pa.Table.from_pylist(records), path)


WRITERS = {"a.csv": as_csv, "a.jsonl": as_json_lines, "a.parquet": as_parquet}
# Letters at the ends, since a cell loses its outer spaces.
NOTES = st.text(",;|\t \"'\r\n\\{}=é猫\u2028\x85" + "01.").map(
    lambda text: normalize_unicode(f"a{text}z")
)


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    root = tmp_path_factory.mktemp("listed")
    for number in range(ROWS):
        Image.new("L", (4, 4), number).save(root / f"{number}, é.png")
    return root


@pytest.mark.parametrize("name", WRITERS)
@given(data=st.data())
def test_a_manifest_gives_each_image_its_own_cells(listed, name, data):
    numbers = data.draw(st.lists(st.integers(0, ROWS - 1), min_size=1, unique=True))
    order = data.draw(st.permutations(["path", "label", "split", "note"]))
    labels = st.sampled_from(["007", "7", "NA", "null", "=1+1", 'a "b", c', "Bär"])
    cells = st.tuples(labels, st.sampled_from(["train", "val", "test"]), NOTES)
    wanted = {number: data.draw(cells) for number in numbers}
    rows = [
        {"path": f"{number}, é.png", "label": label, "split": split, "note": note}
        for number, (label, split, note) in wanted.items()
    ]
    WRITERS[name](listed / name, [{key: row[key] for key in order} for row in rows], data)
    actual = {
        int(dataset.store.pixels[row, 0, 0, 0]): (label, split, note)
        for split, dataset in read_splits(listed / name).items()
        for row, label, note in zip(
            dataset.rows, labels_of(dataset), dataset.columns["note"], strict=True
        )
    }
    assert actual == wanted
