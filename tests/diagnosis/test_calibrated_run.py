"""Which measures of a diagnosis use a run's calibration."""

from statistics import fmean

import pytest

import scotopic
from scotopic.models.calibrator import Calibrator


def test_only_the_calibration_figures_use_the_confidences_of_predict(
    calibrated, tmp_path, monkeypatch
):
    photos = calibrated.folder.parent / "photos"

    def diagnose(folder):
        measures = ["sharpness", "calibration"]
        return scotopic.diagnose(calibrated.folder, out=tmp_path / folder, measures=measures)

    diagnosis = diagnose("calibrated")
    files = [photos / name for name in diagnosis["groups"]["0"]["examples"]]
    confidences = [row.confidence for row in scotopic.predict(calibrated.folder, files)]
    groups = diagnosis["models"][0]["groups"]
    figures = groups["0"]["calibration"]
    everything = figures["coverage"][-1]
    assert everything["threshold"] == pytest.approx(min(confidences), abs=1e-4)
    overconfidence = fmean(confidences) - everything["value"]
    assert figures["overconfidence"]["value"] == pytest.approx(overconfidence, abs=1e-4)

    monkeypatch.setattr(Calibrator, "calibrated", lambda self, logits, light: logits)
    for name, uncalibrated in diagnose("uncalibrated")["models"][0]["groups"].items():
        assert uncalibrated["calibration"] != groups[name]["calibration"]
        assert uncalibrated["loss"] == groups[name]["loss"]
        assert uncalibrated["sharpness"] == groups[name]["sharpness"]
