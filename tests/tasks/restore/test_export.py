import logging
import re
import socket
import sys
import zipfile

import numpy as np
import pytest
import torch
import yaml
from torch import nn

import scotopic
from scotopic.cli import main
from scotopic.exporting.opset import lower_opset
from scotopic.options.export import resolve_destination
from scotopic.options.train import TrainOptions
from scotopic.runs.models import write_model
from scotopic.tasks.restore.model import Restorer, RestorerConfig, Scale
from scotopic.tasks.restore.tone import Tone

from helpers import exporting

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = exporting

COUNTS = Scale([0.2], [0.1], 4095 / 65535, 16, 4000)
COLOUR_COUNTS = Scale([0.2, 0.3, 0.4], [0.1, 0.2, 0.1], 1023 / 65535, 16, 1000)
COLOUR_BYTES = Scale([0.5, 0.4, 0.6], [0.2, 0.3, 0.2], 1, 8, 255)
TONE = Tone(np.linspace(-0.2, 0.3, 14).reshape(7, 2).tolist(), [-3] * 6, [1] * 6)
TINY = "tiny_network:make"  # It is traced in a fraction of `unet`'s time.
KINDS = {
    "follow": RestorerConfig(TINY, COUNTS, COUNTS, "noisy", "follow"),
    "planes": RestorerConfig("unet", COUNTS, COUNTS, "noisy", "follow", depth=5, axis="Z"),
    "estimate": RestorerConfig(TINY, COLOUR_COUNTS, COLOUR_BYTES, "pairs", "estimate", TONE),
    "fixed": RestorerConfig(TINY, COUNTS, COUNTS, "pairs"),
}


@pytest.fixture(autouse=True)
def tiny_network(monkeypatch):
    module = type(sys)("tiny_network")
    module.make = lambda channels: nn.Conv2d(channels, channels, 3, padding=1)
    monkeypatch.setitem(sys.modules, "tiny_network", module)


@pytest.fixture(autouse=True)
def no_trace_log(monkeypatch):
    """With pytest's handlers on this logger, torch records a stack for each step of tracing."""
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])


def saved(folder, config):
    torch.manual_seed(0)
    model = Restorer(config)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.04)
    folder.mkdir()
    options = TrainOptions(task="restore", method="erm")
    write_model(folder, options, config, model.state_dict())
    return folder


def counts(*shape):
    light = np.linspace(100, 900, shape[-1])
    return np.random.default_rng(0).poisson(light, shape).astype(np.uint16)


def unpacked(package):
    with zipfile.ZipFile(package) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def restored(weights, images):
    session = onnxruntime.InferenceSession(weights)
    return session.run(["restored"], {"images": images.astype(np.float32)})[0]


@pytest.mark.parametrize("kind", ["follow", "estimate", "fixed"])
def test_onnx_agrees_with_pytorch_at_any_size(tmp_path, kind):
    run = saved(tmp_path / "run", KINDS[kind])
    scotopic.export(run, tmp_path / "model.onnx", allow_code=True)
    model = scotopic.load(run, allow_code=True)
    for count, *size in [(1, 1, 1), (3, 5, 70), (1, 32, 64), (2, 131, 97)]:
        images = torch.tensor(counts(count, KINDS[kind].channels, *size) / 65535).float()
        wanted = model(images).detach().numpy()
        found = restored(tmp_path / "model.onnx", images.numpy())
        np.testing.assert_allclose(found, wanted, atol=1e-4 * abs(wanted).max())


def test_onnx_uses_neighbouring_planes_as_predict_does(tmp_path, capsys):
    run = saved(tmp_path / "run", KINDS["planes"])
    assert main(["export", str(run), "--out", str(tmp_path / "model.onnx")]) == 0
    assert "for a stack of 5 planes of 64×64 pixels" in capsys.readouterr().out
    spoiled = counts(9, 40, 48)
    spoiled[2], spoiled[6] = 0, 3 * spoiled[6]
    for stack in (counts(1, 9, 20), counts(2, 16, 8), counts(7, 33, 41), spoiled):
        found = 65535 * restored(tmp_path / "model.onnx", stack[None, None] / 65535)
        np.testing.assert_allclose(found[0, 0], scotopic.predict(run, stack, axes="ZYX"), atol=0.05)


