"""Rank labels by how wrong they look, and unlabelled frames by what they would teach."""

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.reviewing.discriminant import calibrated_probabilities, discriminant_layer
from scotopic.training.probe.logistic import fitted_layer, neighbours_votes

_FOLDS = 5
_DECAY = 0.5  # Over the number of images.
# Each of logistic regression's many iterations costs images × classes, so beyond this it is slow.
_MOST_LOGISTIC_CLASSES = 100
_NEIGHBOURS, _OF_THE_NEIGHBOURS = 10, 0.1
_SUSPECT, _SUSPECT_OF_CHANCE = 0.2, 0.6  # A label whose probability is under both is suspect.
_CANDIDATES = 3  # For each frame that is offered.
_ROUNDS = 10


def likely_classes(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Estimate each image's probabilities [N, classes] from the other images' labels.

    They are found twice, the second time without the labels that the first made suspect.
    """
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    folds = order[labels[order].argsort(stable=True)].argsort() % _FOLDS
    shares = _cross_validated(features, labels, classes, folds, torch.ones(len(labels)).bool())
    sound = ~is_suspect(shares, labels)
    sound |= ~torch.isin(labels, labels[sound])  # No class may vanish.
    shares = _cross_validated(features, labels, classes, folds, sound)
    votes = neighbours_votes(None, features, F.one_hot(labels, classes).float(), _NEIGHBOURS)
    return shares.lerp_(votes, _OF_THE_NEIGHBOURS)


def _cross_validated(
    features: Tensor, labels: Tensor, classes: int, folds: Tensor, usable: Tensor
) -> Tensor:
    """Classify each fold with a linear model of the `usable` images in the other folds."""
    logits, many = torch.zeros(len(labels), classes), classes > _MOST_LOGISTIC_CLASSES
    for fold in folds.unique():
        if (rest := usable & (folds != fold)).any():
            data = features[rest], labels[rest], classes
            decay = _DECAY / int(rest.sum())
            layer = discriminant_layer(*data) if many else fitted_layer(*data, decay)
            logits[folds == fold] = F.linear(features[folds == fold], *layer)
    return calibrated_probabilities(logits, labels) if many else logits.softmax(1)


def own_shares(shares: Tensor, labels: Tensor) -> Tensor:
    return shares.gather(1, labels[:, None])[:, 0]


def is_suspect(shares: Tensor, labels: Tensor) -> Tensor:
    return own_shares(shares, labels) < min(_SUSPECT, _SUSPECT_OF_CHANCE / shares.shape[1])


def worth_labelling(features: Tensor, shares: Tensor, count: int) -> Tensor:
    """The ids of `count` frames that the model is unsure of, and that are unlike each other."""
    best, second = shares.topk(2).values.unbind(1)
    doubt = (1 - (best - second)).float().clamp(min=1e-6)
    unsure = doubt.argsort(descending=True, stable=True)[: _CANDIDATES * count]
    points = F.normalize(features[unsure] - features.mean(0))
    likeness, chosen = _centres(points, count, doubt[unsure]) @ points.T, []
    for row in likeness:
        chosen.append(int(row.argmax()))
        likeness[:, chosen[-1]] = -2
    return unsure[sorted(chosen)]


def _centres(points: Tensor, count: int, weights: Tensor) -> Tensor:
    """Weighted k-means, of unit `points` [N, F]."""
    if len(points) <= count:
        return points
    keys = torch.rand(len(points), generator=torch.Generator().manual_seed(0)).log() / weights
    centres = points[keys.topk(count).indices]
    for _ in range(_ROUNDS):
        nearest = (points @ centres.T).argmax(1)
        sums = (1e-6 * centres).index_add_(0, nearest, points * weights[:, None])
        centres = F.normalize(sums)
    return centres
