"""Score a model on its test images, and write the results and the report."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from scotopic.data.reading import Reading
from scotopic.data.split import Split
from scotopic.evaluation.collapse import collapse_notes
from scotopic.evaluation.findings import Findings
from scotopic.evaluation.samples import contact_sheet
from scotopic.evaluation.scoring import Exam
from scotopic.evaluation.slices import Slicing
from scotopic.reports.pages import write_report
from scotopic.runs.files import FORMAT, write_atomically, write_json
from scotopic.runs.folder import RESULTS, SAMPLES, SCORES
from scotopic.runs.tensors import write_tensors
from scotopic.tasks.classify import METRIC

log = logging.getLogger(__name__)


def write_results(
    folder: Path,
    model: nn.Module,
    exam: Exam,
    slicings: Mapping[str, Slicing],
    facts: Mapping[str, Any],
) -> None:
    """`facts` are the entries of `results.json` that the test images do not decide."""
    write_findings(folder, Findings.of(model, exam, slicings), facts)


def write_findings(folder: Path, found: Findings, facts: Mapping[str, Any]) -> None:
    data = facts["data"]
    test = found.figures(data["seen"], data["training_counts"])
    alarms = collapse_notes(found.as_given, found.exam.split.classes, data.get("class_counts"))
    for alarm in alarms:
        log.warning(alarm)
    groups = test.get("simulated", test["groups"])
    values = {name: group["value"] for name, group in groups.items()}
    sheet, shown = contact_sheet(found.exam.simulated() or found.exam, values)
    write_atomically(folder / SAMPLES, sheet)
    stored = {"groups": found.groups, "simulated": found.beside}
    scores = {f"{k}/{name}": one.scores.float() for k in stored for name, one in stored[k].items()}
    write_tensors(folder / SCORES, scores, {})
    results = {"format": FORMAT, "metric": METRIC, **facts, "test": test, "samples": shown}
    write_json(folder / RESULTS, results | {"notes": [*alarms, *facts["notes"]]})
    write_report(folder)


def note_units(exam: Exam, reading: Reading) -> None:
    if exam.unit and exam.units is None:
        reading.choices.append(
            f"The test images have no column {exam.unit}, so the intervals take them as unrelated."
        )


def note_resizing(
    splits: Mapping[str, Split], reading: Reading, framing: Mapping[str, Any] | None = None
) -> int:
    """Say how many images were resized, if any, and return that. `framing` has options of it."""
    _, height, width = next(iter(splits.values())).shape
    sizes = [split.headers["shape"][:, 1:] for split in splits.values()]
    count = sum(int((one != (height, width)).any(1).sum()) for one in sizes)
    cropped = framing and (framing["resize"], framing["crop"]) != ("stretch", 1)
    if count:
        reading.choices.append(
            f"{count:,} images are {'resized and cropped' if cropped else 'stretched'} to "
            f"{width}×{height} pixels (--image-size). Shrinking averages real noise away; "
            "simulated corruption is added afterwards."
        )
    return count
