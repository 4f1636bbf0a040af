"""Write the training history as TensorBoard curves."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from scotopic.errors import require_packages
from scotopic.runs.folder import CURVES
from scotopic.runs.results import Epoch


def check_tensorboard() -> None:
    """Raise an error with installation advice if TensorBoard is not installed."""
    require_packages("--tensorboard", "tensorboard")


class Curves:
    """A writer of TensorBoard curves for the run in `folder`.

    It deletes earlier event files and rewrites the whole history, so a resumed run shows no epoch
    twice.
    """

    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        for earlier in folder.glob(f"{CURVES}/events.out.*"):
            earlier.unlink()
        self._writer, self._shown = SummaryWriter(str(folder / CURVES)), 0

    def show(self, history: Sequence[Epoch]) -> None:
        """Write the epochs of `history` that have not been written yet."""
        for entry in history[self._shown :]:
            for name, value in _scalars(entry):
                self._writer.add_scalar(name, value, entry["epoch"])
        self._shown = len(history)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def _scalars(entry: Epoch) -> Iterator[tuple[str, float]]:
    """Yield the TensorBoard tag and the value of each number to plot for one epoch."""
    for name, value in entry.items():
        if isinstance(value, list):
            numbers = ((n, number) for n, number in enumerate(value) if isinstance(number, float))
            yield from ((f"{name}/{index}", number) for index, number in numbers)
        elif isinstance(value, float):
            yield f"train/{name.removeprefix('train_')}", value
    val = entry["val"]
    yield from (("val/worst", val["worst"]), ("val/mean", val["mean"]))
    for name, group in val["groups"].items():
        yield f"val_score/{name}", group["value"]
        yield f"val_loss/{name}", group["loss"]
