import io
import pickle
import tarfile

import numpy as np
import pytest

from scotopic import InputError

from helpers import Payload, labels_of, read_splits

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 3072), dtype=np.uint8)
NAMES = ["cat", "dog", "elk"]
LABELS = [2, 0, 1, 1, 0, 2]
PARTS = {"data_batch_1": slice(0, 2), "data_batch_2": slice(2, 4), "test_batch": slice(4, 6)}
HUNDRED = {"train": slice(0, 4), "test": slice(4, 6)}


def python_2_pickle(rows):
    """Pickle a batch as the published files are: with byte strings and NumPy's old module name."""
    data = PIXELS[rows].tobytes()
    return (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b"
        b"\x87R(K\x01K\x02M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
        b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T" + len(data).to_bytes(4, "little") + data
    ) + (b"tbU\x06labels](K%cK%ceu." % tuple(LABELS[rows]))


def pickled(parts, key, protocol):
    batches = {name: {"data": PIXELS[rows], key: LABELS[rows]} for name, rows in parts.items()}
    meta = {"meta" if parts is HUNDRED else "batches.meta": {key[:-1] + "_names": NAMES}}
    return {name: pickle.dumps(content, protocol) for name, content in (batches | meta).items()}


def binary(parts, *prefix):
    table = np.column_stack([*prefix, LABELS, PIXELS]).astype(np.uint8)
    names = "fine_label_names.txt" if prefix else "batches.meta.txt"
    return {f"{n}.bin": table[rows].tobytes() for n, rows in parts.items()} | {
        names: b"cat\ndog\nelk\n\n"
    }


FORMS = {
    **{f"protocol {n}": pickled(PARTS, "labels", n) for n in (2, 4, 5)},
    "python 2": pickled(PARTS, "labels", 2) | {n: python_2_pickle(r) for n, r in PARTS.items()},
    "hundred": pickled(HUNDRED, "fine_labels", 4),
    "binary": binary(PARTS),
    "binary hundred": binary(HUNDRED, [0] * 6),
}


def folder_of(root, files):
    (root / "cifar-x").mkdir()
    for name, content in files.items():
        (root / "cifar-x" / name).write_bytes(content)
    return root


def archive_of(root, files, folder="cifar-x"):
    with tarfile.open(root / "cifar.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return root / "cifar.tar.gz"


@pytest.mark.parametrize("pack", [folder_of, archive_of])
@pytest.mark.parametrize("form", FORMS)
def test_every_published_form_gives_the_same_images(tmp_path, pack, form):
    splits = read_splits(pack(tmp_path, FORMS[form]))
    for name, rows in HUNDRED.items():
        assert np.array_equal(splits[name].store.pixels, PIXELS[rows].reshape(-1, 3, 32, 32))
        assert labels_of(splits[name]) == [NAMES[label] for label in LABELS[rows]]


def test_the_python_2_sample_is_one_that_pickle_itself_reads():
    batch = pickle.loads(
        python_2_pickle(slice(0, 2)).replace(b"numpy.core", b"numpy._core"), encoding="bytes"
    )
    assert np.array_equal(batch[b"data"], PIXELS[:2])


@pytest.mark.parametrize("name", ["data_batch_1", "batches.meta"])
def test_a_pickle_that_names_a_function_is_not_run(tmp_path, name):
    files = FORMS["protocol 4"] | {name: pickle.dumps({"data": Payload(tmp_path / "ran")})}
    with pytest.raises(InputError, match=f"{name}.*pathlib.*could run code"):
        read_splits(folder_of(tmp_path, files))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("form", "name"), [("binary", "test_batch.bin"), ("python 2", "test_batch")]
)
@pytest.mark.parametrize("end", [0, 100, -1])
def test_a_batch_cut_short_is_named(tmp_path, form, name, end):
    with pytest.raises(InputError, match=name):
        read_splits(folder_of(tmp_path, FORMS[form] | {name: FORMS[form][name][:end]}))


def test_nothing_in_an_archive_reaches_the_disk(tmp_path, cache_folder):
    (tmp_path / "inner").mkdir()
    path = archive_of(tmp_path / "inner", FORMS["binary"], folder="..")
    assert len(read_splits(path)["train"]) == 4
    assert [file for top in (tmp_path, cache_folder) for file in top.rglob("*.*")] == [path]


def test_an_archive_past_the_limit_or_cut_short_is_refused(tmp_path, monkeypatch):
    path = archive_of(tmp_path, FORMS["binary"])
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="damaged"):
        read_splits(path)
    monkeypatch.setenv("SCOTOPIC_MAX_ARCHIVE_BYTES", "5000")
    with pytest.raises(InputError, match="SCOTOPIC_MAX_ARCHIVE_BYTES"):
        read_splits(path)
