"""Add a classifier's own figures to the results: classes, corruptions, trust and forecast."""

from functools import partial

from scotopic.evaluation.calibration_error import calibration_error
from scotopic.evaluation.corruptions import by_corruption
from scotopic.evaluation.findings import Findings
from scotopic.evaluation.forecast import night_forecast
from scotopic.evaluation.labels import Answers, by_class, measures
from scotopic.models.trust import REASONS, USUAL_PRECISION
from scotopic.options.noise import NIGHT
from scotopic.runs.results import Outcome, TrustScore


def label_results(findings: Findings[Answers], results: Outcome) -> Outcome:
    """Return a copy of `results` with the entries that only a classifier has.

    These are the scores by class and by corruption, how reliable the trusted labels are, and a
    forecast of the accuracy at night if night was simulated.
    """
    eval_set, data, test = findings.eval_set, results["data"], results["test"].copy()
    classes = eval_set.split.classes
    detailed = partial(measures, classes=classes, trained=data["training_counts"]["classes"])
    test["classes"] = {name: by_class(group, classes) for name, group in findings.groups.items()}
    test["as_given"] = detailed(findings.as_given)
    test["focus"] = {**test["focus"], **detailed(findings.focus.answers)}
    if table := by_corruption(test, eval_set, data["seen"]):
        test["corruptions"] = table
    if findings.as_given.reasons is not None:
        masks = {"dark": eval_set.night, "lit": ~eval_set.night}
        test["trust"] = {
            **findings.map_subsets(_trust),
            "wanted": USUAL_PRECISION,
            "as_given": _trust(findings.as_given),
            "light": {k: _trust(findings.as_given[masks[k]]) for k in masks if k in test["light"]},
        }
    if findings.simulated and eval_set.suite and list(eval_set.suite.corrupters) == [NIGHT]:
        return {
            **results,
            "test": test,
            "night_forecast": night_forecast(findings.simulated, findings.held_out),
        }
    return {**results, "test": test}


def _trust(answers: Answers) -> TrustScore:
    """Return the calibration error, and the share and the precision of the trusted labels.

    The untrusted labels are counted by their reason.
    """
    assert answers.reasons is not None
    trusted = answers.reasons < 0
    return {
        "calibration_error": calibration_error(answers.confidences, answers.scores),
        "trusted": float(trusted.double().mean()),
        "precision": answers.share(answers.scores, trusted),
        "reasons": {reason: int((answers.reasons == n).sum()) for n, reason in enumerate(REASONS)},
    }
