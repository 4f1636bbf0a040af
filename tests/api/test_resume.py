import shutil
from pathlib import Path

import pytest

import scotopic
from scotopic.methods.registry import METHODS
from scotopic.runs.checkpoint import read_checkpoint

from helpers import QUICK, arrays, assert_identical, weights_of


def outcome(run):
    """Return a run's tensors, and its history and test scores without timings."""
    state = read_checkpoint(run.folder / "checkpoint.safetensors")
    tensors = [weights_of(run), state["model"], state["optimizer"]["state"], state["step"]]
    timeless = [{k: v for k, v in entry.items() if "seconds" not in k} for entry in run.history]
    return tensors, [timeless, run.results["test"]]


def assert_resumes_exactly(tmp_path, monkeypatch, options, file, writes):
    """Stop a run just before its `writes`-th write of `file`, and check that it resumes exactly."""
    options = QUICK | {"mix": "poisson", "degrade": True, "epochs": 4} | options
    uninterrupted = outcome(scotopic.train(arrays(mislabelled=True), tmp_path / "alone", **options))
    replace, written = Path.replace, []

    def stop(source, target):
        written.append(target.name)
        if written.count(file) == writes:
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stop)
        with pytest.raises(KeyboardInterrupt):
            scotopic.train(arrays(mislabelled=True), tmp_path / "stopped", **options)
    resumed = outcome(
        scotopic.train(arrays(mislabelled=True), tmp_path / "stopped", resume=True, **options)
    )
    assert_identical(resumed[0], uninterrupted[0])
    assert resumed[1] == uninterrupted[1]


@pytest.mark.parametrize(
    "options",
    [
        *({"method": method} for method in METHODS),
        {"optimizer": "adamw", "model": "wrn-10-1", "accumulate": 2, "corruption": "snow"},
        {"method": "groupdro", "adversary": "probe", "schedule": "convex", "clip": 0.5},
    ],
    ids=str,
)
def test_two_epochs_and_two_more_equal_four(tmp_path, monkeypatch, options):
    assert_resumes_exactly(tmp_path, monkeypatch, options, "checkpoint.safetensors", 3)


@pytest.mark.parametrize(
    ("file", "writes"),
    [
        ("config.toml", 1),
        ("checkpoint.safetensors", 1),
        ("model.safetensors", 4),
        ("history.jsonl", 4),
        ("results.json", 1),
    ],
)
def test_a_stop_between_any_two_files_resumes(tmp_path, monkeypatch, file, writes):
    assert_resumes_exactly(tmp_path, monkeypatch, {"method": "erm"}, file, writes)


@pytest.mark.parametrize("method", ["jtt", "eiil"])
# The third write, tested above, is the first of the second stage.
@pytest.mark.parametrize("writes", [2, 5])
def test_either_stage_resumes(tmp_path, monkeypatch, method, writes):
    options = {"method": method}
    assert_resumes_exactly(tmp_path, monkeypatch, options, "checkpoint.safetensors", writes)


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "copy")


def test_resuming_needs_no_options_and_cuts_the_history_back(trained, copy):
    with (copy / "history.jsonl").open("a") as file:
        file.write('{"epoch": 5, "tr')
    run = scotopic.train(arrays(), copy, resume=True, progress=False)
    untimed = {"run_seconds": None}
    assert (run.history, run.results | untimed) == (trained.history, trained.results | untimed)


@pytest.mark.parametrize("same", [{"method": "auto"}, {"method": "erm"}, {"accumulate": 2}])
def test_resuming_a_finished_run_keeps_its_config(trained, copy, same):
    scotopic.train(arrays(), copy, resume=True, progress=False, **same)
    assert (copy / "config.toml").read_text() == (trained.folder / "config.toml").read_text()


def test_a_finished_run_without_its_checkpoint_is_not_trained_again(trained, copy):
    (copy / "checkpoint.safetensors").unlink()
    assert scotopic.train(arrays(), copy, resume=True).history == trained.history


def test_an_unfinished_run_may_change_its_accumulation(trained, copy):
    for name in ("checkpoint.safetensors", "results.json"):
        (copy / name).unlink()
    run = scotopic.train(arrays(), copy, resume=True, accumulate=2, progress=False)
    assert "accumulate = 2" in (copy / "config.toml").read_text()
    assert run.history[0]["train_loss"] != trained.history[0]["train_loss"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (arrays(), {"lr": 0.5, "epochs": 9}, "--lr was 0.01, and is now 0.5; --epochs was 4"),
        (arrays(), {"method": "sam"}, "--method was erm, and is now sam"),
        (arrays(), {"clip": 0.1}, "--clip was not set"),
        (arrays() | {"y_train": arrays()["y_train"][::-1]}, {}, "other data.*differ .train"),
        (arrays() | {"x_test": arrays(1)["x_test"]}, {}, "differ .test"),
    ],
)
def test_other_options_or_data_are_refused_and_nothing_changes(copy, data, options, message):
    before = {path: path.read_bytes() for path in copy.glob("[!.]*")}
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.train(data, copy, resume=True, **options)
    assert {path: path.read_bytes() for path in copy.glob("[!.]*")} == before


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.toml", lambda b: b.replace(b"epochs = 4", b"epochs = 8"), "edited.*--epochs"),
        ("config.toml", lambda b: b.replace(b"lr = 0.01\n", b""), "edited.*--lr"),
        ("config.toml", lambda b: b"epochs = 4", "not a run's own config"),
        ("checkpoint.safetensors", lambda b: b[:-1], "damaged.*--overwrite"),
    ],
)
def test_a_changed_folder_is_refused(copy, file, change, message):
    (copy / file).write_bytes(change((copy / file).read_bytes()))
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.train(arrays(), copy, resume=True)


def test_resume_does_not_adopt_a_folder_of_other_files(tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(scotopic.InputError, match="no run to resume"):
        scotopic.train(arrays(), tmp_path, resume=True)
