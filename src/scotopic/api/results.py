"""Score a model on its test images, and write the results and the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from scotopic.evaluation.samples import contact_sheet
from scotopic.evaluation.scoring import Exam
from scotopic.evaluation.summary import by_class, summarise
from scotopic.reports.pages import write_report
from scotopic.runs.files import FORMAT, write_atomically, write_json
from scotopic.runs.folder import RESULTS, SAMPLES
from scotopic.tasks.classify import METRIC


def write_results(folder: Path, model: nn.Module, exam: Exam, facts: Mapping[str, Any]) -> None:
    """`facts` are the entries of `results.json` that the test images do not decide."""
    scored = exam.score(model)
    test = summarise(scored, exam.split)
    test["classes"] = {group: by_class(one, exam.split) for group, one in scored.items()}
    write_atomically(folder / SAMPLES, contact_sheet(exam))
    write_json(folder / RESULTS, {"format": FORMAT, "metric": METRIC, **facts, "test": test})
    write_report(folder)
