"""Models that were trained elsewhere. Each is checked against its own pipeline, written out."""

import argparse
import csv
import json
import sys

import numpy as np
import onnx
import pytest
import timm
import torch
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from safetensors.torch import save_file
from torchvision import transforms

import scotopic
from scotopic.cli import main
from scotopic.data.pixels.arrays import to_unit
from scotopic.evaluation.foreign.class_orders import given_classes, imagenet_classes
from scotopic.evaluation.foreign.framing import Framing
from scotopic.models import pretrained

from helpers import Payload, pictures, write_folders

pytest.importorskip("onnxruntime")

ORDER = ("top", "middle", "bottom")  # The order of the outputs, which differs from the data's.
# Each output is the mean of one third of the rows, in the first channel alone.
WEIGHT = torch.zeros(3, 3, 9, 12)
WEIGHT[:, 0] = torch.eye(3).repeat_interleave(3, 1)[..., None] / 36
FACTORY = """from torch import nn
def bands(num_classes): return nn.Sequential(nn.Flatten(), nn.Linear(324, num_classes, bias=False))
def fixed(): return bands(3)
def sigmoid(num_classes): return bands(num_classes).append(nn.Sigmoid())
def bounded(): return nn.Sequential(nn.Sigmoid(), *bands(3))
def flat(): return sigmoid(1).append(nn.Flatten(0))
"""


@pytest.fixture(autouse=True)
def _workshop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folders(tmp_path / "data", *pictures(10))
    (tmp_path / "theirs.py").write_text(FACTORY)
    save_file({"1.weight": WEIGHT.flatten(1)}, "bands.safetensors")
    write_graph("bands.onnx")


def write_graph(path, batch="n", *, last=False, end="Identity", kind=TensorProto.FLOAT, outputs=3):
    weight = (WEIGHT.permute(0, 2, 3, 1) if last else WEIGHT)[:outputs]
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["floats"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["z"]),
        helper.make_node(end, ["z"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "bands",
        [helper.make_tensor_value_info("x", kind, [batch, *weight.shape[1:]])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [batch, outputs])],
        [numpy_helper.from_array(weight.flatten(1).T.numpy(), "w")],
    )
    opsets = [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def evaluate_with_rows(model, data="data", **options):
    results = scotopic.evaluate(model, data, "out", overwrite=True, corruption="none", **options)
    with open("out/predictions.csv", newline="") as file:  # noqa: PTH123
        return results, list(csv.DictReader(file))


def assert_confidences(rows, logits_of):
    for row in rows:
        expected = logits_of(scotopic.read_image(row["path"])).softmax(0).max().item()
        assert float(row["confidence"]) == pytest.approx(expected, abs=1e-5)


def test_a_factory_gets_its_own_order_and_preprocessing():
    options = {"scale": 255, "mean": [100, 0, 0], "std": [50, 1, 1], "channel_order": "bgr"}
    results, rows = evaluate_with_rows(
        "theirs:bands", weights="bands.safetensors", classes=ORDER, **options
    )
    assert results["test"]["worst"] == 1
    assert_confidences(rows, lambda image: (image[2].reshape(3, -1).mean(1) * 255 - 100) / 50)


def test_a_checkpoint_and_a_factory_without_arguments_on_the_command_line(tmp_path, capsys):
    state = {"model._orig_mod.1.weight": WEIGHT.flatten(1)}
    torch.save({"state_dict": state, "args": argparse.Namespace(lr=0.1)}, "last.ckpt")
    (tmp_path / "names.txt").write_text("\n".join(ORDER))
    assert (
        main(
            [
                "evaluate",
                "theirs:fixed",
                "data",
                "--out",
                "out",
                "--weights",
                "last.ckpt",
                "--classes",
                "names.txt",
            ]
        )
        == 0
    )
    assert "simulated severity 5" in capsys.readouterr().out
    assert scotopic.Run(tmp_path / "out").results["test"]["groups"]["0"]["value"] == 1
    assert "never saw" not in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("form", "white"),
    [
        ({}, 1),
        ({"batch": 4, "end": "Softmax"}, 1),
        ({"batch": 1, "last": True, "kind": TensorProto.UINT8}, 255),
    ],
)
def test_onnx_files_of_any_batch_layout_and_ending(form, white):
    write_graph("model.onnx", **form)
    results, rows = evaluate_with_rows("model.onnx", classes=ORDER)
    assert results["test"]["worst"] == 1
    assert_confidences(rows, lambda image: white * image[0].reshape(3, -1).mean(1))


def thirds(path):
    """Return the test model's logits for an image: the mean of each third of its rows."""
    return scotopic.read_image(path)[0].reshape(3, -1).mean(1)


