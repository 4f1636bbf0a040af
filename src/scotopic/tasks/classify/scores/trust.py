"""How well confidence and trust hold on test images."""

from typing import Any

from scotopic.diagnosis.calibration import calibration_error
from scotopic.tasks.classify.doubter import REASONS
from scotopic.tasks.classify.scores.scoring import Answers


def trust_figures(answers: Answers) -> dict[str, Any]:
    assert answers.reasons is not None
    trusted = answers.reasons < 0
    return {
        "calibration_error": calibration_error(answers.confidences, answers.scores),
        "trusted": float(trusted.double().mean()),
        "precision": answers.share(answers.scores, trusted),
        "reasons": {one: int((answers.reasons == n).sum()) for n, one in enumerate(REASONS)},
    }
