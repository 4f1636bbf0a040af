"""The options and the accumulated state of one call of `denoise`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from scotopic.data.context import LoadContext
from scotopic.tasks.restore.checks.sample import Sample

log = logging.getLogger(__name__)

_MOST_SAMPLES = 3  # Each takes a few seconds to check.


@dataclass
class Job:
    """The options of one call of `denoise`, with the notes and samples collected for its report."""

    context: LoadContext
    budget: float | None = None  # Roughly the seconds to spend on a better result.
    seed: int = 0
    uncertainty: bool = False
    overwrite: bool = False
    scratch: str | None = None  # The folder for temporary files.
    # Called with the work just done, in planes.
    on_progress: Callable[[float], None] = lambda planes: None
    samples: list[Sample] = field(default_factory=list)

    def add_sample(self, sample: Sample) -> None:
        """Keep `sample` for the report's checks, unless enough samples are already kept."""
        if len(self.samples) < _MOST_SAMPLES:
            self.samples.append(sample)

    def note(self, sentence: str) -> None:
        """Record a `sentence` to show to the user and to include in the report."""
        self.context.choices.append(sentence)

    def show_notes(self) -> None:
        """Log all notes that have been recorded."""
        for sentence in self.context.notes:
            log.info(sentence)
