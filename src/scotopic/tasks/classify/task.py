"""Classification: a label for each image."""

import json

from scotopic.tasks.base import Interface, Task
from scotopic.tasks.classify.audit.held_out import images_seen
from scotopic.tasks.classify.blueprint import Blueprint
from scotopic.tasks.classify.diagnose import diagnose
from scotopic.tasks.classify.evaluate import evaluate
from scotopic.tasks.classify.int8 import in_int8
from scotopic.tasks.classify.model import ExportedClassifier, LoadedClassifier
from scotopic.tasks.classify.outline import OUTLINE
from scotopic.tasks.classify.planning import plan
from scotopic.tasks.classify.predict.run import predict, print_predictions
from scotopic.tasks.classify.review.run import review
from scotopic.tasks.classify.tables import print_results


def _interface(blueprint: Blueprint) -> Interface:
    classes = json.dumps(list(blueprint.given_classes or blueprint.classes))
    metadata = {"classes": classes} | (
        {} if blueprint.bits is None else {"bits": str(blueprint.bits)}
    )
    outputs = ["logits"]
    if blueprint.trust:
        outputs.append("doubts")
        metadata["thresholds"] = json.dumps(dict(blueprint.trust.thresholds))
    return Interface(blueprint.shape, blueprint.levels.as_read, outputs, metadata)


CLASSIFY = Task(
    **vars(OUTLINE),
    plan=plan,
    plan_resumed=plan,
    blueprint=Blueprint,
    loaded=LoadedClassifier,
    interface=_interface,
    evaluate=evaluate,
    predict=predict,
    print_results=print_results,
    print_predictions=print_predictions,
    images_seen=images_seen,
    diagnose=diagnose,
    exported=ExportedClassifier,
    in_int8=in_int8,
    review=review,
)
