"""Write a model's test results and report, and note what affects how they should be read."""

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
from scotopic.runs.results import Audit, RunFacts


def write_findings(
    task: ImageTask[S],
    folder: Path,
    found: Findings[S],
    facts: RunFacts,
    audit: Audit | None = None,
) -> None:
    """Write `results.json`, each image's score, a sheet of sample images and the report.

    `found` holds the test scores, `facts` the other entries of the results, and `audit` the entries
    that only a classifier's evaluation has.
    """
    data = facts["data"]
    test = found.figures(data["training_counts"])
    results = task.extended_results(found, as_outcome(facts, test, audit))
    if "not_held_out" in data and facts.get("training", facts["options"]).get("keep_together"):
        leaked = data["not_held_out"] / data["splits"]["test"]
        results["test"] = _widen_intervals(results["test"], leaked * task.scorer.metric.widest)
    groups = results["test"].get("simulated", results["test"]["groups"])
    values = {name: group["value"] for name, group in groups.items()}
    sheet, results["samples"] = contact_sheet(found.simulated_set or found.eval_set, values)
    write_atomically(folder / SAMPLES, sheet)
    stored = {"groups": found.groups, "simulated": found.simulated_beside_real}
    scores = {kind: {name: part.scores for name, part in stored[kind].items()} for kind in stored}
    write_scores(folder, task.scorer.metric, results, scores, task.alarms(found, results))
    task.write_report(folder)


def _widen_intervals(figures: Any, leaked: float) -> Any:
    """Return the nested `figures` with the lower end of every interval reduced by `leaked`.

    This allows for test images that are related to training images, which the model may have
    memorised. A lower end that is not negative stays at or above 0.
    """
    if not isinstance(figures, dict):
        return figures
    widened = {name: _widen_intervals(part, leaked) for name, part in figures.items()}
    if isinstance(widened.get("low"), float):
        widened["low"] = max(min(0.0, widened["low"]), widened["low"] - leaked)
    return widened


def note_units(eval_set: ImageEvalSet[S], context: LoadContext) -> None:
    """Add a note to `context` if the test images lack the column that marks related images.

    That column, such as the patient of `--split-by`, is `eval_set.unit`. Without it the images
    count as independent, so the confidence intervals may be too narrow.
    """
    if eval_set.unit and eval_set.units is None:
        context.choices.append(
            f"The test images have no column {eval_set.unit}, so the intervals take them as "
            "unrelated. If some are related, the confidence intervals are too narrow."
        )


def note_resizing(
    splits: Mapping[str, ImageDataset],
    context: LoadContext,
    framing: Options | None = None,
) -> int:
    """Return the number of images that were resized, and add a note if there are any.

    `framing` holds the `resize` and `crop` options of an evaluated model, if it has them.
    """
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
