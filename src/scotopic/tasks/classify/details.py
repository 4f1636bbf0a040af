"""Write the extra outputs of `evaluate`: per-image predictions, mistakes and the threshold."""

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
from scotopic.runs.predictions import Columns, csv_appender, decimals, digits
from scotopic.runs.results import Audit, ThresholdResults


def write_details(folder: Path, findings: Findings[Answers], threshold: Threshold | None) -> Audit:
    """Write `predictions.csv` and `mistakes.png`, and return the entries for `results.json`.

    The picture shows the most confident mistakes, and is left out if there are none. If a decision
    `threshold` was chosen for one class, the entries also describe its effect.
    """
    with csv_appender(folder / PREDICTIONS) as append:
        append(_prediction_columns(findings, threshold))
    focus, eval_set, version = findings.focus, replace(findings.eval_set, suite=None), ALL
    if findings.simulated_set and not (focus.by or eval_set.by):
        eval_set, version = findings.simulated_set, focus.name
    mistakes, picture = confident_mistakes(focus.answers, eval_set, version, eval_set.split.classes)
    if picture:
        write_atomically(folder / MISTAKES, picture)
    if threshold is None:
        return {"mistakes": mistakes}
    measure = partial(effect, threshold=threshold)
    effects: ThresholdResults = {
        **threshold.record,
        "as_given": measure(findings.as_given),
        **findings.map_subsets(measure),
        "promises": promises(findings.as_given, threshold),
    }
    return {"mistakes": mistakes, "threshold": effects}


def _prediction_columns(findings: Findings[Answers], threshold: Threshold | None) -> Columns:
    """Return the columns of `predictions.csv`, with the images in the data's own order."""
    eval_set, split = findings.eval_set, findings.eval_set.split
    order, classes = torch.from_numpy(split.rows.argsort()), split.classes
    as_given = findings.as_given[order]
    rows = as_given.rows.tolist()

    def names(grouping: Grouping) -> list[str]:
        return [grouping.names[index] for index in grouping.ids[order].tolist()]

    columns = {
        "path": list(map(split.store.images.name, rows)),
        "label": [classes[label] for label in as_given.labels.tolist()],
        "prediction": [classes[label] for label in as_given.predicted.tolist()],
        "confidence": decimals(as_given.confidences.tolist()),
    }
    if threshold:
        columns[f"p_{classes[threshold.label]}"] = digits(as_given.watched.tolist())
    if eval_set.groups:
        columns["group"] = names(eval_set.groups)
    if eval_set.unit and (cells := find_column(split.columns, eval_set.unit)) is not None:
        columns["unit"] = np.take(cells, order.numpy()).tolist()
    columns |= {f"slice_{by}": names(slicing.slices) for by, slicing in findings.slicings.items()}
    for name, answers in list(findings.simulated.items())[1:]:
        predicted = dict(zip(answers.rows.tolist(), answers.predicted.tolist(), strict=True))
        columns[f"simulated_{name}"] = [
            classes[predicted[row]] if row in predicted else "" for row in rows
        ]
    return columns
