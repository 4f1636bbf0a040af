"""Score a model on its test images, and write the results and the report."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from scotopic.data.reading import Reading
from scotopic.data.split import Split
from scotopic.evaluation.collapse import collapse_notes
from scotopic.evaluation.corruptions import by_corruption
from scotopic.evaluation.samples import contact_sheet
from scotopic.evaluation.scoring import Exam
from scotopic.evaluation.summary import by_class, pooled, summarise
from scotopic.reports.pages import write_report
from scotopic.runs.files import FORMAT, write_atomically, write_json
from scotopic.runs.folder import RESULTS, SAMPLES, SCORES
from scotopic.runs.tensors import write_tensors
from scotopic.tasks.classify import METRIC

log = logging.getLogger(__name__)


def write_results(folder: Path, model: nn.Module, exam: Exam, facts: Mapping[str, Any]) -> None:
    """`facts` are the entries of `results.json` that the test images do not decide."""
    scored, classes = exam.score(model), exam.split.classes
    test = summarise(scored, exam)
    test["classes"] = {group: by_class(one, classes) for group, one in scored.items()}
    stored = {"groups": scored}
    if simulated := exam.simulated():
        stored["simulated"] = simulated.score(model)
        test["simulated"] = summarise(stored["simulated"], simulated)["groups"]
    if table := by_corruption(test, exam, facts["data"]["seen"]):
        test["corruptions"] = table
    as_given = pooled(scored) if exam.by else next(iter(scored.values()))
    alarms = collapse_notes(as_given, classes, facts["data"].get("class_counts"))
    for alarm in alarms:
        log.warning(alarm)
    groups = test.get("simulated", test["groups"])
    sheet, shown = contact_sheet(simulated or exam, {k: v["value"] for k, v in groups.items()})
    write_atomically(folder / SAMPLES, sheet)
    scores = {f"{k}/{name}": one.scores.float() for k in stored for name, one in stored[k].items()}
    write_tensors(folder / SCORES, scores, {})
    results = {"format": FORMAT, "metric": METRIC, **facts, "test": test, "samples": shown}
    write_json(folder / RESULTS, results | {"notes": [*alarms, *facts["notes"]]})
    write_report(folder)


def note_resizing(splits: Mapping[str, Split], reading: Reading) -> int:
    """Say how many images were resized, if any, and return that."""
    _, height, width = next(iter(splits.values())).shape
    sizes = [split.headers["shape"][:, 1:] for split in splits.values()]
    count = sum(int((one != (height, width)).any(1).sum()) for one in sizes)
    if count:
        reading.choices.append(
            f"{count:,} images are stretched to {width}×{height} pixels (--image-size). Shrinking "
            "averages real noise away; simulated corruption is added afterwards."
        )
    return count
