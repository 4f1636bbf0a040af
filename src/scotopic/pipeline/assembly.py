"""Turn an `ImageTask` into a full `Task`, so that the commands can use it."""

import json
from functools import partial

from scotopic.data.datasets.layouts import check_exists
from scotopic.evaluation.scores import S
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ExportedModel, LoadedModel
from scotopic.pipeline.evaluate import evaluate
from scotopic.pipeline.held_out import images_seen
from scotopic.pipeline.image_task import ImageTask
from scotopic.pipeline.outline import IMAGE_OPTIONS, TaskOutline
from scotopic.pipeline.planning import plan
from scotopic.pipeline.task import Interface, Task
from scotopic.reports.score_tables import print_results


def task_for(task: ImageTask[S], outline: TaskOutline | None = None) -> Task[ModelConfig]:
    """Build the `Task` to register for `task`, by combining it with the shared pipeline.

    Pass `outline` if the task already has a torch-free description in the registry. Otherwise a
    default one is made.
    """

    outline = outline or TaskOutline(
        recipe=task.recipe,
        metric=task.scorer.metric,
        options=IMAGE_OPTIONS,
        check_exists=check_exists,
        chosen_once=("corruption", "keep_together"),
    )
    return Task(
        **vars(outline),
        plan=partial(plan, task),
        config=ModelConfig,
        loaded=LoadedModel,
        exported=ExportedModel,
        interface=_interface,
        evaluate=partial(evaluate, task),
        backend=task.backend,
        runs_onnx=True,
        print_results=print_results,
        images_seen=partial(images_seen, task),
    )


def _interface(config: ModelConfig) -> Interface:
    """Describe the input, the outputs and the metadata of the model when it is exported."""
    classes = json.dumps(list(config.given_classes or config.classes))
    metadata = {"classes": classes} | ({} if config.bits is None else {"bits": str(config.bits)})
    outputs = ["logits"]
    if config.trust:
        outputs.append("doubts")
        metadata["thresholds"] = json.dumps(dict(config.trust.thresholds))
    return Interface(config.shape, config.levels.as_read, outputs, metadata)
