"""Check what survives the movie filter, in the first time series of a run's data."""

from dataclasses import replace

import numpy as np

from scotopic.runs.signal_checks import SignalCheck
from scotopic.tasks.restore.checks.movie_sample import movie_sample
from scotopic.tasks.restore.checks.survival import check_sample
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.movie.block import denoise_block
from scotopic.tasks.restore.movie.series import choose_effort, stretches
from scotopic.tasks.restore.movie.stacks import filtered_axis, raw_value_reader
from scotopic.tasks.restore.movie.survey import survey_frames
from scotopic.tasks.restore.windows import planes_in_line


def check_time_series(pairs: Pairs) -> SignalCheck | None:
    """Measure how much of a test signal survives the movie filter in the first time series.

    Only its first channel is used. Return None if `pairs` has no time series, or if no noise can be
    measured in the first.
    """
    # The planes are read as they are stored, without filling or scaling.
    planes = replace(pairs.inputs, masks=None, gains=None, finite=True)
    for owner in np.unique(planes.owners[pairs.rows]).tolist():
        rows, layout = np.flatnonzero(planes.owners == owner), planes.stacks[owner]
        alike_along = pairs.axis if pairs.depth > 1 else ""
        if axis := filtered_axis(layout, planes.shapes[rows[0]], alike_along):
            break
    else:
        return None
    line = rows[planes_in_line(layout, len(rows) // 2, axis)[0]]
    network, _ = choose_effort(int(planes.shapes[rows].prod(1).sum()), len(line), None)
    _, frames = next(stretches(len(line)))
    read = raw_value_reader(lambda index: planes[line[index]][0], int(planes.bits[line[0]]))
    survey = survey_frames(read, frames, network, 1, 0)
    if survey is None:
        return None
    output = denoise_block(survey.sample, survey.settings).values
    return check_sample(movie_sample(planes.names[line[0]], survey, output), 0)
