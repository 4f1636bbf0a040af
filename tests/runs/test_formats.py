import csv
import json
import os
import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import save_file

import scotopic
from scotopic.runs.checkpoint import read_checkpoint, write_checkpoint
from scotopic.runs.config import Record, read_options, read_record, write_config
from scotopic.runs.files import write_atomically
from scotopic.runs.predictions import csv_appender

from helpers import CLASSES, weights_of

values = st.booleans() | st.integers(0, 2**63 - 1) | st.floats(allow_nan=False) | st.text()


@given(st.dictionaries(st.sampled_from(["lr", "seed", "flip", "model"]), values), st.text())
def test_a_config_comes_back_exactly(tmp_path_factory, options, data):
    path, record = (
        tmp_path_factory.mktemp("run") / "c.toml",
        Record("1", "auto", data, {"a": "b"}, ["c"]),
    )
    write_config(path, options, record)
    assert (read_options(path), read_record(path)) == (options, record)


def test_names_that_are_not_utf_8_leave_a_config_that_can_be_read(tmp_path):
    write_config(tmp_path / "c.toml", {}, Record("1", "auto", "caf\udce9", {}, ["\udce9.png"]))
    assert read_record(tmp_path / "c.toml").notes == [r"\udce9.png"]
    with pytest.raises(scotopic.InputError, match="--image-root is not UTF-8"):
        scotopic.train("labels.csv", tmp_path / "run", image_root=tmp_path / "caf\udce9")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_people_type_and_save_it(tmp_path, encoding):
    (tmp_path / "c.toml").write_text("# é\r\nbatch-size = 8\r\n", encoding)
    assert read_options(tmp_path / "c.toml") == {"batch_size": 8}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method = erm", "not valid TOML.*line 1"),
        ("format = 99", "format 99.*Upgrade"),
        ("[train]\nlr = 0.1", r"table \[train\]"),
        ("batch-size = 1\nbatch_size = 2", "twice"),
    ],
)
def test_a_bad_config_is_refused(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(scotopic.InputError, match=message):
        read_options(tmp_path / "c.toml")


def test_a_checkpoint_keeps_keys_tuples_and_shared_tensors(tmp_path):
    shared = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    plain = {0: (0.9, 0.999), "tensor": [None, True, {"dict": 1e-300}]}
    write_checkpoint(tmp_path / "c", {"plain": plain, "tensors": [shared, shared[0]]})
    state = read_checkpoint(tmp_path / "c")
    assert state["plain"] == plain
    torch.testing.assert_close(state["tensors"], [shared, shared[0]], rtol=0, atol=0)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space.*file"):
        write_atomically(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_model_file_stands_alone(trained, tmp_path):
    path = shutil.copy(trained.folder / "model.safetensors", tmp_path / "night.safetensors")
    random_state = torch.get_rng_state()
    model = scotopic.load(path)
    assert (model.classes, model.training) == (list(CLASSES), False)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_newer_foreign_damaged_or_pickled_model_is_refused(trained, tmp_path):
    path = tmp_path / "model.safetensors"
    with safe_open(trained.folder / path.name, "pt") as file:
        newer = json.dumps(json.loads(file.metadata()["scotopic"]) | {"format": 99})
    for write, message in [
        (lambda: None, "holds no model"),
        (lambda: save_file(weights_of(trained), path, {"scotopic": newer}), "format 99"),
        (lambda: save_file(weights_of(trained), path), "not written by scotopic"),
        (lambda: path.write_bytes((trained.folder / path.name).read_bytes()[:-9]), "damaged"),
        (lambda: torch.save(print, path), "no safetensors file"),
    ]:
        write()
        with pytest.raises(scotopic.InputError, match=message):
            scotopic.load(tmp_path)


def test_formulas_stay_text_in_the_predictions(tmp_path):
    cells = {"=1+1": "'=1+1", "@x": "'@x", "-a": "'-a", "-1": "-1", 'a,"b"\n': 'a,"b"\n', "é": "é"}
    with csv_appender(tmp_path / "p.csv") as append:
        append({"path": cells, "label": cells, "confidence": ["0.500000"] * len(cells)})
    with (tmp_path / "p.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[1:] == [[cell, cell, "0.500000"] for cell in cells.values()]
