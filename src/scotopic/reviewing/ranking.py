"""Rank labels by how likely they are to be wrong, and unlabelled frames by their usefulness."""

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.reviewing.discriminant import calibrated_probabilities, discriminant_layer
from scotopic.training.probe.logistic import fitted_layer, neighbours_votes

_FOLDS = 5
_DECAY = 0.5  # The weight decay is this divided by the number of images.
# Each of logistic regression's many iterations costs images × classes, so beyond this it is slow.
_MOST_LOGISTIC_CLASSES = 100
_NEIGHBOURS, _NEIGHBOUR_WEIGHT = 10, 0.1  # How many neighbours vote, and their vote's weight.
# A label is suspect if its probability is below `_SUSPECT`, and also below `_SUSPECT_OF_CHANCE`
# divided by the number of classes.
_SUSPECT, _SUSPECT_OF_CHANCE = 0.2, 0.6
_CANDIDATES = 3  # The number of uncertain frames considered for each one that is chosen.
_ROUNDS = 10


def likely_classes(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Estimate each image's class probabilities [N, classes] from the other images' labels.

    They are cross-validated twice, the second time without the labels that the first found suspect,
    and then blended with a vote of the nearest neighbours.
    """
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    folds = order[labels[order].argsort(stable=True)].argsort() % _FOLDS
    probabilities = _cross_validated(
        features, labels, classes, folds, torch.ones(len(labels)).bool()
    )
    sound = ~is_suspect(probabilities, labels)
    sound |= ~torch.isin(labels, labels[sound])  # No class may vanish.
    probabilities = _cross_validated(features, labels, classes, folds, sound)
    votes = neighbours_votes(None, features, F.one_hot(labels, classes).float(), _NEIGHBOURS)
    return probabilities.lerp_(votes, _NEIGHBOUR_WEIGHT)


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


def label_probabilities(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Return the probability [N] that each image's own label has."""
    return probabilities.gather(1, labels[:, None])[:, 0]


def is_suspect(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Return a mask [N] of the images whose own label has a very low probability."""
    return label_probabilities(probabilities, labels) < min(
        _SUSPECT, _SUSPECT_OF_CHANCE / probabilities.shape[1]
    )


def worth_labelling(features: Tensor, probabilities: Tensor, count: int) -> Tensor:
    """Return the indices of up to `count` varied frames that the model is unsure of.

    `features` [N, F] and `probabilities` [N, classes] are the model's outputs. The frames with the
    smallest gap between their two likeliest classes are clustered, and one is taken for each
    cluster.
    """
    best, second = probabilities.topk(2).values.unbind(1)
    uncertainty = (1 - (best - second)).float().clamp(min=1e-6)
    unsure = uncertainty.argsort(descending=True, stable=True)[: _CANDIDATES * count]
    points = F.normalize(features[unsure] - features.mean(0))
    similarity, chosen = _centres(points, count, uncertainty[unsure]) @ points.T, []
    for row in similarity:
        chosen.append(int(row.argmax()))
        similarity[:, chosen[-1]] = -2
    return unsure[sorted(chosen)]


def _centres(points: Tensor, count: int, weights: Tensor) -> Tensor:
    """Return `count` cluster centres of the unit vectors `points` [N, F], by weighted k-means."""
    if len(points) <= count:
        return points
    keys = torch.rand(len(points), generator=torch.Generator().manual_seed(0)).log() / weights
    centres = points[keys.topk(count).indices]
    for _ in range(_ROUNDS):
        nearest = (points @ centres.T).argmax(1)
        sums = (1e-6 * centres).index_add_(0, nearest, points * weights[:, None])
        centres = F.normalize(sums)
    return centres
