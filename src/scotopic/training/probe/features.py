"""Compute and cache a frozen backbone's features, for the original and the degraded images."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import suite_for
from scotopic.data.batch import to_device
from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.data.datasets.groups import split_unit_column, split_unit_ids
from scotopic.data.splits.samples import stable_order
from scotopic.devices.batch_size import gpu_batch_size
from scotopic.devices.precision import autocast_in
from scotopic.errors import abbreviated_list
from scotopic.evaluation.outputs import can_be_darkened
from scotopic.models.image_model import ImageModel
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.noise import NIGHT, corruption_names
from scotopic.options.train import TrainOptions
from scotopic.status import tracked
from scotopic.training.probe.fitting import Examples

_FEWEST_DEGRADED, _MOST_DEGRADED = 400, 2000  # Limits on the number of degraded images.
_INFRARED_SHARE = 0.5
_MIXED = "as mixed"


class ImageView(NamedTuple):
    """A version of some of a split's images, such as the originals or darkened copies.

    `ids` holds their indices in the split, and the function `images` produces their pixels.
    """

    name: str  # Views of the same name must show an image in the same way.
    ids: Tensor
    images: Callable[[Tensor], Tensor]  # Maps indices to images.


def given_view(split: ImageDataset, mixed: Callable[[Tensor], Tensor] | None = None) -> ImageView:
    """Return an `ImageView` of all images of `split`, without random degrading.

    The images are unchanged, unless the function `mixed` is given. It maps indices to the images
    with their fixed corruption from --mix.
    """
    name = _MIXED if mixed else "as given"
    return ImageView(name, torch.arange(len(split)), mixed or split.images)


def degraded_count(images: int) -> int:
    """Return how many images the probe also sees degraded, for a training set of size `images`."""
    return min(images, _MOST_DEGRADED, max(_FEWEST_DEGRADED, images // 4))


def degraded_view(split: ImageDataset, options: TrainOptions) -> ImageView | None:
    """Return an `ImageView` of corrupted copies of some well-lit images, at random severities.

    Under `night`, half of them are shown as an infrared camera would show them: grey, but not dark.
    The noise is seeded by an image's pixels, so it is the same in every sample and for every seed.
    Returns None if the run has no corruption, uses --mix, or has no well-lit images.
    """
    suite, order = suite_for(options.flat(), split.shape), stable_order(split)
    if (
        suite is None
        or options.mix != "none"
        or not len(lit := order[can_be_darkened(split)[order]])
    ):
        return None
    keys = torch.from_numpy(split.facts["digest"].astype(np.int64))
    # With --night-camera, the corruption already has the measured fraction of grey frames.
    has_infrared = list(suite.corrupters) == [NIGHT] and not options.night_camera
    infrared_share = _INFRARED_SHARE if has_infrared and split.shape[0] == 3 else 0

    def images(ids: Tensor) -> Tensor:
        streams = Streams.of(keys[ids], 0, "linear probe")
        severities = 1 + (streams.fork("severity").uniform() * (SEVERITIES - 1)).long()
        infrared = streams.fork("infrared").uniform(1, 1, 1) < infrared_share
        grey = (original := split.images(ids)).mean(1, keepdim=True)
        degraded = suite(original, suite.draw(streams.fork("kind")), severities, streams)
        return torch.where(infrared, grey, degraded)

    corruptions = abbreviated_list(corruption_names(options.corruption))
    name = f"under {'fitted ' if options.night_camera else ''}{corruptions}"
    return ImageView(name, lit[: degraded_count(len(split))], images)


@torch.no_grad()
def features_of(model: ImageModel, options: TrainOptions, images: Tensor) -> Tensor:
    """Return float32 features [N, F] on the CPU, computed in the run's precision.

    These are the backbone's features of `images` [N, C, H, W], on the run's device.
    """
    with autocast_in(options.precision, options.device):
        return model.features(to_device(images, options.device)).float().cpu()


class FeatureCache:
    """A cache of backbone features, by network, view and image.

    Model selection fills it, and training reuses it.
    """

    def __init__(self) -> None:
        self._known: dict[str, dict[int, Tensor]] = defaultdict(dict)

    def features(
        self, model: ImageModel, options: TrainOptions, split: ImageDataset, view: ImageView
    ) -> Tensor:
        """Return the backbone's features [N, F] of the images in `view`, computing any not cached.

        The backbone must have its initial weights, since the weights are not part of the cache key.
        """
        config = model.config
        query = model.get_parameter("network.query").tolist() if config.attention else None
        network = (config.model, config.network_shape, config.exposure, config.mean, query)
        known = self._known[repr((*network, config.mask_overlays, options.precision, view.name))]
        # Under --mix poisson two copies of a picture get different noise.
        identities = split.facts["digest"] if view.name != _MIXED else split.rows
        keys = dict(zip(view.ids.tolist(), identities[view.ids.numpy()].tolist(), strict=True))
        missing = [index for index, key in keys.items() if key not in known]
        batch_size = (chunk_size if options.device == "cpu" else gpu_batch_size)(
            max(split.shape, config.network_shape, key=np.prod)
        )
        batches = torch.tensor(missing).split(batch_size) if missing else ()
        title = f"Computing the {config.model} features of {len(missing):,} images {view.name}"
        for ids in tracked(batches, title):
            computed = features_of(model, options, view.images(ids))
            known.update(zip((keys[index] for index in ids.tolist()), computed, strict=True))
        return torch.stack([known[keys[index]] for index in view.ids.tolist()])

    def examples(
        self, model: ImageModel, options: TrainOptions, split: ImageDataset, views: list[ImageView]
    ) -> Examples:
        """Return the features and labels of all `views`, as the rows to fit a linear probe to.

        The first view counts as the original images, and any other as degraded.
        """
        ids = torch.cat([view.ids for view in views])
        features = torch.cat([self.features(model, options, split, view) for view in views])
        degraded = torch.arange(len(ids)) >= len(views[0].ids)
        return Examples(features, split.labels[ids], related_units(split, options)[ids], degraded)


def related_units(split: ImageDataset, options: TrainOptions) -> Tensor:
    """Return an id [N] for each image, which is the same for images that must stay in one split.

    Examples are the frames of one sequence, or images with the same value in the --split-by column.
    If there are no such groups, each image has its own id.
    """
    units = split_unit_ids(split, split_unit_column(split, options.split_by))
    return torch.arange(len(split)) if units is None else units
