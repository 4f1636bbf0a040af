"""Group a camera's frames into bursts, and give each burst one label."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from scotopic.data.datasets.detections.boxes import EMPTY
from scotopic.data.splits.capture_times import exif_times
from scotopic.inference.formats import Answer
from scotopic.inference.results import Burst, Prediction
from scotopic.runs.predictions import Columns, decimals
from scotopic.tasks.classify.predictions import TRUSTED

_EPOCH = datetime(1970, 1, 1)


class Capture(NamedTuple):
    """The burst number, the camera and the capture time of one file."""

    burst: int
    camera: str  # The file's folder.
    time: datetime | None


def captures_of(
    paths: Sequence[str], gap: float | None, names: Mapping[str, str] | None
) -> dict[str, Capture]:
    """Assign each of `paths` to a burst, and return its burst number, camera and time.

    If `names` maps paths to burst names, the files in one folder with the same name form a burst.
    Otherwise a camera's burst ends at a pause of more than `gap` seconds. A file without a name or
    a time is a burst of its own. Bursts are numbered from 1, in order of first appearance.
    """
    exif, folders = exif_times(paths), [os.path.dirname(path) for path in paths]  # noqa: PTH120
    seconds = exif["seconds"].tolist()
    keys: list[object] = list(range(len(paths)))
    if names is not None:
        keys = [(folders[n], names[path]) if names.get(path) else n for n, path in enumerate(paths)]
    elif gap is not None:
        latest: dict[tuple[str, int], int] = {}
        for index in np.argsort(seconds, kind="stable").tolist():
            camera = (folders[index], int(exif["camera"][index]))
            if camera in latest and seconds[index] - seconds[latest[camera]] <= gap:
                keys[index] = keys[latest[camera]]
            latest[camera] = index
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys), 1)}
    times = (None if np.isnan(taken) else _EPOCH + timedelta(seconds=taken) for taken in seconds)
    return dict(
        zip(paths, map(Capture, map(numbers.__getitem__, keys), folders, times), strict=True)
    )


def judge_bursts(
    rows: Sequence[tuple[Answer, Prediction]],
    captures: Mapping[str, Capture],
    verdict_of: Callable[[Sequence[Answer]], Prediction],
) -> None:
    """Give each burst one label, and set `burst` and `time` on its predictions in place.

    `rows` pairs each of the model's answers with its prediction, and `captures` gives each file's
    burst. `verdict_of` pools the answers for a burst's frames into one prediction. If the model ran
    on none of them, the burst takes the detector's label.
    """
    members = defaultdict[int, list[tuple[Answer, Prediction]]](list)
    for answer, row in rows:
        members[captures[answer.path].burst].append((answer, row))
    for number, burst_rows in members.items():
        # A clip has one row for the whole clip, which is used in place of its frames' rows.
        evidence = [(answer, row) for answer, row in burst_rows if answer.clip is None]
        classified = [(answer, row) for answer, row in evidence if not answer.decided]
        # Empty frames are ignored, unless all are empty: the subject may just have left the view.
        if classified := [pair for pair in classified if pair[1].label != EMPTY] or classified:
            verdict = verdict_of([answer for answer, _ in classified])
        else:  # Any detection outweighs the frames in which the detector saw nothing.
            seen = [row for _, row in evidence if row.box]
            decided = [row for _, row in evidence]
            verdict = max(seen, key=_confidence) if seen else min(decided, key=_confidence)
        files = [captures[path] for path in dict.fromkeys(answer.path for answer, _ in burst_rows)]
        start = min((file.time for file in files if file.time), default=None)
        judgement = (verdict.label, verdict.confidence, verdict.trusted, verdict.reason)
        counts = _counts(evidence, verdict.label)
        burst = Burst(number, files[0].camera, start, len(files), *judgement, counts)
        for answer, row in burst_rows:
            row.burst, row.time = burst, captures[answer.path].time


def _confidence(row: Prediction) -> float:
    return row.confidence


def _counts(rows: Sequence[tuple[Answer, Prediction]], verdict: str) -> dict[str, int]:
    """Return, for each class, the highest number of subjects that any one frame shows.

    A subject that is alone in its frame, or whose own label is not trusted, is counted under the
    burst's label `verdict`.
    """
    frames = defaultdict[str, list[tuple[Answer, Prediction]]](list)
    for answer, row in rows:
        frames[answer.name].append((answer, row))
    most = Counter[str]()
    for frame in frames.values():
        classified = [row for answer, row in frame if not answer.decided and row.label != EMPTY]
        labels = [row.label for answer, row in frame if answer.decided]
        labels += [
            verdict if len(classified) == 1 or row.reason else row.label for row in classified
        ]
        most |= Counter(labels)
    return {label: count for label, count in most.items() if label != EMPTY}


def burst_columns(rows: Sequence[Prediction], labels: Sequence[str]) -> Columns:
    """Return the columns that describe each row's burst, with a count for each of the `labels`."""
    bursts = [row.burst for row in rows if row.burst]
    return {
        "time": [row.time.isoformat(" ") if row.time else "" for row in rows],
        "camera": [burst.camera for burst in bursts],
        "burst": [str(burst.number) for burst in bursts],
        "burst_label": [burst.label for burst in bursts],
        "burst_confidence": decimals(burst.confidence for burst in bursts),
        "burst_trusted": [TRUSTED[burst.trusted] for burst in bursts],
        **{
            f"count_{label}": [str(burst.counts.get(label, 0)) for burst in bursts]
            for label in labels
        },
    }
