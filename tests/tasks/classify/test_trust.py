import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import scotopic
from scotopic.errors import InputError
from scotopic.evaluation.calibration import fit_calibrator, threshold_for
from scotopic.evaluation.forecast import forecast_range
from scotopic.evaluation.outputs import Outputs
from scotopic.models.calibrator import large_scale_structure
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.models.trust import NEVER

from helpers import QUICK, UNTRIED, exporting, pictures

IMAGES, LABELS = pictures(10, (16, 16), seed=5)
NOISE = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8)
BLANKS = np.stack([0 * NOISE[0], 0 * NOISE[0] + 255, 0 * NOISE[0] + 90, *NOISE, NOISE[0] // 16])


def outputs(count, light, too_sure):
    """Return outputs whose logits are `too_sure` times those that the labels are drawn from."""
    true = 2 * torch.randn(count, 4)
    labels = torch.multinomial(true.softmax(1), 1)[:, 0]
    return Outputs(too_sure * true, true, torch.full([count], light), torch.ones(count), labels)


def test_each_light_gets_the_temperature_that_undoes_its_overconfidence():
    lit, dark = outputs(4000, 0.4, 1.5), outputs(4000, 0.02, 4)
    calibrator = fit_calibrator(lit, lit, dark)
    assert calibrator.trust.scales == pytest.approx((1 / 4, 1 / 1.5), rel=0.08)
    for fresh in (outputs(8000, 0.4, 1.5), outputs(8000, 0.02, 4)):
        confidences, predicted = calibrator.calibrated(fresh.logits, fresh.light).softmax(1).max(1)
        kept = confidences >= calibrator.trust.threshold(0.85)
        assert 0.83 < (predicted == fresh.labels)[kept].float().mean() < 0.89


@given(st.integers(1, 300), st.floats(0, 1), st.floats(0.5, 0.99))
def test_a_threshold_is_the_lowest_that_the_answers_bear_out(count, accuracy, precision):
    confidences, right = torch.rand(count).round(decimals=1).double(), torch.rand(count) < accuracy
    sound = []
    for level in confidences.tolist():
        passed = right[confidences >= level].double()
        if passed.mean() - (precision * (1 - precision) / len(passed)) ** 0.5 >= precision:
            sound.append(level)
    assert threshold_for(precision, confidences, right) == min(sound, default=NEVER)


def test_confident_answers_that_are_often_wrong_are_not_trusted():
    assert threshold_for(0.95, torch.full([400], 0.97), torch.arange(400) % 5 < 3) == NEVER


def test_a_model_that_has_learnt_nothing_trusts_nothing_and_says_so(tmp_path):
    images, labels = pictures(40)
    shuffled = np.random.default_rng(0).permutation(labels)
    run = scotopic.train((images, shuffled), tmp_path, **QUICK | UNTRIED)
    assert not any(row.trusted for row in scotopic.predict(run, images))
    assert "predict will trust no label" in (tmp_path / "report.html").read_text("utf-8")


@given(st.floats(0, 1), st.floats(0, 1))
def test_a_forecast_is_narrow_and_falls_with_either_score(day, simulated):
    low, high = forecast_range(day, simulated)
    assert 0 <= low < high <= min(1, low + 0.15 + 1e-9)
    assert max(forecast_range(day / 2, simulated)[1], forecast_range(day, simulated / 2)[1]) <= high


def test_noise_has_no_structure_and_a_ramp_nearly_all():
    assert large_scale_structure(torch.rand(64, 3, 16, 16)).mean() < 0.02
    ramp = torch.linspace(0, 1, 32).expand(1, 1, 32, 32)
    assert large_scale_structure(ramp) == pytest.approx(
        1 - (4**2 - 1) / (32**2 - 1) - 1 / 16, abs=1e-3
    )


def test_blank_frames_and_noise_are_never_trusted_and_usual_ones_are(calibrated):
    rows = scotopic.predict(calibrated, BLANKS, min_precision=0.5)
    assert [row.reason for row in rows] == ["too dark", *["unlike the training images"] * 7]
    assert np.mean([row.trusted for row in scotopic.predict(calibrated, IMAGES)]) > 0.8
    strict = scotopic.predict(calibrated, IMAGES, min_precision=0.99999)
    assert "unsure" in {row.reason for row in strict}


def test_another_kind_of_picture_is_unlike_the_training_images(calibrated):
    rows = scotopic.predict(calibrated, IMAGES.swapaxes(1, 2))
    assert np.mean([row.trusted for row in rows]) < 0.2
    assert np.mean([row.reason == "unlike the training images" for row in rows]) > 0.5


def test_the_results_say_how_trust_held(calibrated):
    trust = calibrated.results["test"]["trust"]
    assert trust["as_given"]["precision"]["value"] == 1
    assert trust["groups"]["5"]["trusted"] <= trust["as_given"]["trusted"] > 0.8
    assert "Which labels can be trusted" in (calibrated.folder / "report.html").read_text("utf-8")


def test_a_model_without_calibration_says_nothing_of_trust(trained):
    assert scotopic.predict(trained, IMAGES)[0].trusted is None
    with pytest.raises(InputError, match="train again with --calibrate"):
        scotopic.predict(trained, IMAGES, min_precision=0.9)


@exporting
def test_the_exported_file_has_the_same_confidence_and_doubts(calibrated, tmp_path):
    from scotopic.models.onnx_network import OnnxNetwork

    scotopic.export(calibrated, path := tmp_path / "a.onnx")
    images = [IMAGES, IMAGES // 12, BLANKS, IMAGES[0, :, :9]]
    ours, theirs = (scotopic.predict(saved, images) for saved in (calibrated, path))
    assert [row.reason for row in theirs] == [row.reason for row in ours]
    assert [row[2] for row in theirs] == pytest.approx([row[2] for row in ours], abs=1e-3)
    network = OnnxNetwork(path)
    assert network.outputs == ["logits", "doubts"]
    assert 0.5 <= round(json.loads(network.metadata["thresholds"])["0.95"], 6) <= 0.95


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("make", [torch.jit.script, lambda network: network])
def test_a_scripted_or_very_wide_last_layer_is_judged_by_its_logits(make):
    network = make(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(80 * 80, 2)))
    model = ImageModel(ModelConfig("own:make", "ab", (1, 80, 80), [0], [1]), network)
    logits, features = model.with_features(torch.rand(3, 1, 80, 80))
    assert features is logits
