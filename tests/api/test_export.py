import json
import re
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image

import scotopic
from scotopic.cli import main
from scotopic.exporting.onnx_files import synthetic_batches, write_onnx
from scotopic.models.onnx_network import OnnxNetwork

from helpers import QUICK, exporting, pictures

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = exporting

NAMES = ["zebra", "=1+1", "<b>x</b>"]  # Not in sorted order.
NO_TORCH = "import sys; sys.modules['torch'] = sys.modules['scotopic'] = None\n"


def twelve_bit():
    images, labels = pictures()
    return {"train": (images.astype(np.uint16) * 16, labels), "classes": NAMES}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    options = QUICK | {"method": "erm", "mix": "poisson", "report_by": "label", "epochs": 5}
    run = scotopic.train(twelve_bit(), folder / "run", **options)
    assert main(["export", str(run.folder), "--out", str(folder / "new/model.onnx")]) == 0
    return run, folder / "new/model.onnx"


@pytest.mark.parametrize("shape", [(1, 3, 9, 12), (7, 3, 40, 13), (2, 3, 5, 5)])
def test_the_graph_is_the_loaded_model(exported, shape):
    run, file = exported
    session, images = onnxruntime.InferenceSession(file), torch.rand(shape) / 14
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == NAMES
    assert session.get_inputs()[0].shape == ["batch", 3, "height", "width"]
    assert session.get_outputs()[0].shape == ["batch", 3]
    found = session.run(["logits"], {"images": images.numpy()})[0]
    np.testing.assert_allclose(found, scotopic.load(run)(images).detach(), atol=1e-4)


def test_the_file_names_no_path_of_this_machine(exported):
    assert not re.search(rb"\.py\b|pytest", exported[1].read_bytes())


def test_evaluate_on_the_file_gives_the_runs_figures(exported, tmp_path):
    def flat(figures, path=()):
        if not isinstance(figures, dict):
            return {path: figures if isinstance(figures, float) else str(figures)}
        return {k: v for key, one in figures.items() for k, v in flat(one, (*path, key)).items()}

    run, file = exported
    found = scotopic.evaluate(file, twelve_bit(), tmp_path)["test"]
    assert flat(found) == pytest.approx(flat(run.results["test"]), abs=1e-4)
    assert "training_share" in found["means"]


def test_the_manuals_example_gives_predicts_labels_without_torch(exported, tmp_path):
    run, file = exported
    exif = Image.Exif()
    exif[0x0112] = 6  # Turned by a quarter.
    for index, image in enumerate(pictures(2, (31, 17), seed=3)[0]):
        imagecodecs.imwrite(tmp_path / f"{index}-deep.png", image[..., 0].astype(np.uint16) * 16)
        turned = np.rot90(image[..., 1]).astype(np.uint16) * 16
        Image.fromarray(turned).save(tmp_path / f"{index}.png", exif=exif)
    wanted = scotopic.predict(run, tmp_path)
    manual = (Path(__file__).parents[2] / "docs/prediction.md").read_text("utf-8")
    example = NO_TORCH + re.search("```python\n(.*?)```", manual, re.DOTALL)[1]
    command = [sys.executable, "-c", example, file, *(one.path for one in wanted)]
    lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
    found = [line.split("\t") for line in lines]
    assert [one[1] for one in found] == [one.label for one in wanted]
    assert np.ptp([one.confidence for one in wanted]) > 0.01
    assert [float(one[2]) for one in found] == pytest.approx([w[2] for w in wanted], abs=1e-3)


@pytest.mark.parametrize("name", ["colour.png", "floats.tif", "bytes.png"])
def test_the_manuals_example_stops_at_a_file_that_it_would_misread(exported, tmp_path, name):
    kind = {"colour.png": np.uint16, "floats.tif": np.float32, "bytes.png": np.uint8}[name]
    image = pictures(1)[0][0].astype(kind)
    imagecodecs.imwrite(tmp_path / name, image if kind is np.uint16 else image[..., 0].copy())
    manual = (Path(__file__).parents[2] / "docs/prediction.md").read_text("utf-8")
    example = re.search("```python\n(.*?)```", manual, re.DOTALL)[1]
    command = [sys.executable, "-c", example, exported[1], tmp_path / name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, f"{name} is not a plain" in done.stderr) == ("", True)


def test_an_image_to_image_model_keeps_its_free_size(tmp_path):
    model = torch.nn.Conv2d(2, 2, 3, padding=1).eval()
    write_onnx(tmp_path / "m.onnx", model, synthetic_batches((2, 8, 8), 1), ["restored"], {}, {})
    images = torch.rand(4, 2, 19, 7)
    torch.testing.assert_close(OnnxNetwork(tmp_path / "m.onnx")(images), model(images))


class Branching(torch.nn.Module):
    def forward(self, images):
        return images * 2 if images.shape[0] == 2 else images


class Fickle(torch.nn.Module):
    def forward(self, images):
        return images + (1 if torch.compiler.is_exporting() else 2)


@pytest.mark.parametrize("model", [Branching(), Fickle()])
def test_a_graph_that_differs_from_the_model_is_not_written(tmp_path, model):
    with pytest.raises(scotopic.InputError, match="scotopic.load"):
        write_onnx(
            tmp_path / "m.onnx", model.eval(), synthetic_batches((1, 4, 4), 1), ["y"], {}, {}
        )
    assert not list(tmp_path.iterdir())


def test_a_model_too_large_for_one_file_is_refused(tmp_path):
    model = torch.nn.Conv2d(2**15, 2**14, 1, device="meta")
    with pytest.raises(scotopic.InputError, match="2 GB.*scotopic.load"):
        write_onnx(tmp_path / "m.onnx", model, synthetic_batches((1, 4, 4), 1), ["y"], {}, {})


@pytest.mark.parametrize(
    ("out", "message"),
    [("mine.onnx", "--overwrite"), ("m.pt", "Name an .onnx"), ("m.onnx", r"pip install onnx")],
)
def test_what_cannot_be_written_is_refused(trained, tmp_path, monkeypatch, out, message):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    (tmp_path / "mine.onnx").write_text("mine")
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.export(trained, tmp_path / out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
