"""Find doubtful labels, near-duplicates and mistakes, and choose unlabelled frames to label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.splits.near_copies import connected_components, near_copies
from scotopic.data.splits.seen import SeenImages
from scotopic.evaluation.outputs import Outputs, outputs_of
from scotopic.evaluation.slices import slicings
from scotopic.models.image_model import ImageModel
from scotopic.options.checks import Options
from scotopic.options.data import FOLDER
from scotopic.reports.words import slice_name
from scotopic.reviewing.ranking import (
    is_suspect,
    label_probabilities,
    likely_classes,
    worth_labelling,
)

_SHOWN_MISTAKES = 4  # Of each slice.


class Item(NamedTuple):
    """One image in a review, at index `place` of `split`, with its label and the suggested one."""

    part: str  # The name of its split, or `UNLABELLED`.
    split: ImageDataset
    place: int
    label: str = ""
    suggestion: str = ""
    confidence: float = 0  # The probability of the suggested label.

    @property
    def name(self) -> str:
        """Return the image's path, or its position if it comes from an array."""
        return self.split.name(self.place)

    @property
    def key(self) -> tuple[str, int]:
        """Return the split's name and the image's index, which identify it within a review."""
        return self.part, self.place


class Slice(NamedTuple):
    """The number of images and of mistakes in one slice, with the most confident mistakes."""

    title: str
    images: int
    wrong: int
    examples: list[Item]


@dataclass(frozen=True)
class Review:
    """Everything that a review found, for its page and its table."""

    labelled: list[Item]  # The most doubtful label first, each with its likeliest other class.
    suspects: int  # How many labels at the start of `labelled` are probably wrong.
    copies: list[list[Item]]
    slices: list[Slice]
    to_label: list[Item]
    unlabelled: list[Item]  # All unlabelled frames.


UNLABELLED = "unlabelled"


def reviewed(
    model: ImageModel,
    splits: Mapping[str, ImageDataset],
    frames: ImageDataset | None,
    seen: SeenImages | None,
    given: Options,
) -> Review:
    """Find doubtful labels, near copies and mistakes in `splits`, and the `frames` to label.

    `frames` are unlabelled images, if there are any. `seen` records the images that the model
    trained on, whose mistakes are not counted. `given` holds the options `count` and `report_by`.
    """
    outputs = {name: outputs_of(model, split) for name, split in splits.items()}
    items = [
        Item(name, split, place, split.classes[label])
        for name, split in splits.items()
        for place, label in enumerate(split.labels.tolist())
    ]
    ranked, suspects = _ranked(items, torch.cat([output.features for output in outputs.values()]))
    slices = [
        part
        for name, split in splits.items()
        for part in _slices(name, split, _probabilities(model, outputs[name]), model, seen, given)
    ]
    slices.sort(key=lambda part: -part.wrong / part.images)
    unlabelled, offered = _frames(model, frames, given.get("count", 50)) if frames else ([], [])
    return Review(ranked, suspects, _copies(items, splits), slices, offered, unlabelled)


def _probabilities(model: ImageModel, outputs: Outputs) -> Tensor:
    """Return the class probabilities as `predict` gives them, calibrated if the model is."""
    calibrator = model.calibrator
    logits = calibrator.calibrated(outputs.logits, outputs.light) if calibrator else outputs.logits
    return logits.softmax(1)


def _ranked(items: Sequence[Item], features: Tensor) -> tuple[list[Item], int]:
    """Sort `items` with the most doubtful label first, and suggest another class for each.

    Returns them with the number of labels that are probably wrong.
    """
    classes, places = np.unique([item.label for item in items], return_inverse=True)
    if len(classes) < 2:
        return list(items), 0
    labels = torch.from_numpy(places)
    probabilities = likely_classes(features, labels, len(classes))
    rivals = probabilities.scatter(1, labels[:, None], -1).argmax(1)
    ranked = [
        items[index]._replace(
            suggestion=str(classes[rivals[index]]),
            confidence=float(probabilities[index, rivals[index]]),
        )
        for index in label_probabilities(probabilities, labels).argsort(stable=True).tolist()
    ]
    return ranked, int(is_suspect(probabilities, labels).sum())


def _copies(items: Sequence[Item], splits: Mapping[str, ImageDataset]) -> list[list[Item]]:
    """Return the sets of near-duplicate images.

    Sets whose labels disagree come first, and then those that span several splits.
    """
    thumbnails = np.concatenate([split.thumbnails() for split in splits.values()])
    roots = connected_components(len(items), *near_copies(thumbnails, np.zeros(len(items), int)))
    sets: dict[int, list[Item]] = {}
    for place in np.flatnonzero(np.bincount(roots)[roots] > 1).tolist():
        sets.setdefault(roots[place], []).append(items[place])
    return sorted(
        sets.values(),
        key=lambda members: (
            len({item.label for item in members}) == 1,
            len({item.part for item in members}) == 1,
        ),
    )


def _slices(
    part: str,
    split: ImageDataset,
    probabilities: Tensor,
    model: ImageModel,
    seen: SeenImages | None,
    given: Options,
) -> list[Slice]:
    """Count the model's mistakes in each slice of `split`, and keep the most confident of them.

    `part` is the split's name, and `probabilities` [N, classes] are the model's predictions. Images
    that the model trained on, or whose class it does not know, are not counted.
    """
    counted = np.isin(split.classes, model.classes)[split.label_array]
    counted &= (~seen.among(split) | seen.in_validation(split)) if seen else part != "train"
    if not counted.any():
        return []
    confidences, predicted = probabilities.max(1)
    predictions = np.take(model.classes, predicted.numpy())
    ids = np.flatnonzero(counted)
    wrong = predictions[ids] != np.take(split.classes, split.label_array[ids])
    names = [*given.get("report_by", ()), *[FOLDER] * (FOLDER in split.columns)]
    held = "held out" if part == "train" else part
    masks = {f"{held}, all": np.ones(len(ids), bool)}
    for by, slicing in slicings(split.where(ids), names).items():
        for place, name in enumerate(slicing.slices.names):
            title = name if by == FOLDER else f"{held}, {slice_name(by, name)}"
            masks[title] = slicing.slices.ids.numpy() == place

    def mistake(index: int) -> Item:
        label = split.classes[split.label_array[index]]
        return Item(part, split, index, label, str(predictions[index]), float(confidences[index]))

    slices = []
    for title, inside in masks.items():
        worst = sorted(ids[inside & wrong].tolist(), key=lambda index: -confidences[index])
        examples = list(map(mistake, worst[:_SHOWN_MISTAKES]))
        slices.append(Slice(title, int(inside.sum()), len(worst), examples))
    return slices


def _frames(model: ImageModel, frames: ImageDataset, count: int) -> tuple[list[Item], list[Item]]:
    """Return all unlabelled `frames` with suggested labels, and up to `count` to label next.

    Blank frames are never chosen.
    """
    outputs, trust = outputs_of(model, frames), model.config.trust
    probabilities = _probabilities(model, outputs)
    confidences, predicted = (column.tolist() for column in probabilities.max(1))
    items = [
        Item(UNLABELLED, frames, index, "", model.classes[predicted[index]], confidences[index])
        for index in range(len(frames))
    ]
    ids = (outputs.structure > (trust.least_structure if trust else 0)).nonzero()[:, 0]
    chosen = (
        ids[worth_labelling(outputs.features[ids], probabilities[ids], count)] if len(ids) else ids
    )
    return items, [items[index] for index in chosen.tolist()]
