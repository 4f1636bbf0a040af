"""Score a restorer on its test images, and write the results and the report."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scotopic.evaluation.crops import crop_sheet
from scotopic.evaluation.restoration import PairExam, summarise
from scotopic.models.restorer import Restorer
from scotopic.reports.pages import write_report
from scotopic.runs.files import FORMAT, write_atomically, write_json
from scotopic.runs.folder import RESULTS, SAMPLES, SCORES
from scotopic.runs.tensors import write_tensors
from scotopic.tasks.restore import METRIC

log = logging.getLogger(__name__)


def write_results(folder: Path, model: Restorer, exam: PairExam, facts: Mapping[str, Any]) -> None:
    """`facts` are the entries of `results.json` that the test images do not decide."""
    stored = {"groups": exam.score(model, full=True)}
    test = summarise(stored["groups"], exam)
    if simulated := exam.simulated():
        stored["simulated"] = simulated.score(model, full=True)
        test["simulated"] = summarise(stored["simulated"], simulated)["groups"]
    group = test["worst_group"]
    sheet, shown = crop_sheet(exam, model, group, stored["groups"][group])
    write_atomically(folder / SAMPLES, sheet)
    scores = {f"{k}/{name}": one["psnr"].float() for k in stored for name, one in stored[k].items()}
    write_tensors(folder / SCORES, scores, {})
    alarms = []
    if test["groups"][group]["value"] <= test["groups"][group]["input"]["value"]:
        alarms.append(
            "In the worst group the outputs are no nearer the targets than the inputs are. "
            "Train for more --epochs, and check that each pair is aligned."
        )
        log.warning(alarms[0])
    results = {"format": FORMAT, "metric": METRIC, **facts, "test": test, "samples": shown}
    write_json(folder / RESULTS, results | {"notes": [*alarms, *facts["notes"]]})
    write_report(folder)