def test_a_package_restores_stacks_as_predict_does(tmp_path, monkeypatch):
    spec = pytest.importorskip("bioimageio.spec")
    run = saved(tmp_path / "private-run", KINDS["planes"])
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("It used the network."))
    scotopic.export(run, tmp_path / "private.zip")
    files = unpacked(tmp_path / "private.zip")

    for shape in [(1, 9, 20), (2, 16, 8), (7, 33, 41)]:
        wanted = scotopic.predict(run, counts(*shape), axes="ZYX")
        found = restored(files["weights.onnx"], counts(1, 1, *shape))
        np.testing.assert_allclose(found[0, 0], wanted, atol=0.05)
    axes = yaml.safe_load(files["rdf.yaml"])["outputs"][0]["axes"]
    assert [(axis["id"], axis["halo"]) for axis in axes[2:]] == [("z", 2), ("y", 64), ("x", 64)]
    graph = onnx.load_from_string(files["weights.onnx"])
    assert (graph.ir_version, [opset.version for opset in graph.opset_import]) == (8, [17])
    sizes = yaml.safe_load(files["rdf.yaml"])["inputs"][0]["axes"][2:]
    assert [axis["size"]["min"] for axis in sizes] == [5, 129, 129]
    assert b"129 pixels along `y` and `x` and 5 planes along `z`" in files["README.md"]
    assert b"tiles differ slightly from whole images" in files["README.md"]
    assert not re.search(rb"private|pytest|site-packages", b"".join(files.values()))
    with zipfile.ZipFile(tmp_path / "private.zip") as archive:
        description = spec.load_model_description(archive)
        (example,), (wanted,) = (
            description.get_input_test_arrays(),
            description.get_output_test_arrays(),
        )
    np.testing.assert_allclose(restored(files["weights.onnx"], example), wanted, atol=0.05)


def test_a_package_gives_the_targets_units_and_claims_nothing(tmp_path, capsys):
    pytest.importorskip("bioimageio.spec")
    run, out = saved(tmp_path / "run", KINDS["estimate"]), tmp_path / "new/v1.2"
    flags = ["--format", "bioimageio", "--out", str(out), "--allow-code"]
    assert main(["export", str(run), *flags]) == 0
    assert f"{out}.zip\nIt names no author" in capsys.readouterr().out
    assert [path.name for path in out.parent.iterdir()] == ["v1.2.zip"]
    files = unpacked(f"{out}.zip")

    wanted = scotopic.predict(run, counts(3, 21, 30), axes="CYX", allow_code=True)
    found = restored(files["weights.onnx"], counts(1, 3, 21, 30))
    np.testing.assert_allclose(found[0], wanted, atol=0.01)
    description = yaml.safe_load(files["rdf.yaml"])
    assert len(description["inputs"][0]["axes"]) == 4
    assert description["documentation"] == "README.md"
    assert not {"authors", "license", "cite", "config"} & description.keys()


@pytest.mark.parametrize(
    ("out", "format", "message"),
    [
        ("m.onnx", "bioimageio", r"End the name with \.zip"),
        ("m.zip", "onnx", r"End the name with \.onnx"),
        ("m", None, r"Name an \.onnx file, or a \.zip"),
        ("m.zip", "bioimage", "Did you mean bioimageio"),
    ],
)
def test_a_name_and_a_format_must_suit_each_other(out, format, message):
    with pytest.raises(scotopic.InputError, match=message):
        resolve_destination(out, format)


def test_a_classifier_is_sent_to_onnx(trained, tmp_path):
    with pytest.raises(scotopic.InputError, match="trained to classify. Export it as ONNX"):
        scotopic.export(trained, tmp_path / "m.zip")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bioimageio", None)
    monkeypatch.delitem(sys.modules, "bioimageio.spec", raising=False)
    run = saved(tmp_path / "run", KINDS["fixed"])
    with pytest.raises(scotopic.InputError, match="extra bioimageio. Run: pip install bioimageio"):
        scotopic.export(run, tmp_path / "m.zip", allow_code=True)


def test_an_operator_that_fiji_lacks_is_refused():
    text = '<ir_version: 10, opset_import: ["": 18]> g (float[1] x) => (float[1] y) {y = Mish(x)}'
    with pytest.raises(scotopic.InputError, match="opset 17.*Mish"):
        lower_opset(onnx.parser.parse_model(text))
