"""Show the progress of training on standard error: a bar, and one line for each epoch."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Self, TypeVar

from rich.console import Console
from rich.progress import Progress as Bar

from scotopic.reports.metrics import metric_of
from scotopic.reports.words import group_name
from scotopic.runs.results import Epoch
from scotopic.status import note_output, phase

T = TypeVar("T")


class Progress:
    """The display of a training run's progress. Unless `shown`, it prints no bar and no lines."""

    def __init__(self, epochs: int, *, shown: bool) -> None:
        self._epochs = epochs
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)
        # The bar is drawn only in a terminal or a notebook. A log file gets just the lines.
        animated = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = Bar(console=self._console, transient=True, disable=not animated)
        self._task = self._bar.add_task("", total=epochs)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._bar.start()
        self._phase = self._stack.enter_context(phase("Training", animated=not self._bar.disable))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        if not self._bar.disable:
            self._bar.stop()

    def say(self, line: str) -> None:
        """Print one line above the progress bar."""
        note_output()
        self._console.print(line, soft_wrap=True, emoji=False)

    def track(self, batches: Iterable[T], epoch: int, steps: int) -> Iterator[T]:
        """Yield the `steps` batches of `epoch`, advancing the progress bar with each."""
        for step, batch in enumerate(batches):
            done = min(epoch, self._epochs) - 1 + step / steps
            self._bar.update(self._task, description=f"epoch {epoch}", completed=done)
            self._phase.done = done / self._epochs
            yield batch
        self._bar.update(self._task, description="validating")

    def finish_first_epoch(self, entry: Epoch, epochs: int) -> None:
        """Print the loss and time of an epoch in a two-stage method's first stage.

        `epochs` is the length of that stage.
        """
        loss, seconds = entry["train_loss"], entry["train_seconds"]
        self.say(f"first stage {entry['epoch']}/{epochs}  loss {loss:.3f}  {seconds:.1f} s")

    def finish_epoch(self, entry: Epoch, *, selected: bool) -> None:
        """Print an epoch's loss, validation scores and time, marked "best" if it is `selected`."""
        val, metric = entry["val"], metric_of(entry["val"])
        fields = [
            f"epoch {entry['epoch']:>{len(str(self._epochs))}}/{self._epochs}",
            f"loss {entry['train_loss']:.3f}",
            f"val {metric.text(val['mean'])}",
            f"worst {metric.text(val['worst'])} ({group_name(val['worst_group'], val)})",
            f"{entry['train_seconds']:.1f} s",
        ]
        if entry["skipped_steps"]:
            fields.append(f"skipped {entry['skipped_steps']} non-finite steps")
        if selected:
            fields.append("best")
        self.say("  ".join(fields))
