"""What a network makes of images, as the steps after training need it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite
from scotopic.data.batch import moved
from scotopic.data.conditions.darkness import dark_frames
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import severities
from scotopic.devices.precision import autocast_in
from scotopic.models.image_model import ImageModel
from scotopic.models.pretrained import head_of
from scotopic.options.corruptions import SEVERITIES
from scotopic.status import tracked

View = Callable[[Tensor, Tensor], Tensor]  # From images and their ids.


class Outputs(NamedTuple):
    """Each [N, ...] on the CPU."""

    logits: Tensor
    features: Tensor
    light: Tensor
    structure: Tensor
    labels: Tensor

    def where(self, keep: Tensor) -> "Outputs":
        return Outputs(*(one[keep] for one in self))

    def class_means(self) -> Tensor:
        """Of the features: [classes, F]."""
        classes = self.logits.shape[1]
        sums = self.features.new_zeros(classes, self.features.shape[1])
        counts = self.labels.bincount(minlength=classes).clamp(min=1)
        return sums.index_add_(0, self.labels, self.features) / counts[:, None]


def together(*parts: Outputs) -> Outputs:
    return Outputs(*map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def outputs_of(
    model: ImageModel, split: ImageDataset, precision: str = "float32", view: View | None = None
) -> Outputs:
    """The logits are the network's own, without calibration."""
    device = model.mean.device

    def part(ids: Tensor) -> Outputs:
        images = view(split.images(ids), ids) if view else split.images(ids)
        with autocast_in(precision, device):
            found = model.with_features(moved(images, device))
        logits, features = (one.float().cpu() for one in found)
        return Outputs(logits, features, *model.light_and_structure(images), split.labels[ids])

    return together(*map(part, tracked(split.chunks(), f"Running {len(split):,} images")))


@torch.no_grad()
def outputs_from(model: ImageModel, split: ImageDataset, features: Tensor) -> Outputs:
    """From the `features` that a frozen `dinov2` has computed already."""
    batches = map(split.images, split.chunks())
    measured = map(model.light_and_structure, batches)
    light, structure = map(torch.cat, zip(*measured, strict=True))
    logits = head_of(model.network)(features.to(model.mean.device)).cpu()
    return Outputs(logits, features, light, structure, split.labels)


def is_lit(split: ImageDataset) -> Tensor:
    """Return a mask of the images that can be darkened. The others are dark already."""
    return (severities(split) == 0) & ~dark_frames(split)


def lit_images(split: ImageDataset) -> ImageDataset:
    return split.subset(is_lit(split))


def degrading(suite: Suite, seed: int, turn: int = 0) -> View:
    """The severities from 1 in turn, under any of the `suite`."""

    def view(images: Tensor, ids: Tensor) -> Tensor:
        streams = Streams.of(ids, seed, "trust", turn)
        wanted = 1 + (ids + turn) % (SEVERITIES - 1)
        return suite(images, suite.draw(streams.fork("kind")), wanted, streams)

    return view
