"""Register the parts of the restoration task, which predicts a cleaner image for each input."""

from scotopic.pipeline.task import Interface, Task
from scotopic.tasks.restore.diagnose import diagnose
from scotopic.tasks.restore.evaluate import evaluate, images_seen
from scotopic.tasks.restore.model import LoadedRestorer, RestorerConfig
from scotopic.tasks.restore.outline import OUTLINE
from scotopic.tasks.restore.package import packaged
from scotopic.tasks.restore.planning import plan
from scotopic.tasks.restore.predict import RestoringBackend
from scotopic.tasks.restore.report import print_results


def _interface(config: RestorerConfig) -> Interface:
    """Describe the input and output of an exported ONNX file.

    A model that uses neighbouring planes takes whole stacks, so its input has one more axis.
    """
    planes = (config.depth,) if config.depth > 1 else ()
    shape = (config.channels, *planes, 64, 64)
    return Interface(shape, config.inputs.levels.as_read, ["restored"], {})


RESTORE = Task(
    **vars(OUTLINE),
    plan=plan,
    config=RestorerConfig,
    loaded=LoadedRestorer,
    interface=_interface,
    evaluate=evaluate,
    backend=RestoringBackend,
    print_results=print_results,
    images_seen=images_seen,
    diagnose=diagnose,
    packaged=packaged,
)
