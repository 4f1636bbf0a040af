"""Files from earlier releases must still open. If one fails, fix the code, never the archive."""

import hashlib
import json
import re
import shutil
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import scotopic
from scotopic.runs.files import FORMAT
from scotopic.runs.legacy.migrations import migrated_weights

from helpers import weights_of, write_pairs

each_run = pytest.mark.parametrize("name", ["classify", "classify-sharpdro", "restore"])

RELEASED = {
    1: "99cb903da00dde53451ae08973961f3cbdc306cdb584ac4caafa69c23e7f633e",
    2: "458d91e222041fbef76146dfb9f7baa4ae09141e94e8e7fc1e8c2bd9feeef112",
}


@pytest.mark.parametrize("number", RELEASED)
def test_a_released_archive_is_never_written_again(number):
    content = Path(__file__).with_name(f"format-{number}.tar.xz").read_bytes()
    assert hashlib.sha256(content).hexdigest() == RELEASED[number]


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def unpacked(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extractall(root, filter="data")
    return root


@pytest.fixture
def stored(unpacked, tmp_path):
    """Return a function that makes a modifiable copy of a folder in the archive."""
    return lambda name: shutil.copytree(unpacked / name, tmp_path / name)


def data_of(root, name="classify"):
    with np.load(root / "data.npz") as data:
        return data["images"], data["clean" if name == "restore" else "labels"]


def expected(root, name):
    with np.load(root / "outputs.npz") as outputs:
        return torch.from_numpy(outputs[name])


def options_in(run):
    options = tomllib.loads((run / "config.toml").read_text("utf-8"))
    return {name: value for name, value in options.items() if name not in ("format", "record")}


@each_run
def test_the_model_gives_what_it_gave(unpacked, name):
    images = torch.from_numpy(data_of(unpacked)[0][:4]).movedim(3, 1) / 255
    actual = scotopic.load(unpacked / name)(images)
    torch.testing.assert_close(actual, expected(unpacked, name), rtol=0, atol=1e-5)


def test_predict_labels_and_restores_files_as_it_did(unpacked, tmp_path):
    Image.fromarray(data_of(unpacked)[0][0, ..., 0]).save(file := tmp_path / "frame.png")
    confidence, label = expected(unpacked, "classify")[0].softmax(0).max(0)
    (row,) = scotopic.predict(unpacked / "classify", [file])
    assert row[1:] == (str(int(label)), pytest.approx(float(confidence), abs=1e-5))
    scotopic.predict(unpacked / "restore", [file], tmp_path / "out")
    restored, reference = (
        scotopic.read_image(tmp_path / "out/frame.png"),
        expected(unpacked, "restore"),
    )
    torch.testing.assert_close(restored, reference[0].clamp(0, 1), rtol=0, atol=0.51 / 255)


@each_run
def test_a_stopped_run_resumes_to_the_finished_one(unpacked, stored, name):
    run = scotopic.train(data_of(unpacked, name), stored(f"{name}-stopped"), resume=True)
    assert options_in(unpacked / name).items() <= options_in(run.folder).items()
    finished = migrated_weights(weights_of(unpacked / name))
    torch.testing.assert_close(weights_of(run), finished, rtol=0, atol=2e-4)


def test_a_config_repeats_its_run_whatever_the_defaults_are_now(unpacked, tmp_path):
    config = unpacked / "classify/config.toml"
    run = scotopic.train(data_of(unpacked), tmp_path, config=config, progress=False)
    unstated = {"exposure": "none", "keep_together": False, "robust_light": False}
    if "keep_together" not in options_in(config.parent):
        unstated |= {"keep_proportions": False}
        unstated |= {"calibrate": False, "spare": 0}
    assert options_in(run.folder) == unstated | options_in(config.parent)


@pytest.mark.parametrize("name", ["classify", "classify.onnx", "restore"])
def test_evaluate_finds_the_images_that_were_held_out(unpacked, tmp_path, name):
    if name.endswith(".onnx"):
        pytest.importorskip("onnxruntime")
    before = scotopic.Run(unpacked / name.removesuffix(".onnx")).results["test"]["groups"]
    now = scotopic.evaluate(unpacked / name, data_of(unpacked, name), tmp_path)["test"]["groups"]
    for group, scores in before.items():
        for key in ("count", "value", "loss"):
            assert now[group][key] == pytest.approx(scores[key], rel=1e-3)


@pytest.mark.parametrize("name", ["classify", "restore"])
def test_training_images_are_not_scored_as_a_test_split(unpacked, tmp_path, name):
    images, targets = data_of(unpacked, name)
    np.savez(tmp_path / "data.npz", x=images, y=targets)
    if name == "restore":
        write_pairs(tmp_path / "data", images[..., 0], targets[..., 0])
    run = shutil.copytree(unpacked / name, tmp_path / name)
    source = (tmp_path / ("data" if name == "restore" else "data.npz")).as_posix()
    config = (run / "config.toml").read_text("utf-8").replace('data = ""', f'data = "{source}"')
    (run / "config.toml").write_text(config, "utf-8")
    actual = scotopic.evaluate(run, {"test": (images, targets)}, tmp_path / "scores")
    assert actual["data"]["splits"]["test"] == scotopic.Run(run).results["data"]["splits"]["test"]


def test_going_on_from_a_run_never_scores_what_it_trained_on(unpacked, tmp_path):
    options = {"weights": str(unpacked / "classify"), "data_seed": 5, "keep_together": True}
    with pytest.raises(scotopic.InputError, match="has seen all the"):
        scotopic.train(data_of(unpacked), tmp_path, **options)


def test_a_comparison_takes_another_seed_with_the_trials_that_it_had(unpacked, stored, monkeypatch):
    folder = stored("comparison")
    before = scotopic.Run(folder).results["arms"]["erm"]
    monkeypatch.setattr("scotopic.studies.compare.search._RATE_FACTORS", (10, 20))
    now = scotopic.compare(data_of(unpacked), folder, seeds=[1], resume=True)["arms"]["erm"]
    assert now["trials"] == before["trials"]
    assert (now["runs"][:1], len(now["runs"])) == (before["runs"], 2)


def make_newer(path):
    """Rewrite the file at `path` to claim a format number that this release does not know."""
    if path.suffix == ".safetensors":
        with safe_open(path, "pt") as file:
            document = json.loads(file.metadata()["scotopic"]) | {"format": FORMAT + 1}
        tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
        save_file(tensors, path, {"scotopic": json.dumps(document)})
    else:
        text = re.sub(r'(format"?(:| =)) \d+', rf"\1 {FORMAT + 1}", path.read_text("utf-8"))
        path.write_text(text, "utf-8")


USES = {
    "resume": lambda run, data: scotopic.train(data, run, resume=True),
    "evaluate": lambda run, data: scotopic.evaluate(run, data, run.with_name("scores")),
    "load": lambda run, _: scotopic.load(run),
    "results": lambda run, _: scotopic.Run(run).results,
    "history": lambda run, _: scotopic.Run(run).history,
    "compare": lambda run, data: scotopic.compare(data, run, resume=True),
}


@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("classify/config.toml", "resume"),
        ("classify/config.toml", "evaluate"),
        ("classify/checkpoint.safetensors", "resume"),
        ("classify/model.safetensors", "load"),
        ("restore/model.safetensors", "load"),
        ("classify/results.json", "results"),
        ("classify/history.jsonl", "history"),
        ("comparison/plan.json", "compare"),
    ],
)
def test_a_newer_format_is_refused(unpacked, stored, file, use):
    folder, name = file.split("/")
    make_newer((run := stored(folder)) / name)
    with pytest.raises(scotopic.InputError, match=f"{name} is in format {FORMAT + 1}.*Upgrade"):
        USES[use](run, data_of(unpacked))
