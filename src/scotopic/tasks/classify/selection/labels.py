"""Whether an augmentation or a correction of the light would erase what tells classes apart."""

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

_SURE = 3  # Standard errors.
_FEWEST = 10  # Images of a pair of classes.
_SOLVED = 0.98
_LEARNT, _UNLEARNT = 0.9, 0.6  # Accuracy between two classes.
# The loss between two classes that counts as an erased label: where their brightness alone would
# tell them apart, and elsewhere. Then the same over all classes.
_LOSS_IF_BRIGHTNESS, _LOSS, _OVERALL_LOSS = 0.08, 0.25, 0.05
_SEPARATED = 0.95  # The chance that an image of one class is brighter than one of the other.
_SURE_OF_ANY_PAIR = 3.5


def is_worse(hits: Tensor, other: Tensor, by: float = 0, sure: float = _SURE) -> bool:
    """Whether `hits` [N] fall short of the `other` ones on the same images, beyond chance."""
    loss = other - hits
    error = (loss.square().mean() / len(loss)).sqrt()
    return bool(loss.mean() > by and loss.mean() >= sure * error)


def apart_by_brightness(train: ImageDataset) -> Tensor:
    """A mask [classes, classes] of the pairs that mean brightness alone tells apart."""
    means, count = brightness(train), len(train.classes)
    below = torch.zeros(count, count, dtype=torch.float64)
    for label in range(count):
        own = means[train.labels == label].sort().values
        ranks = (torch.searchsorted(own, means) + torch.searchsorted(own, means, right=True)) / 2
        below[label] = train.labels.bincount(ranks.double(), count)
    sizes = train.labels.bincount(minlength=count).double()
    pairs = sizes[:, None] * sizes
    lead = (below / pairs - 0.5).abs()
    error = ((sizes[:, None] + sizes + 1) / (12 * pairs)).sqrt()  # Of Mann and Whitney's U.
    return (lead >= _SEPARATED - 0.5) & (lead >= _SURE_OF_ANY_PAIR * error)


def light_is_label(trials: SmallTrials, train: ImageDataset, treated: Options) -> bool:
    """Whether a network that is `treated` so fails to learn what a plain one does.

    It must fail on its training images too, and in a longer trial: a hard task is no lost label.
    """
    views = [as_given, *map(darkened, (1, 2) if treated["degrade"] else ())]
    least = torch.where(apart_by_brightness(train), _LOSS_IF_BRIGHTNESS, _LOSS)

    def fails(one: Trial) -> bool:
        plain = trials.of(PLAIN)
        lost = _lost(plain, one, trials.val, views, least)
        return bool(lost.any() and (lost & _lost(plain, one, trials.seen, views, least)).any())

    return fails(trials.of(treated)) and fails(trials.of(treated, long=True))


def noise_hides_label(trials: SmallTrials) -> bool:
    """Whether a network that trains under noise does worse on clean images than a plain one.

    Few validation images cannot show a small loss. Where they show that the plain network has
    solved the task, and not learnt it by heart, the training images count too.
    """
    noisy = trials.of({"exposure": "none", "degrade": True, "corruption": SHOT_NOISE})
    plain = trials.of(PLAIN)
    splits = [trials.val] + [trials.seen] * bool(plain.hits(trials.val).mean() >= _SOLVED)
    hits, others = (torch.cat([one.hits(split) for split in splits]) for one in (noisy, plain))
    return is_worse(hits, others, sure=2)


def _lost(
    plain: Trial, other: Trial, split: ImageDataset, views: Sequence[View], least: Tensor
) -> Tensor:
    """A mask of what `other` loses: each pair of classes, and last the task as a whole."""
    labels, logits, seen = (
        split.labels,
        plain.logits(split),
        [other.logits(split, v) for v in views],
    )
    before, counts = _between_pairs(logits, labels)
    after = torch.stack([_between_pairs(one, labels)[0] for one in seen]).mean(0)
    error = ((before * (1 - before) + after * (1 - after)) / counts).sqrt()
    pairs = (before - after >= least.maximum(_SURE * error)) & (before >= _LEARNT)
    hits = (logits.argmax(1) == labels).float()
    others = torch.stack([one.argmax(1) == labels for one in seen]).float().mean(0)
    doubled = bool((1 - others).mean() > 2 * (1 - hits).mean())
    whole = doubled and is_worse(others, hits, _OVERALL_LOSS)
    return torch.cat([(pairs & (counts >= _FEWEST)).flatten(), torch.tensor([whole])])


def mirror_is_safe(trials: SmallTrials) -> bool:
    """Test mirroring with a small network that is trained from scratch."""
    val = trials.val
    if min(val.counts().values()) < _FEWEST / 2:
        return False
    plain = trials.of(PLAIN)
    return mirror_keeps_classes(val.labels, plain.logits(val), plain.logits(val, mirrored))


def mirror_keeps_classes(labels: Tensor, logits: Tensor, mirrored_logits: Tensor) -> bool:
    """Test whether a model that never saw a mirror image labels them as well as the originals.

    That shows nothing about classes that it cannot tell apart or that have few images, so those
    forbid mirroring too.
    """
    if labels.bincount(minlength=logits.shape[1]).min() < _FEWEST / 2:
        return False
    if (_between_pairs(logits, labels)[0] <= _UNLEARNT).fill_diagonal_(False).any():
        return False
    hits, others = ((scores.argmax(1) == labels).float() for scores in (logits, mirrored_logits))
    classes = (labels == label for label in labels.unique())
    worse = (is_worse(others[members], hits[members], _LOSS, sure=2) for members in classes)
    return not is_worse(others, hits, sure=2) and not any(worse)


def _between_pairs(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Balanced accuracy [classes, classes] between each two, and how many images it rests on."""
    count = logits.shape[1]
    above = (logits.gather(1, labels[:, None]) > logits).float()
    sizes = labels.bincount(minlength=count).float()
    shares = torch.zeros(count, count).index_add_(0, labels, above) / sizes[:, None]
    return (shares + shares.T) / 2, 4 / (1 / sizes[:, None] + 1 / sizes)
