"""Check what survives the movie filter, in the first time series of a run's data."""

from dataclasses import replace

import numpy as np

from scotopic.runs.signal_checks import Check
from scotopic.tasks.restore.checks.movie_sample import movie_sample
from scotopic.tasks.restore.checks.survival import check_sample
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.movie.block import denoise_block
from scotopic.tasks.restore.movie.series import choose_effort, stretches
from scotopic.tasks.restore.movie.stacks import filtered_axis, in_own_units
from scotopic.tasks.restore.movie.survey import survey_frames
from scotopic.tasks.restore.windows import line_of


def check_time_series(pairs: Pairs) -> Check | None:
    """Check the first channel of the first time series. Return None if there is none with noise."""
    planes = replace(pairs.inputs, masks=None, gains=None, finite=True)  # As they are stored.
    for owner in np.unique(planes.owners[pairs.rows]).tolist():
        rows, layout = np.flatnonzero(planes.owners == owner), planes.stacks[owner]
        if axis := filtered_axis(layout, planes.shapes[rows[0]], pairs.axis * (pairs.depth > 1)):
            break
    else:
        return None
    line = rows[line_of(layout, len(rows) // 2, axis)[0]]
    network, _ = choose_effort(int(planes.shapes[rows].prod(1).sum()), len(line), None)
    _, frames = next(stretches(len(line)))
    read = in_own_units(lambda index: planes[line[index]][0], int(planes.bits[line[0]]))
    survey = survey_frames(read, frames, network, 1, 0)
    if survey is None:
        return None
    output = denoise_block(survey.sample, survey.settings).values
    return check_sample(movie_sample(planes.names[line[0]], survey, output), 0)
