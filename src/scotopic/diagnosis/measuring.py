"""Measure each model on each group, for `diagnosis.json` and its page."""

import logging
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from scotopic.data.context import progress_bar
from scotopic.diagnosis import figures as diagnosis_figures
from scotopic.diagnosis import words as diagnosis
from scotopic.diagnosis.case import Case
from scotopic.diagnosis.examination import examine
from scotopic.diagnosis.landscape import Landscape, evaluating
from scotopic.diagnosis.options import DiagnoseOptions
from scotopic.diagnosis.results import Diagnosis
from scotopic.diagnosis.setting import Group, Setting
from scotopic.diagnosis.trial import check_fit, is_steady
from scotopic.errors import InputError, some
from scotopic.methods.losses import Loss
from scotopic.reports.pages import render
from scotopic.runs.files import FORMAT, read_json, write_atomically
from scotopic.runs.folder import DIAGNOSIS, DIAGNOSIS_PAGE

log = logging.getLogger(__name__)
_UNSTEADY = (
    "An example's loss under {} changes from pass to pass, or with its batch, so the figures are "
    "unreliable. Look for dropout or batch statistics that stay on in evaluation mode."
)

MOST_GROUPS = 8


def measured(setting: Setting, loss: Loss, options: DiagnoseOptions) -> Diagnosis:
    """Choose the groups, check that each model fits them, and take the measures."""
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
        for diagnosed, own in zip(setting.diagnosed_models, cases, strict=True):
            for case in own.values():
                check_fit(case)
            if not is_steady(own[reference]):
                notes.append(_UNSTEADY.format(diagnosed.name))
        for note in setting.notes + notes:
            log.warning(note)
        bar = stack.enter_context(progress_bar())
        task = bar.add_task("", total=len(cases) * len(groups) * len(options.measures))

        def announce(measure: str) -> None:
            bar.update(task, description=measure, advance=1)

        models = [
            examine(diagnosed, own, reference, options, announce)
            for diagnosed, own in zip(setting.diagnosed_models, cases, strict=True)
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


def chosen_groups(setting: Setting, landscape: Landscape) -> tuple[list[Group], str, list[str]]:
    """The groups, the reference among them, and notes on those left out.

    The reference is severity 0, or else the largest group. Of too many others, those with the
    highest loss are kept.
    """
    graded = not setting.by or setting.by[-1] == "severity"

    def usual(group: Group) -> tuple[bool, int]:
        return graded and group.name.rpartition("/")[2] == "0", group.size

    def loss(group: Group) -> float:
        if group.name not in losses:
            check_fit(case := Case(landscape, group.sample, setting.seed))
            losses[group.name] = float(case.losses.mean())
        return losses[group.name]

    losses: dict[str, float] = {}
    kept: list[Group] = []
    lonely, milder = [], []
    for group in setting.groups:
        if len(group.sample) < 2:
            lonely.append(group.name)
            continue
        kept.append(group)
        if len(kept) > MOST_GROUPS:
            reference = max(kept, key=usual)
            milder.append(min((one for one in kept if one is not reference), key=loss).name)
            kept = [one for one in kept if one.name != milder[-1]]
    if not kept:
        raise InputError("No group has two examples, so no error can be estimated. Give more data.")
    notes = [f"These groups have one example, and are left out: {some(lonely)}."] * bool(lonely)
    if milder:
        notes.append(
            f"Of {len(kept) + len(milder):,} groups, the usual one and the {MOST_GROUPS - 1} with "
            f"the highest loss are diagnosed. Left out: {some(milder)}."
        )
    return kept, max(kept, key=usual).name, notes


def write_diagnosis_page(folder: Path) -> None:
    found = read_json(folder / DIAGNOSIS)
    page = render("diagnosis.html", found=found, say=diagnosis, draw=diagnosis_figures)
    write_atomically(folder / DIAGNOSIS_PAGE, page)
