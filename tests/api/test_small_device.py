import re

import numpy as np
import pytest
import torch

import scotopic
from scotopic.cli import main
from scotopic.errors import InputError
from scotopic.tasks.classify import quantization

from helpers import CLASSES, QUICK, UNTRIED, exporting, pictures, plan, write_folders

IMAGES, LABELS = pictures(10, (16, 16), seed=5)


@exporting
def test_eight_bits_are_smaller_and_as_accurate(calibrated, tmp_path, capsys):
    assert (
        main(["export", str(calibrated.folder), "--out", str(tmp_path / "a.onnx"), "--int8"]) == 0
    )
    out, err = capsys.readouterr()
    assert "calibrated on bright and dark images" in err
    size = (tmp_path / "a.onnx").stat().st_size
    assert re.search(rf"The file has {size / 1e6:.1f} MB, and takes [\d.]+ ms", out)
    assert size < 0.6 * (calibrated.folder / "model.safetensors").stat().st_size
    rows = scotopic.predict(tmp_path / "a.onnx", [IMAGES, IMAGES // 8])
    assert [row.label for row in rows] == [CLASSES[label] for label in LABELS] * 2


@exporting
def test_eight_bits_that_lose_accuracy_are_not_written(calibrated, tmp_path, monkeypatch):
    import onnx

    def ruined(content, *_, **__):
        model = onnx.load_from_string(content)
        for one in model.graph.initializer:
            if len(one.dims) == 4:
                one.raw_data = bytes(len(one.raw_data))
        yield "badly", model.SerializeToString()

    ruining = quantization._SCHEMES[8]._replace(candidates=ruined)
    monkeypatch.setattr("scotopic.tasks.classify.quantization._SCHEMES", {8: ruining})
    with pytest.raises(InputError, match="loses over 2 points.*as given .before: 100.0%"):
        scotopic.export(calibrated, tmp_path / "a.onnx", int8=True)
    assert not list(tmp_path.iterdir())


@exporting
def test_eight_bits_need_a_classifier_and_data(trained, restorer, tmp_path):
    with pytest.raises(InputError, match="Give --data"):
        scotopic.export(trained, tmp_path / "a.onnx", int8=True)
    with pytest.raises(InputError, match="--int8 is for a run that was trained to classify"):
        scotopic.export(restorer, tmp_path / "a.onnx", int8=True)


def test_a_student_gets_its_teachers_answers_on_unlabelled_frames_too(calibrated, tmp_path):
    frames = np.concatenate([IMAGES, 0 * IMAGES[:1]])
    write_folders(tmp_path / "frames", frames, [0] * len(frames))
    photos = calibrated.folder.with_name("photos")
    options = {"teacher": str(calibrated.folder), "unlabelled": (str(tmp_path / "frames"),)}
    planned = plan(photos, options | UNTRIED | {"degrade": False, "shift": 0.0, "seed": 3})
    batches = list(planned.workload().batches(1))
    images, targets, ids = (
        torch.cat(part)
        for part in zip(*((b.views[0], b.targets, b.ids) for b in batches), strict=True)
    )
    with torch.no_grad():
        wanted = scotopic.load(calibrated)(images).softmax(1)
    own = ids < len(planned.train)
    wanted[own] = (wanted[own] + torch.eye(3)[planned.train.labels[ids[own]]]) / 2
    torch.testing.assert_close(targets, wanted, atol=1e-4, rtol=0)
    assert 25 <= (~own).sum() <= len(IMAGES)
    run = scotopic.train(photos, tmp_path / "run", seed=3, **options | QUICK | UNTRIED)
    assert run.results["test"]["as_given"]["value"] > 0.9
    splits = [(one.folder / "splits.csv").read_text() for one in (run, calibrated)]
    assert splits[0] == splits[1]


def test_a_teacher_must_know_the_classes(calibrated, restorer, tmp_path):
    data = write_folders(tmp_path / "data", IMAGES, LABELS, ("bottom", "middle", "zebra"))
    for teacher, message in ((calibrated, "does not know zebra"), (restorer, "is no classifier")):
        with pytest.raises(InputError, match=message):
            scotopic.train(data, tmp_path / "run", teacher=teacher, **QUICK)


@exporting
def test_weights_alone_are_the_last_way_and_keep_the_outputs(tmp_path):
    from scotopic.exporting.int8 import eight_bit_graphs
    from scotopic.exporting.onnx_files import serialise_graph, trace_to_onnx
    from scotopic.models.onnx_network import OnnxNetwork

    model, images = torch.nn.Conv2d(16, 64, 3).eval(), torch.rand(2, 16, 8, 9)
    content = serialise_graph(trace_to_onnx(model, images, "y"))
    *_, (way, graph) = eight_bit_graphs(content, [images], ())
    assert way.startswith("for the weights alone")
    assert len(graph) < 0.3 * len(content)
    torch.testing.assert_close(
        OnnxNetwork(tmp_path, graph)(images), model(images), atol=0.01, rtol=0
    )
