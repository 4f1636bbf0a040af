"""What `evaluate` writes beyond a run's results: each image's row, the mistakes, the threshold."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from scotopic.data.datasets.groups import Grouping, find_column
from scotopic.evaluation.findings import Findings
from scotopic.evaluation.labels import Answers
from scotopic.evaluation.samples import confident_mistakes
from scotopic.evaluation.thresholds.bounds import Threshold, effect, promises
from scotopic.options.data import ALL
from scotopic.runs.files import write_atomically
from scotopic.runs.folder import MISTAKES, PREDICTIONS
from scotopic.runs.predictions import Columns, decimals, digits, table_at
from scotopic.runs.results import Audit, ThresholdResults


def write_details(folder: Path, found: Findings[Answers], threshold: Threshold | None) -> Audit:
    """Write `predictions.csv` and `mistakes.png`, and return the entries for `results.json`."""
    with table_at(folder / PREDICTIONS) as append:
        append(_each_image(found, threshold))
    focus, eval_set, version = found.focus, replace(found.eval_set, suite=None), ALL
    if found.simulated_set and not (focus.by or eval_set.by):
        eval_set, version = found.simulated_set, focus.name
    mistakes, picture = confident_mistakes(focus.answers, eval_set, version, eval_set.split.classes)
    if picture:
        write_atomically(folder / MISTAKES, picture)
    if threshold is None:
        return {"mistakes": mistakes}
    measure = partial(effect, threshold=threshold)
    effects: ThresholdResults = {
        **threshold.record,
        "as_given": measure(found.as_given),
        **found.everywhere(measure),
        "promises": promises(found.as_given, threshold),
    }
    return {"mistakes": mistakes, "threshold": effects}


def _each_image(found: Findings[Answers], threshold: Threshold | None) -> Columns:
    """In the order in which the data lists them."""
    eval_set, split = found.eval_set, found.eval_set.split
    order, classes = torch.from_numpy(split.rows.argsort()), split.classes
    said = found.as_given[order]
    rows = said.rows.tolist()

    def names(grouping: Grouping) -> list[str]:
        return [grouping.names[index] for index in grouping.ids[order].tolist()]

    columns = {
        "path": list(map(split.store.images.name, rows)),
        "label": [classes[label] for label in said.labels.tolist()],
        "prediction": [classes[label] for label in said.predicted.tolist()],
        "confidence": decimals(said.confidences.tolist()),
    }
    if threshold:
        columns[f"p_{classes[threshold.label]}"] = digits(said.watched.tolist())
    if eval_set.groups:
        columns["group"] = names(eval_set.groups)
    if eval_set.unit and (cells := find_column(split.columns, eval_set.unit)) is not None:
        columns["unit"] = np.take(cells, order.numpy()).tolist()
    columns |= {f"slice_{by}": names(one.slices) for by, one in found.slicings.items()}
    for name, answers in list(found.simulated.items())[1:]:
        each = dict(zip(answers.rows.tolist(), answers.predicted.tolist(), strict=True))
        columns[f"simulated_{name}"] = [classes[each[row]] if row in each else "" for row in rows]
    return columns
