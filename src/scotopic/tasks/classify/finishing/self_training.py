"""The last layer learns from unlabelled frames, and keeps its answers on the training images."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.models.pretrained import head_of
from scotopic.tasks.classify.doubter import Doubter
from scotopic.tasks.classify.finishing.outputs import Outputs
from scotopic.tasks.classify.linear import fitted_layer, neighbours_votes
from scotopic.tasks.classify.model import Classifier

_NEIGHBOURS = 15
_SURE = 0.8  # Of the mean of the model's probability and the neighbours' vote.
_FEWEST = 10  # Frames.
_FRAME_WEIGHT = 4  # Beside a training image's 1; and all frames together weigh no more than those.
_MOST_LOST = 0.005  # Of the validation images, or one of them.


@torch.no_grad()
def self_trained(
    model: Classifier, doubter: Doubter, train: Outputs, val: Sequence[Outputs], frames: Outputs
) -> tuple[list[Outputs], str]:
    """`val` with its new logits, and a note. The first of `val` is of the images as given."""
    head, count = head_of(model.network), len(frames.labels)
    if not isinstance(head, nn.Linear) or head.weight.shape != _wanted_shape(train):
        return list(
            val
        ), "Learning from unlabelled frames needs a last layer that is linear, and not huge."
    frames = frames.where(
        (doubter.doubts(frames.features, frames.light, frames.structure) <= 1).all(1)
    )
    labels = F.one_hot(train.labels, head.out_features).float()
    votes = neighbours_votes(frames.features, train.features, labels, _NEIGHBOURS)
    own = doubter.calibrated(frames.logits, frames.light).softmax(1)
    sureness, guesses = ((own + votes) / 2).max(1)
    frames = frames._replace(labels=guesses).where(sureness > _SURE)
    if (used := len(frames.labels)) < _FEWEST:
        return (
            list(val),
            f"The model is sure of only {used} of {count:,} unlabelled frames: too few.",
        )
    change = _change(head, train, frames)
    after = [one._replace(logits=one.logits + F.linear(one.features, *change)) for one in val]
    right = [int((one.logits.argmax(1) == one.labels).sum()) for one in (val[0], after[0])]
    if right[0] - right[1] > max(1, _MOST_LOST * len(val[0].labels)):
        return list(
            val
        ), "Learning from the unlabelled frames cost validation accuracy, and was undone."
    for parameter, step in zip(head.parameters(), change, strict=False):
        parameter.add_(step.to(parameter))
    return (
        after,
        f"The last layer learnt from the surest {used:,} of {count:,} unlabelled frames.",
    )


def _wanted_shape(train: Outputs) -> tuple[int, int]:
    return train.logits.shape[1], train.features.shape[1]


def _change(head: nn.Linear, train: Outputs, frames: Outputs) -> tuple[Tensor, Tensor]:
    """Self-training, with aligned features.

    The frames are to get their guessed labels. Each training image is to keep its answer, also when
    its features are moved as the frames' are from their classes.
    """
    classes, images, used = head.out_features, len(train.labels), len(frames.labels)
    shift = (frames.features - train.class_means()[frames.labels]).mean(0)
    kept = train.logits.softmax(1)
    return fitted_layer(
        torch.cat([train.features, train.features + shift, frames.features]),
        torch.cat([kept, kept, F.one_hot(frames.labels, classes).float()]),
        1 / images,
        offsets=torch.cat([train.logits, train.logits + head.weight.cpu() @ shift, frames.logits]),
        weights=torch.tensor([0.5] * 2 * images + [min(_FRAME_WEIGHT, images / used)] * used),
        biased=head.bias is not None,
        steps=30,
    )
