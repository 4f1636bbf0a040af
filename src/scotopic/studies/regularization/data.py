"""A data set as the tensors that the trials train on."""

import torch
import torch.nn.functional as F

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data
from scotopic.data.datasets.sources import Source
from scotopic.data.splits.holdout import ranks_in_class
from scotopic.data.splits.missing import check_classes, matched, with_missing_splits
from scotopic.studies.regularization.trial import Examples


def examples_of(data: Data, per_class: int | None, device: str) -> tuple[Examples, Examples, str]:
    """The training and test examples, and a fingerprint of both."""
    source = Source.of(data, LoadContext(progress=True))
    found = source.read(source.own_shape())
    check_classes(found["train"])
    if "test" not in found:
        found = with_missing_splits(found | {"val": found["train"]}, 0, None)
    train, test = (
        found["train"],
        matched(found["test"], found["train"].classes, "test", source.context),
    )
    if per_class:
        train = train.subset(ranks_in_class(train.labels, 0, "per class")[0] < per_class)
    return _tensors(train, device), _tensors(test, device), train.fingerprint() + test.fingerprint()


def _tensors(split: ImageDataset, device: str) -> Examples:
    targets = F.one_hot(split.labels, len(split.classes)).float()
    return split.images(torch.arange(len(split))).to(device), targets.to(device)
