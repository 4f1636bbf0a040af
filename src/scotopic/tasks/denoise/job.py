"""What one call of `denoise` was asked for, and what it has found so far."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from scotopic.data.context import LoadContext
from scotopic.tasks.restore.checks.sample import Sample

log = logging.getLogger(__name__)

_MOST_SAMPLES = 3  # Each takes a few seconds to check.


@dataclass
class Job:
    context: LoadContext
    budget: float | None = None
    seed: int = 0
    uncertainty: bool = False
    overwrite: bool = False
    scratch: str | None = None  # The folder for temporary files.
    on_progress: Callable[[float], None] = lambda planes: None
    samples: list[Sample] = field(default_factory=list)

    def add_sample(self, sample: Sample) -> None:
        if len(self.samples) < _MOST_SAMPLES:
            self.samples.append(sample)

    def note(self, sentence: str) -> None:
        self.context.choices.append(sentence)

    def show_notes(self) -> None:
        for sentence in self.context.notes:
            log.info(sentence)
