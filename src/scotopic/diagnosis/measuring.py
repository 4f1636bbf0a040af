"""Run a whole diagnosis, and write its HTML page."""

import logging
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from scotopic.data.context import progress_bar
from scotopic.diagnosis import figures as diagnosis_figures
from scotopic.diagnosis import words as diagnosis_words
from scotopic.diagnosis.case import Case
from scotopic.diagnosis.examination import examine
from scotopic.diagnosis.landscape import Landscape, evaluating
from scotopic.diagnosis.options import DiagnoseOptions
from scotopic.diagnosis.results import Diagnosis
from scotopic.diagnosis.setting import DiagnosisInputs, Group
from scotopic.diagnosis.trial import check_compatible, is_repeatable
from scotopic.errors import InputError, abbreviated_list
from scotopic.methods.losses import Loss
from scotopic.reports.pages import render
from scotopic.runs.files import FORMAT, read_json, write_atomically
from scotopic.runs.folder import DIAGNOSIS, DIAGNOSIS_PAGE

log = logging.getLogger(__name__)
_UNREPEATABLE_NOTE = (
    "An example's loss under {} changes from pass to pass, or with its batch, so the figures are "
    "unreliable. Look for dropout or batch statistics that stay on in evaluation mode."
)

MOST_GROUPS = 8


def run_diagnosis(setting: DiagnosisInputs, loss: Loss, options: DiagnoseOptions) -> Diagnosis:
    """Measure each model of `setting` on each group, and return the diagnosis.

    Before measuring, this chooses the groups and checks that the models and the loss work on them.
    """
    with ExitStack() as stack:
        landscapes = []
        for diagnosed in setting.diagnosed_models:
            stack.enter_context(evaluating(diagnosed.model))
            landscapes.append(Landscape(diagnosed.model, loss))
        groups, reference, notes = chosen_groups(setting, landscapes[0])
        cases = [
            {group.name: Case(landscape, group.sample, setting.seed) for group in groups}
            for landscape in landscapes
        ]
        for diagnosed, model_cases in zip(setting.diagnosed_models, cases, strict=True):
            for case in model_cases.values():
                check_compatible(case)
            if not is_repeatable(model_cases[reference]):
                notes.append(_UNREPEATABLE_NOTE.format(diagnosed.name))
        for note in setting.notes + notes:
            log.warning(note)
        bar = stack.enter_context(progress_bar())
        task = bar.add_task("", total=len(cases) * len(groups) * len(options.measures))

        def announce(measure: str) -> None:
            bar.update(task, description=measure, advance=1)

        models = [
            examine(diagnosed, model_cases, reference, options, announce)
            for diagnosed, model_cases in zip(setting.diagnosed_models, cases, strict=True)
        ]
    used = asdict(options) | {"images": options.images or max(len(g.sample) for g in groups)}
    return {
        "format": FORMAT,
        "options": {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in {**setting.options, **used}.items()
        },
        "notes": setting.notes + notes,
        "classes": list(setting.classes),
        "by": list(setting.by),
        "reference": reference,
        "models": models,
        "groups": {
            group.name: {
                "count": len(group.sample),
                "of": group.size,
                "examples": list(group.examples),
            }
            for group in groups
        },
    }


def chosen_groups(
    setting: DiagnosisInputs, landscape: Landscape
) -> tuple[list[Group], str, list[str]]:
    """Return the groups to diagnose, the reference group's name, and notes on groups left out.

    The reference is severity 0, or else the largest group. If there are more than `MOST_GROUPS`,
    the reference and the groups with the highest loss are kept.
    """
    by_severity = not setting.by or setting.by[-1] == "severity"

    def reference_rank(group: Group) -> tuple[bool, int]:
        return by_severity and group.name.rpartition("/")[2] == "0", group.size

    def loss(group: Group) -> float:
        if group.name not in losses:
            check_compatible(case := Case(landscape, group.sample, setting.seed))
            losses[group.name] = float(case.losses.mean())
        return losses[group.name]

    losses: dict[str, float] = {}
    kept: list[Group] = []
    too_small, dropped = [], []
    for group in setting.groups:
        if len(group.sample) < 2:
            too_small.append(group.name)
            continue
        kept.append(group)
        if len(kept) > MOST_GROUPS:
            reference = max(kept, key=reference_rank)
            dropped.append(min((other for other in kept if other is not reference), key=loss).name)
            kept = [other for other in kept if other.name != dropped[-1]]
    if not kept:
        raise InputError(
            "No group has at least two examples, so no confidence interval can be estimated. Give "
            "more data."
        )
    notes = []
    if too_small:
        notes.append(
            f"These groups have one example, and are left out: {abbreviated_list(too_small)}."
        )
    if dropped:
        notes.append(
            f"Of {len(kept) + len(dropped):,} groups, only the reference group and the "
            f"{MOST_GROUPS - 1} with the highest loss are diagnosed. Left out: "
            f"{abbreviated_list(dropped)}."
        )
    return kept, max(kept, key=reference_rank).name, notes


def write_diagnosis_page(folder: Path) -> None:
    """Render `diagnosis.html` from the `diagnosis.json` in `folder`."""
    diagnosis = read_json(folder / DIAGNOSIS)
    page = render(
        "diagnosis.html", diagnosis=diagnosis, say=diagnosis_words, draw=diagnosis_figures
    )
    write_atomically(folder / DIAGNOSIS_PAGE, page)
