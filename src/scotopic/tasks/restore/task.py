"""Restoration: a cleaner image for each image."""

from scotopic.tasks.base import Interface, Task
from scotopic.tasks.restore.diagnose import diagnose
from scotopic.tasks.restore.evaluate import evaluate, images_seen
from scotopic.tasks.restore.model import LoadedRestorer, RestorerBlueprint
from scotopic.tasks.restore.outline import OUTLINE
from scotopic.tasks.restore.package import packaged
from scotopic.tasks.restore.planning import plan
from scotopic.tasks.restore.predict import predict, print_predictions
from scotopic.tasks.restore.report import print_results


def _interface(blueprint: RestorerBlueprint) -> Interface:
    return Interface(
        (blueprint.channels, 64, 64), blueprint.inputs.levels.as_read, ["restored"], {}
    )


RESTORE = Task(
    **vars(OUTLINE),
    plan=plan,
    plan_resumed=plan,
    blueprint=RestorerBlueprint,
    loaded=LoadedRestorer,
    interface=_interface,
    evaluate=evaluate,
    predict=predict,
    print_results=print_results,
    print_predictions=print_predictions,
    images_seen=images_seen,
    diagnose=diagnose,
    packaged=packaged,
)
