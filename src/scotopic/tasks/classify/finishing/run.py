"""Run the trained network over its images once, and fit from that all that follows."""

import math

from scotopic.corruptions.suite import suite_for
from scotopic.data.split import Split
from scotopic.options.train import TrainOptions
from scotopic.tasks.classify.finishing.outputs import (
    Outputs,
    degrading,
    lit_images,
    outputs_of,
    together,
)
from scotopic.tasks.classify.finishing.self_training import self_trained
from scotopic.tasks.classify.finishing.trust import fitted_doubter
from scotopic.tasks.classify.model import Classifier
from scotopic.tasks.classify.sampling import sample

_TRAINED, _DARK_TRAINED, _VALIDATED = 3000, 300, 1000  # Images, at most.
_DEGRADED, _MOST_TURNS = 250, 5  # Few validation images are degraded several times.


def finish(
    model: Classifier,
    options: TrainOptions,
    splits: tuple[Split, Split],
    unlabelled: Split | None,
    trained: Outputs | None,
) -> list[str]:
    """Changes `model`, and returns notes. `trained` is of the training split, if it is at hand."""
    seed, precision = options.benchmark_seed, options.precision
    train, val = sample(splits[0], _TRAINED, seed), sample(splits[1], _VALIDATED, seed)
    suite = suite_for(options.flat(), train.shape)
    trained = trained or outputs_of(model, train, precision)
    parts = [outputs_of(model, val, precision)]
    if suite and len(lit := lit_images(val)):
        turns = range(min(_MOST_TURNS, math.ceil(_DEGRADED / len(lit))))
        views = (degrading(suite, seed, turn) for turn in turns)
        parts.append(together(*(outputs_of(model, lit, precision, view) for view in views)))
    known, notes = trained, []
    if suite and len(lit := lit_images(sample(train, _DARK_TRAINED, seed))):
        known = together(trained, outputs_of(model, lit, precision, degrading(suite, seed)))
    if unlabelled:
        frames = outputs_of(model, unlabelled, precision)
        parts, note = self_trained(model, fitted_doubter(known, *parts), trained, parts, frames)
        notes.append(note)
    if options.calibrate:
        model.adopt(fitted_doubter(known, *parts))
    return notes
