"""Load a dataset as the in-memory tensors that the study's trials train on."""

import torch
import torch.nn.functional as F

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data
from scotopic.data.datasets.sources import Source
from scotopic.data.splits.holdout import ranks_in_class
from scotopic.data.splits.missing import check_classes, match_classes, with_missing_splits
from scotopic.studies.regularization.trial import Examples


def load_examples(data: Data, per_class: int | None, device: str) -> tuple[Examples, Examples, str]:
    """Load `data`, and return its training and test examples and a fingerprint of both.

    `per_class` limits the number of training images of each class. If the data has no test split,
    one is held out from the training images.
    """
    source = Source.of(data, LoadContext(progress=True))
    splits = source.read(source.suggested_shape())
    check_classes(splits["train"])
    if "test" not in splits:
        splits = with_missing_splits(splits | {"val": splits["train"]}, 0, None)
    train, test = (
        splits["train"],
        match_classes(splits["test"], splits["train"].classes, "test", source.context),
    )
    if per_class:
        train = train.subset(ranks_in_class(train.labels, 0, "per class")[0] < per_class)
    return _tensors(train, device), _tensors(test, device), train.fingerprint() + test.fingerprint()


def _tensors(split: ImageDataset, device: str) -> Examples:
    """Return all images of `split` and their one-hot targets, on `device`."""
    targets = F.one_hot(split.labels, len(split.classes)).float()
    return split.images(torch.arange(len(split))).to(device), targets.to(device)
