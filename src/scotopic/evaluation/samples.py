"""Pictures of what the model was tested on, and of its most confident mistakes."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.labels import Answers
from scotopic.evaluation.scores import S
from scotopic.evaluation.writing import as_png
from scotopic.runs.results import Mistake

_ROWS, _MOST_COLUMNS = 4, 6

_MOST_MISTAKES = 12


def contact_sheet(
    eval_set: ImageEvalSet[S], scores: Mapping[str, float]
) -> tuple[bytes, list[str]]:
    """Draw a PNG with a column of test images for each group. Return it and the groups' names.

    `scores` holds the simulated groups' scores, and selects the worst if there are too many to
    show.
    """
    if eval_set.groups is None:
        labels = eval_set.split.labels
        firsts = [
            (labels == label).nonzero()[0, 0] for label in _evenly_spaced(labels.unique(), _ROWS)
        ]
        columns = dict(eval_set.versions(torch.stack(firsts)))
        if len(columns) > _MOST_COLUMNS:
            columns = {name: columns[name] for name in _groups_to_show(list(columns), scores)}
    else:
        shown = _evenly_spaced(torch.arange(len(eval_set.groups.names)), _MOST_COLUMNS).tolist()
        members = {
            eval_set.groups.names[n]: (eval_set.groups.ids == n).nonzero()[:, 0] for n in shown
        }
        rows = min(_ROWS, *map(len, members.values()))
        columns = {
            name: eval_set.split.images(_evenly_spaced(ids, rows)) for name, ids in members.items()
        }
    return as_png([list(images) for images in columns.values()]), list(columns)


def _groups_to_show(groups: list[str], scores: Mapping[str, float]) -> list[str]:
    """Choose the simulated `groups` to show in the contact sheet, and return their names.

    They are the unmodified images, and the worst severity of each of the corruptions with the
    lowest `scores`.
    """
    worst: dict[str, str] = {}
    for name in sorted(groups[:0:-1], key=scores.__getitem__):  # A tie goes to the harshest.
        worst.setdefault(name.partition("/")[0], name)
    return [groups[0], *worst.values()][:_MOST_COLUMNS]


def _evenly_spaced(values: Tensor, most: int) -> Tensor:
    """Return at most `most` of `values`, evenly spaced."""
    return values[torch.linspace(0, len(values) - 1, min(most, len(values))).long()]


def confident_mistakes(
    answers: Answers, eval_set: ImageEvalSet[S], version: str, classes: Sequence[str]
) -> tuple[list[Mistake], bytes | None]:
    """Return the twelve most confident mistakes, and a PNG of their images side by side.

    `version` names the simulated group whose corruption the images are drawn with, or is "all" for
    none. The PNG is None if there are no mistakes.
    """
    wrong = answers[answers.scores == 0]
    worst = wrong[wrong.confidences.argsort(descending=True, stable=True)[:_MOST_MISTAKES]]
    if not len(worst.rows):
        return [], None
    places = {row: place for place, row in enumerate(eval_set.split.rows.tolist())}
    ids = torch.tensor([places[row] for row in worst.rows.tolist()])
    images = next(images for name, images in eval_set.versions(ids) if name == version)
    columns = (worst.rows, worst.labels, worst.predicted, worst.confidences)
    listed: list[Mistake] = [
        {
            "path": eval_set.split.store.images.name(row),
            "label": classes[label],
            "prediction": classes[predicted],
            "confidence": confidence,
        }
        for row, label, predicted, confidence in zip(*(c.tolist() for c in columns), strict=True)
    ]
    return listed, as_png([[image] for image in images])
