"""Self-training: the model labels unlabelled frames, and learns from its most confident labels."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice

import torch
from torch import Tensor

from scotopic.corruptions.streams import hash_key
from scotopic.data.batch import Batch
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.devices.device import seeded
from scotopic.evaluation.outputs import Outputs
from scotopic.methods.erm import ERM
from scotopic.methods.losses import cross_entropy
from scotopic.models.calibrator import Calibrator
from scotopic.models.image_model import ImageModel
from scotopic.options.data import NONE
from scotopic.options.train import TrainOptions
from scotopic.status import tracked
from scotopic.training.image_batches import TrainingSet
from scotopic.training.optimizers import build_optimizer, rate_factor
from scotopic.training.step import Step

# The share of each predicted class that is learnt from, in each round. Taking a share of each
# class keeps the easiest class from taking over.
_SHARES = (0.3, 0.5, 0.7)
# A class that is absent at night gets only low-confidence frames, which must not be used.
_LEAST_CONFIDENCE = 0.5
_FEWEST_FRAMES = 10
# The share of the validation images that self-training may newly get wrong. One is always allowed.
_MOST_LOST = 0.02
_ROUND_LENGTH, _RATE = 1 / 12, 0.3  # Shares of the run's own steps, and of its learning rate.
_MOST_PASSES = 40  # The most passes over the frames in one round.


def self_train(
    model: ImageModel,
    calibrator: Calibrator,
    frames: ImageDataset,
    val: ImageDataset,
    outputs_of: Callable[[ImageDataset], Outputs],
    learn: Callable[[ImageDataset], None],
) -> tuple[ImageDataset | None, str]:
    """Train `model` in place on its own most confident labels for the unlabelled `frames`.

    Returns the frames that it learnt from, and a note for the user. The frames are None, and the
    model is left as it was, if too few labels are confident or if the accuracy on `val` falls.

    `outputs_of` runs the model on a dataset. `learn` updates the model from frames with guessed
    labels, together with the training images. `calibrator` gives the confidences, and rules out
    frames that are too dark or unfamiliar.
    """
    outputs = outputs_of(frames)
    familiar = (calibrator.doubts(outputs.features, outputs.light, outputs.structure) <= 1).all(1)

    def most_confident(outputs: Outputs, share: float) -> ImageDataset:
        confidences, guesses = (
            calibrator.calibrated(outputs.logits, outputs.light).softmax(1).max(1)
        )
        chosen = surest_of_each_class(confidences.where(familiar, 0), guesses, share)
        return replace(frames, label_array=guesses.numpy()).subset(chosen)

    if (usable := len(most_confident(outputs, _SHARES[-1]))) < _FEWEST_FRAMES:
        return None, (
            f"The model is sure of only {usable} of {len(frames):,} unlabelled frames, which is "
            "too few to learn from, so they were not used."
        )
    weights = {name: value.clone() for name, value in model.state_dict().items()}
    right_before, labelled = _count_right(outputs_of(val)), frames
    for turn, share in enumerate(_SHARES):
        if len(chosen := most_confident(outputs_of(frames) if turn else outputs, share)):
            learn(labelled := chosen)
    if right_before - _count_right(outputs_of(val)) > max(1, _MOST_LOST * len(val)):
        model.load_state_dict(weights)
        return None, (
            "Learning from the unlabelled frames lowered the validation accuracy, and was undone."
        )
    return labelled, (
        f"The model learnt from the surest {len(labelled):,} of {len(frames):,} unlabelled frames."
    )


def surest_of_each_class(confidences: Tensor, guesses: Tensor, share: float) -> Tensor:
    """Return a mask of the most confident `share` of the frames in each predicted class.

    `guesses` [N] are the predicted classes. Frames with a confidence under 0.5 are never chosen.
    """
    chosen = torch.zeros_like(guesses, dtype=torch.bool)
    for label in guesses.unique():
        members = ((guesses == label) & (confidences > 0)).nonzero()[:, 0]
        order = confidences[members].argsort(descending=True, stable=True)
        chosen[members[order[: math.ceil(share * len(members))]]] = True
    return chosen & (confidences >= _LEAST_CONFIDENCE)


def train_on_frames(
    model: ImageModel, options: TrainOptions, train: TrainingSet, frames: ImageDataset
) -> None:
    """Train `model` in place for one round, on batches that mix `train` images with `frames`.

    The `frames` carry labels that the model has predicted. They are mirrored and shifted as
    training images are, but they are not darkened again. The model is left in evaluation mode.
    """
    plain = replace(
        options,
        corruption=NONE,
        degrade=False,
        mix="none",
        group=None,
        method_options={},
        batch_size=math.ceil(options.batch_size / 2),
    )
    guessed = TrainingSet(replace(frames, columns={}), plain)
    steps = math.ceil(_ROUND_LENGTH * options.epochs * train.steps_per_epoch)
    steps = min(steps, _MOST_PASSES * guessed.steps_per_epoch)
    optimizer = build_optimizer(model.train(), options)
    step = Step(
        model,
        optimizer,
        ERM(),
        loss=partial(cross_entropy, smoothing=options.label_smoothing or 0),
        accumulate=options.accumulate,
        precision=options.precision,
    )
    step.clip = options.clip
    first_epoch = options.epochs + len(frames)  # Each round has other frames, so other batches.
    pairs = zip(_endless(train, first_epoch), _endless(guessed, first_epoch), strict=True)
    with seeded(hash_key(options.seed, "self-training"), options.device):
        rounds = tracked(islice(pairs, steps), "Learning from the unlabelled frames", steps)
        for number, (known, new) in enumerate(rounds):
            for group in optimizer.param_groups:
                group["lr"] = _RATE * options.lr * rate_factor("linear", number, steps)
            images = torch.cat([known.views[0], new.views[0]])
            step._train(
                Batch((images,), torch.cat([known.targets, new.targets])).to(options.device)
            )
    model.eval()


def _endless(data: TrainingSet, first_epoch: int) -> Iterator[Batch]:
    """Yield batches of `data` without end, starting from `first_epoch`."""
    for epoch in count(first_epoch):
        yield from data.batches(epoch)


def _count_right(outputs: Outputs) -> int:
    return int((outputs.logits.argmax(1) == outputs.labels).sum())
