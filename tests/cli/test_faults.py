"""Tests of runs whose files are damaged, moved or unwritable during or after training."""

import errno
import os
import shutil
from pathlib import Path

import pytest

import scotopic
from scotopic.cli import main
from scotopic.training.progress import Progress

from helpers import assert_identical, pairs, pictures, weights_of, write_folders, write_pairs

RUN = Path("nuit étoilée 夜")
TRAIN = ["train", "data.npz", "--epochs=4", "--batch-size=32", "--device=cpu", f"--out={RUN}"]
NEWEST, BEFORE = RUN / "checkpoint.safetensors", RUN / "checkpoint-before.safetensors"


def after_the_second_epoch(patch, event):
    patch.setattr(Progress, "finish_epoch", lambda _, entry, **__: entry["epoch"] == 2 and event())


def interrupt():
    raise KeyboardInterrupt


def assert_resumes_as_if_undisturbed():
    assert main([*TRAIN, "--resume"]) == 0
    assert main([*TRAIN[:-1], "--out=alone"]) == 0
    assert_identical(weights_of(RUN), weights_of("alone"))
    assert not BEFORE.exists()


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_names_the_file_and_loses_nothing(number, capsys):
    def refuse(_):
        raise OSError(number, os.strerror(number))

    with pytest.MonkeyPatch.context() as patch:
        after_the_second_epoch(patch, lambda: patch.setattr(os, "fsync", refuse))
        assert main(TRAIN) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert message.startswith(f"error: {os.strerror(number)}: {NEWEST}. Make")
    assert "--resume" in message
    assert len(scotopic.Run(RUN).history) == 2
    assert not list(RUN.glob("*.partial"))
    assert_resumes_as_if_undisturbed()


def test_a_folder_that_vanishes_is_named(capsys):
    with pytest.MonkeyPatch.context() as patch:
        after_the_second_epoch(patch, lambda: shutil.move(RUN, "elsewhere"))
        assert main(TRAIN) == 1
    assert f"{NEWEST}. If it or its folder was moved" in capsys.readouterr().err
    shutil.move("elsewhere", RUN)
    assert_resumes_as_if_undisturbed()


DAMAGE = {
    "cut": lambda content: content[: len(content) // 2],
    "one value changed": lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:],
    "one option changed": lambda content: content.replace(b"0.0625", b"0.0626"),
}


@pytest.mark.parametrize(("damage", "links"), [*((name, True) for name in DAMAGE), ("cut", False)])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, links, capsys):
    with pytest.MonkeyPatch.context() as patch:
        after_the_second_epoch(patch, interrupt)
        if not links:
            patch.setattr(os, "link", lambda *_: Path("absent").read_bytes())
        assert main(TRAIN) == 130
    NEWEST.write_bytes(DAMAGE[damage](NEWEST.read_bytes()))
    assert_resumes_as_if_undisturbed()
    stderr = capsys.readouterr().err
    assert "is damaged or missing, so the run goes on from the checkpoint before" in stderr
    assert "Resuming after epoch 1." in stderr


def test_with_both_checkpoints_damaged_nothing_is_touched(capsys):
    with pytest.MonkeyPatch.context() as patch:
        after_the_second_epoch(patch, interrupt)
        main(TRAIN)
    for file in (NEWEST, BEFORE):
        file.write_bytes(b"")
    model = (RUN / "model.safetensors").read_bytes()
    assert main([*TRAIN, "--resume"]) == 2
    assert f"{NEWEST} is damaged" in capsys.readouterr().err
    assert (RUN / "model.safetensors").read_bytes() == model


@pytest.mark.parametrize("task", ["classify", "restore"])
def test_files_that_change_during_a_run_leave_it_alone_and_stop_a_resume(task, capsys):
    data = Path("données 暗")
    write_pairs(data, *pairs()) if task == "restore" else write_folders(data, *pictures(10))
    command = ["train", str(data), "--epochs=3", "--device=cpu"]
    assert main([*command, "--out=alone"]) == 0

    def replace_all():
        first, *others = sorted(data.rglob("*.png"))
        for file in others:
            file.write_bytes(first.read_bytes())

    with pytest.MonkeyPatch.context() as patch:
        after_the_second_epoch(patch, replace_all)
        assert main([*command, "--out=run"]) == 0
    assert_identical(weights_of("run"), weights_of("alone"))
    assert scotopic.Run(Path("run")).results["test"] == scotopic.Run(Path("alone")).results["test"]
    assert main([*command, "--out=run", "--resume"]) == 2
    assert "with other data" in capsys.readouterr().err
