"""Score a model on its test images, and write the results and the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scotopic.data.context import LoadContext
from scotopic.data.split import Split
from scotopic.evaluation.results import write_scores
from scotopic.reports import promises
from scotopic.reports.metrics import ACCURACY
from scotopic.reports.pages import picture_at, write_report
from scotopic.runs.files import write_atomically
from scotopic.runs.folder import MISTAKES, SAMPLES, Run
from scotopic.runs.results import Facts
from scotopic.tasks.classify import answers
from scotopic.tasks.classify.scores.alarms import collapse_notes
from scotopic.tasks.classify.scores.findings import Findings
from scotopic.tasks.classify.scores.samples import contact_sheet
from scotopic.tasks.classify.scores.scoring import LabelEvalSet


def write_findings(folder: Path, found: Findings, facts: Facts, **details: Any) -> None:
    data = facts["data"]
    test = found.figures(data["seen"], data["training_counts"])
    if "not_held_out" in data and facts.get("training", facts["options"]).get("keep_together"):
        test = _widened(test, data["not_held_out"] / data["splits"]["test"])
    alarms = collapse_notes(found.as_given, found.eval_set.split.classes, data.get("class_counts"))
    groups = test.get("simulated", test["groups"])
    values = {name: group["value"] for name, group in groups.items()}
    sheet, shown = contact_sheet(found.simulated_set or found.eval_set, values)
    write_atomically(folder / SAMPLES, sheet)
    stored = {"groups": found.groups, "simulated": found.beside}
    scores = {kind: {name: part.scores for name, part in stored[kind].items()} for kind in stored}
    if forecast := found.forecast():
        details["night_forecast"] = forecast
    write_scores(
        folder, ACCURACY, {**facts, **details, "test": test, "samples": shown}, scores, alarms
    )
    write_classifier_report(folder)


def _widened(figures: Any, leaked: float) -> Any:
    """Each interval reaches lower by the share of the images that may be right from memory."""
    if not isinstance(figures, dict):
        return figures
    found = {name: _widened(one, leaked) for name, one in figures.items()}
    if isinstance(found.get("low"), float):
        found["low"] = max(0.0, found["low"] - leaked)
    return found


def write_classifier_report(folder: Path) -> None:
    mistakes = picture_at(folder / MISTAKES) if Run(folder).results.get("mistakes") else ""
    write_report(
        folder, "classify/report.html", answers=answers, promises=promises, mistakes=mistakes
    )


def note_units(eval_set: LabelEvalSet, context: LoadContext) -> None:
    if eval_set.unit and eval_set.units is None:
        context.choices.append(
            f"The test images have no column {eval_set.unit}, so the intervals take them as "
            "unrelated."
        )


def note_resizing(
    splits: Mapping[str, Split], context: LoadContext, framing: Mapping[str, Any] | None = None
) -> int:
    """Say how many images were resized, if any, and return that. `framing` has options of it."""
    _, height, width = next(iter(splits.values())).shape
    sizes = [split.headers["shape"][:, 1:] for split in splits.values()]
    count = sum(int((one != (height, width)).any(1).sum()) for one in sizes)
    cropped = framing and (framing["resize"], framing["crop"]) != ("stretch", 1)
    if count:
        context.choices.append(
            f"{count:,} images are {'resized and cropped' if cropped else 'resized'} to "
            f"{width}×{height} pixels (--image-size). Shrinking averages real noise away; "
            "simulated corruption is added afterwards."
        )
    return count