@pytest.mark.parametrize("readable", [True, False])
@pytest.mark.parametrize("end", ["Identity", "Relu", "Softmax", "LogSoftmax", "Sigmoid"])
def test_a_sigmoids_probabilities_stay_and_small_logits_get_a_softmax(monkeypatch, end, readable):
    write_graph("model.onnx", end=end)
    if not readable:
        monkeypatch.setitem(sys.modules, "onnx", None)
    for row in evaluate_with_rows("model.onnx", classes=ORDER)[1]:
        logits = thirds(row["path"])  # All between 0 and 1.
        expected = logits.sigmoid() if end == "Sigmoid" else logits.softmax(0)
        assert float(row["confidence"]) == pytest.approx(expected.max().item(), abs=1e-5)


def test_a_factorys_sigmoid_is_told_from_logits_that_no_input_makes_large():
    options = {"weights": "bands.safetensors", "classes": ORDER}
    for row in evaluate_with_rows("theirs:sigmoid", scale=30, **options)[1]:
        assert float(row["confidence"]) == pytest.approx(1, abs=1e-5)
    save_file({"2.weight": WEIGHT.flatten(1)}, "bands.safetensors")
    rows = evaluate_with_rows("theirs:bounded", **options)[1]
    assert_confidences(rows, lambda image: image[0].sigmoid().reshape(3, -1).mean(1))


@pytest.mark.parametrize("model", ["Sigmoid", "Identity", "theirs:sigmoid", "theirs:flat"])
def test_a_single_output_is_that_of_the_second_class(model):
    options = {"weights": "one.safetensors"} if ":" in model else {}
    save_file({"1.weight": WEIGHT[:1].flatten(1)}, "one.safetensors")
    if not options:
        write_graph("one.onnx", end=model, outputs=1)
    options |= {"classes": ["bottom", "top"], "mean": 0.5, "std": 0.1}
    results, rows = evaluate_with_rows(model if ":" in model else "one.onnx", **options)
    assert results["test"]["worst"] == 1
    for row in rows:
        expected = ((thirds(row["path"])[0] - 0.5) / 0.1).abs().sigmoid().item()
        assert float(row["confidence"]) == pytest.approx(expected, abs=1e-5)


def test_a_wrong_order_and_wrong_preprocessing_draw_warnings():
    notes = evaluate_with_rows("bands.onnx", classes="alphabetical")[0]["notes"]
    assert any("bottom read as top, top read as bottom" in note for note in notes)
    images, labels = pictures(10)
    images[..., 2] = pictures(10, seed=1)[0][np.random.default_rng(0).permutation(30), ..., 2]
    data = {"test": (images, labels), "classes": ORDER[::-1]}
    for order, warned in (("rgb", False), ("bgr", True)):
        notes = evaluate_with_rows("bands.onnx", data, classes=ORDER, channel_order=order)[0][
            "notes"
        ]
        assert any("The preprocessing may not be" in note for note in notes) == warned


def test_classes_are_matched_by_name_and_strangers_reported():
    results, _ = evaluate_with_rows("bands.onnx", classes=["top", "middle", "floor"])
    assert (results["test"]["worst"], results["test"]["images"]) == (1, 20)
    assert any("bottom (10)" in note for note in results["notes"])


def test_the_numbers_of_a_corrupted_set_are_not_given_names_by_guessing(tmp_path):
    images, labels = pictures(2)
    (tmp_path / "set-c").mkdir()
    np.save("set-c/fog.npy", np.tile(images, (5, 1, 1, 1)))
    np.save("set-c/labels.npy", labels)
    with pytest.raises(scotopic.InputError, match="order of --classes or the alphabet"):
        evaluate_with_rows("bands.onnx", "set-c", classes=ORDER)
    assert evaluate_with_rows("bands.onnx", "set-c", classes=[2, 1, 0])[0]["test"]["worst"] == 1


def test_a_timm_model_is_run_as_timm_runs_it(tmp_path, monkeypatch):
    name = "test_resnet.r160_in1k"
    network = timm.create_model(name).eval()
    torch.nn.init.normal_(network.fc.weight, std=3)
    monkeypatch.setattr(pretrained, "download_pretrained", lambda *_: network)
    for label, size in (("n01440764", (301, 200)), ("goldfish", (90, 140))):
        (tmp_path / "photos" / label).mkdir(parents=True)
        picture = Image.fromarray(pictures(1)[0][0]).resize(size, Image.Resampling.BICUBIC)
        picture.save(tmp_path / "photos" / label / "0.jpg")
    results, rows = evaluate_with_rows(f"timm:{name}", "photos")
    assert results["data"]["classes"][:3] == ["n01440764", "goldfish", "n01484850"]
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    for row in rows:
        with Image.open(row["path"]) as image:
            confidence, label = network(theirs(image)[None])[0].softmax(0).max(0)
        assert row["prediction"] == results["data"]["classes"][label]
        assert float(row["confidence"]) == pytest.approx(confidence.item(), rel=0.01)


