"""The parts of the restoration task that can be loaded without importing torch."""

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts import Data, path_of
from scotopic.pipeline.outline import TaskOutline
from scotopic.reports.metrics import PSNR
from scotopic.tasks.restore.data.sources import check_apart, list_pairs, looks_paired
from scotopic.tasks.restore.inspect import inspect, print_contents
from scotopic.tasks.restore.recipe import RECIPE


def _check_exists(data: Data) -> None:
    """Raise an `InputError` if `data` is a path that does not exist."""
    if (path := path_of(data)) is not None and not path.exists():
        list_pairs(data, LoadContext())  # Its error names the kinds of data that this task reads.


OUTLINE = TaskOutline(
    recipe=RECIPE,
    metric=PSNR,
    options=(
        *("patch_size", "epoch_patches", "noisy", "noisy_targets", "neighbours", "brightness"),
        *("repeats", "movie_filter", "target_column", "float32", "keep_dtype"),
    ),
    task_path="scotopic.tasks.restore.task:RESTORE",
    check_exists=_check_exists,
    check_apart=check_apart,
    chosen_once=("group",),
    recognise=looks_paired,
    inspect=inspect,
    print_contents=print_contents,
)
