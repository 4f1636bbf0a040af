"""`--teacher RUN`: a small network learns a larger one's answers, on unlabelled frames too."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.data.feeding.batch import moved
from scotopic.data.layouts import Data, source_of
from scotopic.data.split import Split
from scotopic.data.tensors import stretched
from scotopic.data.unlabelled import joined
from scotopic.errors import InputError, some
from scotopic.options.train import TrainOptions
from scotopic.runs.models import SavedModel, run_record, stored_task
from scotopic.runs.start import read_start
from scotopic.tasks.classify.blueprint import Blueprint
from scotopic.tasks.classify.doubter import assessed
from scotopic.tasks.classify.model import Classifier
from scotopic.tasks.classify.recipe import RECIPE
from scotopic.training.precision import autocast_in

_OF_THE_TEACHER = 0.5  # Its share in a labelled image's target.


class Lessons(NamedTuple):
    split: Split  # The training images, and then the unlabelled frames that the teacher knows.
    targets: Tensor  # [N, classes]


def read_teacher(run: str) -> SavedModel[Blueprint]:
    if stored_task(run) not in (None, RECIPE.task):
        raise InputError(
            f"--teacher {run} is no classifier. Give a run that was trained on labels."
        )
    return read_start(run, Blueprint)


def cut_of_teacher(run: str, data: Data) -> dict[str, Any]:
    """The options that made its splits, so that what it trained on is not held out here."""
    saved = read_teacher(run)
    found: dict[str, Any] = {"data_seed": saved.seed}
    if run_record(saved.path).data == source_of(data):
        found["keep_together"] = saved.training.get("keep_together", False)
        found |= {name: one for name, one in saved.data_options.items() if name == "split_by"}
    return found


def check_teacher(run: str, classes: tuple[str, ...], channels: int) -> None:
    blueprint = read_teacher(run).blueprint
    if odd := sorted({*classes} - {*blueprint.classes}):
        raise InputError(f"--teacher {run} does not know {some(odd)}. Train it on these classes.")
    if blueprint.shape[0] != channels:
        raise InputError(
            f"--teacher {run} takes {blueprint.shape[0]} channels, and these images have "
            f"{channels}. Train it on the same kind of images."
        )


def lessons(options: TrainOptions, train: Split, unlabelled: Split | None) -> Lessons:
    """The teacher sees each image once, as it is. The student then sees it in many lights."""
    assert options.teacher is not None
    teacher = read_teacher(options.teacher).build(Classifier).to(options.device)
    shares, _ = _answers(teacher, train, options)
    own = F.one_hot(train.labels, len(train.classes)).float()
    targets = own.lerp(shares, _OF_THE_TEACHER)
    if not unlabelled or options.groups:
        return Lessons(train, targets)  # Unlabelled frames are in no group.
    shares, known = _answers(teacher, unlabelled, options)
    frames = replace(unlabelled, label_array=shares.argmax(1).numpy()).subset(known)
    if not len(frames):
        return Lessons(train, targets)
    return Lessons(joined(train, frames), torch.cat([targets, shares[known]]))


@torch.no_grad()
def _answers(teacher: Classifier, split: Split, options: TrainOptions) -> tuple[Tensor, Tensor]:
    """Its probabilities [N, classes], and a mask [N] of the images that it has no doubt about."""
    _, height, width = teacher.blueprint.shape
    order, shares, known = [*map(teacher.classes.index, split.classes)], [], []
    for ids in split.chunks():
        images = moved(stretched(split.images(ids), (height, width)), options.device)
        with autocast_in(options.precision, options.device):
            logits, doubts = assessed(teacher, [images])
        shares.append(logits[:, order].float().softmax(1))
        known.append(
            torch.ones(len(ids), dtype=torch.bool) if doubts is None else (doubts <= 1).all(1)
        )
    return torch.cat(shares), torch.cat(known)
