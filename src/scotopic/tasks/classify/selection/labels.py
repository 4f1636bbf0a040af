"""Test whether an augmentation or an exposure correction would erase the class differences."""

from collections.abc import Sequence

import torch
from torch import Tensor

from scotopic.data.conditions.measured import brightness
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.options.checks import Options
from scotopic.options.noise import SHOT_NOISE
from scotopic.tasks.classify.selection.trials import (
    PLAIN,
    SmallTrials,
    Trial,
    View,
    as_given,
    darkened,
    mirrored,
)

_SURE = 3  # The number of standard errors that counts as significant.
_FEWEST = 10  # The fewest images on which a pair of classes is judged.
_SOLVED = 0.98  # The validation accuracy at which the task counts as solved.
# Accuracies between two classes that count as learnt and as not learnt.
_LEARNT, _UNLEARNT = 0.9, 0.6
# The fall in accuracy that counts as an erased label: between two classes that brightness alone
# tells apart, between any other two classes, and over all classes.
_LOSS_IF_BRIGHTNESS, _LOSS, _OVERALL_LOSS = 0.08, 0.25, 0.05
_SEPARATED = 0.95  # The chance that an image of one class is brighter than one of the other.
_SURE_OF_ANY_PAIR = 3.5  # Standard errors. It exceeds `_SURE`, because many pairs are tested.


def is_worse(hits: Tensor, other: Tensor, by: float = 0, sure: float = _SURE) -> bool:
    """Return whether the accuracy of `hits` is significantly below that of `other`.

    Both are [N], with 1 for each correct prediction on the same images. The mean gap must exceed
    `by`, and reach `sure` standard errors.
    """
    loss = other - hits
    error = (loss.square().mean() / len(loss)).sqrt()
    return bool(loss.mean() > by and loss.mean() >= sure * error)


def apart_by_brightness(train: ImageDataset) -> Tensor:
    """Return a mask [classes, classes] of the pairs that mean brightness alone tells apart."""
    means, count = brightness(train), len(train.classes)
    below = torch.zeros(count, count, dtype=torch.float64)
    for label in range(count):
        in_class = means[train.labels == label].sort().values
        ranks = (
            torch.searchsorted(in_class, means) + torch.searchsorted(in_class, means, right=True)
        ) / 2
        below[label] = train.labels.bincount(ranks.double(), count)
    sizes = train.labels.bincount(minlength=count).double()
    pairs = sizes[:, None] * sizes
    lead = (below / pairs - 0.5).abs()
    # The standard error of the Mann-Whitney U statistic, as a fraction of the pairs of images.
    error = ((sizes[:, None] + sizes + 1) / (12 * pairs)).sqrt()
    return (lead >= _SEPARATED - 0.5) & (lead >= _SURE_OF_ANY_PAIR * error)


def light_is_label(trials: SmallTrials, train: ImageDataset, treated: Options) -> bool:
    """Test whether correcting the exposure or darkening the images erases the class differences.

    Two small networks are compared: a plain one, and one trained with the `exposure` and `degrade`
    options in `treated`. The result is True if the second fails to tell apart classes that the
    first does. It must fail on its training images too, and in a longer trial, to rule out that the
    task has merely become harder.
    """
    views = [as_given, *map(darkened, (1, 2) if treated["degrade"] else ())]
    least = torch.where(apart_by_brightness(train), _LOSS_IF_BRIGHTNESS, _LOSS)

    def fails(trial: Trial) -> bool:
        plain = trials.of(PLAIN)
        lost = _lost(plain, trial, trials.val, views, least)
        return bool(lost.any() and (lost & _lost(plain, trial, trials.seen, views, least)).any())

    return fails(trials.of(treated)) and fails(trials.of(treated, long=True))


def noise_hides_label(trials: SmallTrials) -> bool:
    """Return whether training with shot noise lowers the accuracy on clean images.

    A few validation images cannot show a small loss. If they show that the plain network has solved
    the task rather than memorised it, the training images are counted too.
    """
    noisy = trials.of({"exposure": "none", "degrade": True, "corruption": SHOT_NOISE})
    plain = trials.of(PLAIN)
    solved = plain.hits(trials.val).mean() >= _SOLVED
    splits = [trials.val, trials.seen] if solved else [trials.val]
    hits, others = (torch.cat([trial.hits(split) for split in splits]) for trial in (noisy, plain))
    return is_worse(hits, others, sure=2)


def _lost(
    plain: Trial, other: Trial, split: ImageDataset, views: Sequence[View], least: Tensor
) -> Tensor:
    """Return a flat mask of the class pairs that `plain` tells apart clearly better than `other`.

    Both models are scored on `split`. There is an entry for each pair of classes, and a last one
    for the overall accuracy. `other` is averaged over the image transforms `views`. `least`
    [classes, classes] is the smallest fall in accuracy that counts for each pair.
    """
    labels, logits, view_logits = (
        split.labels,
        plain.logits(split),
        [other.logits(split, view) for view in views],
    )
    before, counts = _pairwise_accuracy(logits, labels)
    after = torch.stack([_pairwise_accuracy(scores, labels)[0] for scores in view_logits]).mean(0)
    error = ((before * (1 - before) + after * (1 - after)) / counts).sqrt()
    pairs = (before - after >= least.maximum(_SURE * error)) & (before >= _LEARNT)
    hits = (logits.argmax(1) == labels).float()
    others = torch.stack([scores.argmax(1) == labels for scores in view_logits]).float().mean(0)
    doubled = bool((1 - others).mean() > 2 * (1 - hits).mean())
    whole = doubled and is_worse(others, hits, _OVERALL_LOSS)
    return torch.cat([(pairs & (counts >= _FEWEST)).flatten(), torch.tensor([whole])])


def mirror_is_safe(trials: SmallTrials) -> bool:
    """Return whether mirroring keeps the classes, according to a small network's trial.

    The result is also False if there are too few validation images to tell.
    """
    val = trials.val
    if min(val.counts().values()) < _FEWEST / 2:
        return False
    plain = trials.of(PLAIN)
    return mirror_keeps_classes(val.labels, plain.logits(val), plain.logits(val, mirrored))


def mirror_keeps_classes(labels: Tensor, logits: Tensor, mirrored_logits: Tensor) -> bool:
    """Return whether a model labels mirrored images as well as the originals.

    The model must not have trained on mirrored images. The test says nothing about classes that it
    cannot tell apart or that have few images, so the result is then False.
    """
    if labels.bincount(minlength=logits.shape[1]).min() < _FEWEST / 2:
        return False
    if (_pairwise_accuracy(logits, labels)[0] <= _UNLEARNT).fill_diagonal_(False).any():
        return False
    hits, others = ((scores.argmax(1) == labels).float() for scores in (logits, mirrored_logits))
    classes = (labels == label for label in labels.unique())
    worse = (is_worse(others[members], hits[members], _LOSS, sure=2) for members in classes)
    return not is_worse(others, hits, sure=2) and not any(worse)


def _pairwise_accuracy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the balanced accuracy for each pair of classes, and its effective sample size.

    Both are [classes, classes]. For a pair, an image counts as correct if the logit of its own
    class exceeds that of the other.
    """
    count = logits.shape[1]
    above = (logits.gather(1, labels[:, None]) > logits).float()
    sizes = labels.bincount(minlength=count).float()
    shares = torch.zeros(count, count).index_add_(0, labels, above) / sizes[:, None]
    return (shares + shares.T) / 2, 4 / (1 / sizes[:, None] + 1 / sizes)
