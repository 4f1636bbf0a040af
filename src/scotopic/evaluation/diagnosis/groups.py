"""Which groups a diagnosis covers, and which of them stands for the usual images."""

from scotopic.errors import InputError, some
from scotopic.evaluation.diagnosis.case import Case
from scotopic.evaluation.diagnosis.landscape import Landscape
from scotopic.evaluation.diagnosis.setting import Group, Setting
from scotopic.evaluation.diagnosis.trial import check_fit

MOST_GROUPS = 8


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
