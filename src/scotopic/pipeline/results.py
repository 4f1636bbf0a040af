"""Score a model on its test images, and write the results and the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.evaluation.findings import Findings
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.samples import contact_sheet
from scotopic.evaluation.scores import S
from scotopic.evaluation.writing import write_scores
from scotopic.options.checks import Options
from scotopic.pipeline.image_task import ImageTask
from scotopic.runs.conversions import as_outcome
from scotopic.runs.files import write_atomically
from scotopic.runs.folder import SAMPLES
from scotopic.runs.results import Audit, Facts


def write_findings(
    task: ImageTask[S], folder: Path, found: Findings[S], facts: Facts, audit: Audit | None = None
) -> None:
    """Write the results, each image's score, a sheet of test images and the report."""
    data = facts["data"]
    test = found.figures(data["training_counts"])
    results = task.extended_results(found, as_outcome(facts, test, audit))
    if "not_held_out" in data and facts.get("training", facts["options"]).get("keep_together"):
        leaked = data["not_held_out"] / data["splits"]["test"]
        results["test"] = _widened(results["test"], leaked * task.scorer.metric.widest)
    groups = results["test"].get("simulated", results["test"]["groups"])
    values = {name: group["value"] for name, group in groups.items()}
    sheet, results["samples"] = contact_sheet(found.simulated_set or found.eval_set, values)
    write_atomically(folder / SAMPLES, sheet)
    stored = {"groups": found.groups, "simulated": found.beside}
    scores = {kind: {name: part.scores for name, part in stored[kind].items()} for kind in stored}
    write_scores(folder, task.scorer.metric, results, scores, task.alarms(found, results))
    task.write_report(folder)


def _widened(figures: Any, leaked: float) -> Any:
    """Lower each interval's end by the share of the images that may be right from memory."""
    if not isinstance(figures, dict):
        return figures
    found = {name: _widened(part, leaked) for name, part in figures.items()}
    if isinstance(found.get("low"), float):
        found["low"] = max(min(0.0, found["low"]), found["low"] - leaked)
    return found


def note_units(eval_set: ImageEvalSet[S], context: LoadContext) -> None:
    if eval_set.unit and eval_set.units is None:
        context.choices.append(
            f"The test images have no column {eval_set.unit}, so the intervals take them as "
            "unrelated."
        )


def note_resizing(
    splits: Mapping[str, ImageDataset],
    context: LoadContext,
    framing: Options | None = None,
) -> int:
    """Say how many images were resized, if any, and return that. `framing` has options of it."""
    _, height, width = next(iter(splits.values())).shape
    sizes = [split.headers["shape"][:, 1:] for split in splits.values()]
    count = sum(int((size != (height, width)).any(1).sum()) for size in sizes)
    cropped = framing and (framing["resize"], framing["crop"]) != ("stretch", 1)
    if count:
        context.choices.append(
            f"{count:,} images are {'resized and cropped' if cropped else 'resized'} to "
            f"{width}×{height} pixels (--image-size). Shrinking averages real noise away; "
            "simulated corruption is added afterwards."
        )
    return count