@pytest.mark.parametrize("size", [(50, 77), (61, 33), (13, 13)])
@pytest.mark.parametrize("resize", ["crop", "stretch"])
@pytest.mark.parametrize(("crop", "side"), [(0.875, 27), (1.1, 21)])
def test_framing_is_torchvisions(size, resize, crop, side):
    pixels = torch.rand(3, *size)
    scaled = transforms.Resize(side if resize == "crop" else (side, side))(pixels)
    ours = Framing(resize, crop)(pixels.numpy(), (3, 24, 24))
    torch.testing.assert_close(to_unit(ours), transforms.CenterCrop(24)(scaled), atol=1e-4, rtol=0)


def test_imagenet_names_that_two_classes_share_are_not_guessed():
    assert imagenet_classes(1000, ["crane", "0", "airplane"]) is None
    assert (
        imagenet_classes(1000, ["n02012849_crane", "Great_White_Shark"])[2] == "Great_White_Shark"
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "\ufeffé\r\n007 \r\nNA\r\n\r\n".encode()),
        ("c.txt", "é\n007\nNA".encode("utf-16")),
        ("c.json", json.dumps(["é", "007", "NA"]).encode()),
        ("c.json", json.dumps({"NA": 2, "é": 0, "007": 1}).encode()),
        ("c.json", json.dumps({"id2label": {"2": "NA", "0": "é", "1": "007"}}).encode()),
    ],
)
def test_files_of_classes(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert given_classes([name], ["é"], 3) == ["é", "007", "NA"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("c.txt", "a\n\nb"), ("c.json", '{"a": 1, "b": 2}'), ("c.json", '{"a": 0, "b": 0, "c": 1}')],
)
def test_a_file_that_would_shift_the_classes_is_refused(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(scotopic.InputError, match="one name on each line"):
        given_classes([name], ["a"], 2)


def test_numbered_classes_are_not_sorted_as_text_unasked():
    assert given_classes(["numbers"], ["2", "10"], 11)[10] == "10"
    with pytest.raises(scotopic.InputError, match="As text the classes sort as 10, 2"):
        given_classes(["alphabetical"], ["2", "10"], 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bands.onnx", "order of bands.onnx's classes is unknown"),
        ("bands.onnx --classes top middle", "has 3 outputs, and there are 2 classes"),
        ("one.onnx --classes alphabetical", "has 1 output, and there are 3 classes"),
        ("bytes.onnx --classes alphabetical --mean 120", "takes bytes"),
        ("bands.onnx --classes top Middle bottom", "has 'Middle', and the data 'middle'"),
        ("timm:resnet18 --scale 255 --mean 120", "Give --mean and --std too"),
        ("theirs:bands --weights broken.onnx --classes alphabetical", "not a file of weights"),
        ("bands.onnx --classes top top bottom", "names top twice"),
        ("bands.onnx --classes a b c", "matched by name"),
        ("bands.onnx --classes numbers", "needs labels from 0 to 2"),
        ("bands.onnx --classes names.txt", "Cannot read --classes names.txt"),
        ("bands.onnx --classes alphabetical --image-size 32", "takes 12×9 pixels only"),
        ("bands.onnx --classes alphabetical --mean 0 0", "--mean has 2 values"),
        ("bands.onnx --classes alphabetical --std 0", "greater than 0"),
        ("bands.onnx --classes alphabetical --device cuda", "on the CPU"),
        ("bands.onnx --classes alphabetical --weights w", "Drop --weights"),
        ("broken.onnx", "onnxruntime cannot load"),
        ("missing.onnx", "does not exist"),
        ("bands.safetensors", "with --weights"),
        ("theirs:bands --classes alphabetical", "Give --weights"),
        ("theirs:bands --weights bands.safetensors", "is unknown"),
        ("theirs:bands --weights bands.safetensors --classes top middle", "has 3 outputs"),
        ("theirs:fixed --weights bands.safetensors --classes top middle", "one output for each"),
        ("theirs:bands --weights other.safetensors --classes alphabetical", "lacks 1.weight"),
        ("theirs:bands --weights nan.safetensors --classes alphabetical", "gives NaN"),
        ("theirs:bands --weights pickle.pt --classes alphabetical", "could run code"),
        ("timm:resnet18", "None of the data's classes"),
        ("timm:resnet81", "Did you mean"),
    ],
)
def test_a_model_is_refused_rather_than_scored_wrongly(tmp_path, capsys, line, message):
    write_graph("one.onnx", outputs=1)
    write_graph("bytes.onnx", kind=TensorProto.UINT8)
    (tmp_path / "broken.onnx").write_text("not a graph")
    save_file({"0.weight": WEIGHT}, "other.safetensors")
    save_file({"1.weight": WEIGHT.flatten(1) / 0}, "nan.safetensors")
    torch.save(Payload(tmp_path / "ran"), "pickle.pt")
    model, *flags = line.split()
    assert main(["evaluate", model, "data", "--out", "out", *flags]) == 2
    assert message in capsys.readouterr().err
    assert not {"out", "ran"} & {path.name for path in tmp_path.iterdir()}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(scotopic.InputError, match="extra onnx. Run: pip install onnxruntime"):
        evaluate_with_rows("bands.onnx", classes=ORDER)
