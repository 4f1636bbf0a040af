"""Collect a network's logits and features, for calibration, self-training and review."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite
from scotopic.data.batch import to_device
from scotopic.data.conditions.darkness import dark_frames
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import severities
from scotopic.devices.precision import autocast_in
from scotopic.models.image_model import ImageModel
from scotopic.models.pretrained import head_of
from scotopic.options.corruptions import SEVERITIES
from scotopic.status import tracked

View = Callable[[Tensor, Tensor], Tensor]  # Transforms a batch of images, given their ids.


class Outputs(NamedTuple):
    """A network's logits and features for N images, on the CPU, with facts about the images.

    `light` is each image's mean brightness. `structure` is the share of its variance that lies
    between large blocks, which is near 0 for a blank frame or pure noise.
    """

    logits: Tensor
    features: Tensor
    light: Tensor
    structure: Tensor
    labels: Tensor

    def where(self, keep: Tensor) -> "Outputs":
        """Return the rows that the mask or the indices `keep` select."""
        return Outputs(*(tensor[keep] for tensor in self))

    def class_means(self) -> Tensor:
        """Return the mean feature vector of each class, [classes, F]."""
        classes = self.logits.shape[1]
        sums = self.features.new_zeros(classes, self.features.shape[1])
        counts = self.labels.bincount(minlength=classes).clamp(min=1)
        return sums.index_add_(0, self.labels, self.features) / counts[:, None]


def concatenate_outputs(*parts: Outputs) -> Outputs:
    """Concatenate the outputs for several sets of images."""
    return Outputs(*map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def outputs_of(
    model: ImageModel, split: ImageDataset, precision: str = "float32", view: View | None = None
) -> Outputs:
    """Run `model` on all of `split`, and return its uncalibrated logits and its features.

    `view`, if given, transforms each batch of images first.
    """
    device = model.mean.device

    def part(ids: Tensor) -> Outputs:
        images = view(split.images(ids), ids) if view else split.images(ids)
        with autocast_in(precision, device):
            results = model.with_features(to_device(images, device))
        logits, features = (tensor.float().cpu() for tensor in results)
        return Outputs(logits, features, *model.light_and_structure(images), split.labels[ids])

    return concatenate_outputs(
        *map(part, tracked(split.chunks(), f"Running {len(split):,} images"))
    )


@torch.no_grad()
def outputs_from(model: ImageModel, split: ImageDataset, features: Tensor) -> Outputs:
    """Build the outputs for `split` from `features` that a frozen backbone has already computed."""
    batches = map(split.images, split.chunks())
    measured = map(model.light_and_structure, batches)
    light, structure = map(torch.cat, zip(*measured, strict=True))
    logits = head_of(model.network)(features.to(model.mean.device)).cpu()
    return Outputs(logits, features, light, structure, split.labels)


def can_be_darkened(split: ImageDataset) -> Tensor:
    """Return a mask of the images that can be darkened. The others are dark already."""
    return (severities(split) == 0) & ~dark_frames(split)


def lit_images(split: ImageDataset) -> ImageDataset:
    """Return the images of `split` that are not dark or corrupted already."""
    return split.subset(can_be_darkened(split))


def degrading(suite: Suite, seed: int, turn: int = 0) -> View:
    """Return a function of (images, ids) that applies a random corruption from `suite` to each.

    The severities from 1 up are assigned to the images in rotation. A different `turn` gives each
    image another severity and other noise.
    """

    def view(images: Tensor, ids: Tensor) -> Tensor:
        streams = Streams.of(ids, seed, "trust", turn)
        image_severities = 1 + (ids + turn) % (SEVERITIES - 1)
        return suite(images, suite.draw(streams.fork("kind")), image_severities, streams)

    return view
