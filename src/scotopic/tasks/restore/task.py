"""Restoration: a cleaner image for each image."""

from scotopic.reports.metrics import PSNR
from scotopic.tasks.base import Interface, Task
from scotopic.tasks.restore.data.sources import check_apart, looks_paired
from scotopic.tasks.restore.diagnose import diagnose
from scotopic.tasks.restore.evaluate import evaluate, images_seen
from scotopic.tasks.restore.inspect import inspect, print_contents
from scotopic.tasks.restore.model import LoadedRestorer, RestorerBlueprint
from scotopic.tasks.restore.package import packaged
from scotopic.tasks.restore.planning import plan
from scotopic.tasks.restore.predict import predict, print_predictions
from scotopic.tasks.restore.recipe import RECIPE
from scotopic.tasks.restore.report import print_results


def _interface(blueprint: RestorerBlueprint) -> Interface:
    return Interface((blueprint.channels, 64, 64), blueprint.inputs.levels.as_read, "restored", {})


RESTORE = Task(
    recipe=RECIPE,
    metric=PSNR,
    options=(
        *("patch_size", "epoch_patches", "noisy", "noisy_targets", "neighbours", "brightness"),
        *("target_column", "float32"),
    ),
    plan=plan,
    blueprint=RestorerBlueprint,
    loaded=LoadedRestorer,
    interface=_interface,
    evaluate=evaluate,
    predict=predict,
    print_results=print_results,
    print_predictions=print_predictions,
    check_apart=check_apart,
    chosen_once=("group",),
    recognise=looks_paired,
    inspect=inspect,
    print_contents=print_contents,
    images_seen=images_seen,
    diagnose=diagnose,
    packaged=packaged,
)
