"""Evaluate a classifier, adding per-image predictions, mistakes and an optional threshold."""

from dataclasses import replace

from scotopic.evaluation.labels import LABELS, Answers
from scotopic.evaluation.thresholds.target import target_of
from scotopic.messages import WarningNote, log_notes
from scotopic.pipeline.evaluate import adapt_split_to_model, prepare_evaluation
from scotopic.pipeline.image_task import ImageTask
from scotopic.pipeline.results import write_findings
from scotopic.pipeline.task import EvaluationRequest
from scotopic.runs.folder import EVALUATION_FILES
from scotopic.tasks.classify.alarms import chance_notes
from scotopic.tasks.classify.details import write_details

_OWN_PREPROCESSING = "check --white-level, and that these images are of the kind that it saw."
_FOREIGN_PREPROCESSING = (
    "check --mean, --std, --scale, --channel-order and --image-size, and the order of --classes."
)


def evaluate(task: ImageTask[Answers], request: EvaluationRequest) -> None:
    """Score a classifier on the data of `request`, and write the results to its output folder."""
    evaluation, target = prepare_evaluation(task, request), None
    evaluated, eval_set, val = evaluation.evaluated, evaluation.eval_set, evaluation.validation
    if "target_class" in request.given:
        val = val and adapt_split_to_model(val, evaluated, "validation", evaluation.context)
        target = target_of(request.given, eval_set, val, evaluation.slices)
    findings = evaluation.findings(replace(LABELS, watched_class=target.label if target else 0))
    remedy = _OWN_PREPROCESSING if evaluated.training else _FOREIGN_PREPROCESSING
    log_notes(
        alarms := [
            *map(WarningNote, chance_notes(findings.as_given, eval_set.split.classes, remedy))
        ]
    )
    threshold = target.threshold(evaluation.model) if target else None
    request.output.create(replacing=EVALUATION_FILES)
    audit = write_details(request.output.path, findings, threshold)
    write_findings(task, request.output.path, findings, evaluation.facts(alarms), audit)
