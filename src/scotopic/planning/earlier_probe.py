"""Decide how a run continues the linear probe of the run that `--weights` names.

A model whose backbone has always been frozen, and whose last layer began as a linear probe, stores
how many images of each class that layer has learnt from.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.splits.missing import Splits
from scotopic.options.train import TrainOptions
from scotopic.planning.recipes import EarlierProbe
from scotopic.runs.weights import is_run_path, read_earlier_model

PROBE_IMAGES = "probe_images"  # The key in the model's metadata.

# The share of the earlier images with which the probe may be fitted again. It allows for some
# that were removed since.
_MOST_IMAGES = 0.7


def stored_probe_images(weights: str | None) -> Counter[str]:
    """Count the images that the probe `weights` has learnt from, by class, if it is one."""
    if weights is None or not is_run_path(weights):
        return Counter()
    model = read_earlier_model(weights, dict)
    is_probe = PROBE_IMAGES in model.document
    return Counter(model.entry(PROBE_IMAGES, dict[str, int]) if is_probe else {})


def probe_images(train: ImageDataset, options: TrainOptions) -> Counter[str]:
    """Count the images that this run's last layer will have learnt from, if it stems from a probe.

    The result is empty if it does not, or if the backbone is trained too.
    """
    if not options.freeze:
        return Counter()
    if options.probe:
        return _by_class(train, np.ones(len(train), bool))
    if not (earlier := stored_probe_images(options.weights)):
        return Counter()
    assert options.weights is not None
    kept = Counter({name: earlier[name] for name in train.classes})
    return kept + _by_class(train, ~_seen_by(options.weights, train))


def earlier_probe(splits: Splits, weights: str | None) -> EarlierProbe | None:
    """Say how the data relates to the images of the probe `weights`. Return None if it is none.

    Classes that the data lacks do not count, since the new model drops them. Held-out images do,
    since the data may be split differently this time.
    """
    if not (earlier := stored_probe_images(weights)):
        return None
    assert weights is not None
    classes, parts = splits.train.classes, (splits.train, splits.val, splits.test)
    found = sum(int(_seen_by(weights, part).sum()) for part in parts)
    known = sum(earlier[name] for name in classes)
    return EarlierProbe(found >= _MOST_IMAGES * known, earlier.keys() >= set(classes))


def _seen_by(weights: str, train: ImageDataset) -> NDArray[np.bool_]:
    """Return a mask of the images in `train` that the run `weights` has seen."""
    seen = read_earlier_model(weights, dict).images.seen
    return seen.is_known(train) if seen else np.zeros(len(train), bool)


def _by_class(train: ImageDataset, mask: NDArray[np.bool_]) -> Counter[str]:
    return Counter(train.classes[label] for label in train.labels.numpy()[mask].tolist())
