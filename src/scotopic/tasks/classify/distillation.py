"""Knowledge distillation for `--teacher RUN`: train on an earlier model's probabilities."""

from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.data.batch import to_device
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data, source_of
from scotopic.data.inputs.unlabelled import concatenate_datasets
from scotopic.data.pixels.tensors import stretched
from scotopic.devices.precision import autocast_in
from scotopic.errors import InputError, abbreviated_list
from scotopic.models.calibrator import assess_views
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.options.checks import Options
from scotopic.options.train import TrainOptions
from scotopic.runs.models import SavedModel, stored_task
from scotopic.runs.weights import read_earlier_model
from scotopic.tasks.classify.outline import RECIPE

_TEACHER_SHARE = 0.5  # The teacher's weight in a labelled image's target. The label has the rest.


class DistillationTargets(NamedTuple):
    """The images that a student trains on, and the probabilities that it should give them."""

    split: ImageDataset  # The training images, then the unlabelled frames that the teacher trusts.
    targets: Tensor  # [N, classes]


def read_teacher(run: str) -> SavedModel[ModelConfig]:
    """Read the saved model of `run`, and raise `InputError` if it is not a classifier."""
    if stored_task(run) not in (None, RECIPE.task):
        raise InputError(
            f"--teacher {run} is no classifier. Give a run that was trained on labels."
        )
    return read_earlier_model(run, ModelConfig)


def split_options_of_teacher(run: str, data: Data) -> Options:
    """Return the options with which the teacher `run` split its data, for the student to reuse.

    None of the teacher's training images is then held out for testing the student. If `data` is not
    what the teacher trained on, only the seed is returned.
    """
    saved = read_teacher(run)
    found: dict[str, int | str] = {"data_seed": saved.seed}
    if saved.record.data == source_of(data):
        found["keep_together"] = saved.training.get("keep_together", False)
        found |= {name: value for name, value in saved.data_options.items() if name == "split_by"}
    return found


def check_teacher(run: str, classes: tuple[str, ...], channels: int) -> None:
    """Raise `InputError` unless the teacher `run` has all `classes` and this many `channels`."""
    config = read_teacher(run).config
    if odd := sorted({*classes} - {*config.classes}):
        raise InputError(
            f"--teacher {run} does not know {abbreviated_list(odd)}. Train it on these classes."
        )
    if config.shape[0] != channels:
        raise InputError(
            f"--teacher {run} takes {config.shape[0]} channels, and these images have "
            f"{channels}. Train it on the same kind of images."
        )


def distillation_targets(
    options: TrainOptions, train: ImageDataset, unlabelled: ImageDataset | None
) -> DistillationTargets:
    """Run the teacher once on each unmodified image, and return the student's soft targets.

    A training image's target is the mean of its one-hot label and the teacher's probabilities. The
    `unlabelled` frames that the teacher finds neither too dark nor unfamiliar are added, with its
    probabilities as their targets, unless training uses groups.
    """
    assert options.teacher is not None
    teacher = read_teacher(options.teacher).build(ImageModel).to(options.device)
    shares, _ = _answers(teacher, train, options)
    own = F.one_hot(train.labels, len(train.classes)).float()
    targets = own.lerp(shares, _TEACHER_SHARE)
    if not unlabelled or options.groups:
        return DistillationTargets(train, targets)  # Unlabelled frames are in no group.
    shares, known = _answers(teacher, unlabelled, options)
    frames = replace(unlabelled, label_array=shares.argmax(1).numpy()).subset(known)
    if not len(frames):
        return DistillationTargets(train, targets)
    return DistillationTargets(
        concatenate_datasets(train, frames), torch.cat([targets, shares[known]])
    )


@torch.no_grad()
def _answers(
    teacher: ImageModel, split: ImageDataset, options: TrainOptions
) -> tuple[Tensor, Tensor]:
    """Return the teacher's probabilities [N, classes] for `split`, and a mask [N] of usable images.

    An image is usable if the teacher finds it neither too dark nor unfamiliar. All are usable if
    the teacher was not calibrated.
    """
    _, height, width = teacher.config.shape
    order, shares, known = [*map(teacher.classes.index, split.classes)], [], []
    for ids in split.chunks():
        images = to_device(stretched(split.images(ids), (height, width)), options.device)
        with autocast_in(options.precision, options.device):
            logits, doubts = assess_views(teacher, [images])
        shares.append(logits[:, order].float().softmax(1))
        known.append(
            torch.ones(len(ids), dtype=torch.bool) if doubts is None else (doubts <= 1).all(1)
        )
    return torch.cat(shares), torch.cat(known)
