"""Run a model over a split: in its real groups, or at every simulated severity."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Generic

import torch
from torch import Tensor, nn

from scotopic.data.batch import to_device
from scotopic.data.conditions.darkness import night_frames
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import has_severities, severities
from scotopic.devices.batch_size import gpu_batch_size
from scotopic.devices.device import device_for_corruption
from scotopic.devices.memory import AdaptiveBatcher
from scotopic.evaluation.eval_set import EvalSet, MapFunction
from scotopic.evaluation.scores import S, Scorer, split_by_group
from scotopic.options.data import ALL
from scotopic.options.noise import NIGHT, SENSOR
from scotopic.runs.results import SubsetScore, Summary
from scotopic.status import tracked


@dataclass(frozen=True)
class ImageEvalSet(EvalSet[ImageDataset], Generic[S]):
    """A held-out split of images, with the `scorer` that turns a model's outputs into scores."""

    scorer: Scorer[S] = field(kw_only=True)
    # Whether it is scored repeatedly. If so, corrupted images are cached where they fit.
    repeated: bool = False
    # Maps image ids to precomputed features. It is only for a set without corruptions.
    encode: Callable[[Tensor], Tensor] | None = None
    trained_grey: float | None = None  # The share of grey training images, if that is known.
    skips_severity_0: bool = False  # For a caller that has scored the images as given already.

    @cached_property
    def _kept(self) -> dict[tuple[int, int], list[tuple[str, Tensor]]]:
        """Return the cache of prepared batches, on the CPU, keyed by first id and batch size."""
        return {}

    def _keeps(self, ids: Tensor) -> bool:
        """Return whether the batch of images `ids` should be cached."""
        simulated = self.repeated and not self.by
        return bool(self.encode or (simulated and ids[-1] < self.cacheable_count(self.split.shape)))

    @cached_property
    def _halving(self) -> AdaptiveBatcher:
        """Return the helper that splits a batch into smaller ones if memory runs out."""
        return AdaptiveBatcher()

    @cached_property
    def night(self) -> Tensor:
        """Return a mask [N] of the real night frames.

        Files that are labelled with a severity may be simulated, so none of them counts.
        """
        if has_severities(self.split):
            return torch.zeros(len(self.split), dtype=torch.bool)
        return night_frames(self.split, self.trained_grey)

    def can_be_corrupted(self) -> Tensor:
        """Return a mask [N] of the images to which the simulated severities apply.

        These are the images of severity 0, or none if there is no corruption. Under `night`, night
        frames are left out, so that they are not darkened again. They are also left out under
        `sensor`, or when real groups are scored, unless every image is a night frame.
        """
        if self.suite is None:
            return torch.zeros(len(self.split), dtype=torch.bool)
        clean, names = severities(self.split) == 0, self.suite.corrupters
        if NIGHT in names or ((self.by or SENSOR in names) and not self.night.all()):
            return clean & ~self.night
        return clean

    def versions(self, ids: Tensor, images: Tensor | None = None) -> Iterator[tuple[str, Tensor]]:
        """Yield each simulated group's name, with the images `ids` corrupted for that group.

        With real groups or without corruptions, yield only the unmodified images, named "all". Pass
        `images` if they are loaded already.
        """
        images = self.split.images(ids) if images is None else images
        if self.by or self.suite is None:
            yield ALL, images
            return
        for name, severity, corrupted in self.corrupted(images, ids):
            if severity or not self.skips_severity_0:
                yield name, corrupted

    def score(self, model: nn.Module, spread: MapFunction = map) -> dict[str, S]:
        """Run `model`, and return the per-image results by group. It is left in evaluation mode."""
        versions = self.answers(model, spread)
        return versions if self.groups is None else split_by_group(versions[ALL], self.groups)

    def summarise(self, scored: Mapping[str, S]) -> Summary:
        """Summarise the per-image results by group: each group's score, the worst and the mean."""
        groups = {name: self.scorer.group_score(group) for name, group in scored.items()}
        return self.scorer.completed(self.summary(groups), scored, self.split.classes)

    def figure(self, scored: S) -> SubsetScore:
        """Return the mean of the per-image results `scored`, with its 95% interval.

        The scorer may add further measures, such as a classifier's macro-F1.
        """
        return self.scorer.figure(scored, self.split.classes)

    @torch.no_grad()
    def answers(self, model: nn.Module, spread: MapFunction = map) -> dict[str, S]:
        """Run `model` on the whole split, and return the per-image results by simulated group.

        The unmodified images come first, unless `skips_severity_0` is set. With real groups or
        without corruptions, the only key is "all". `spread` is a function like `map`, which may
        share the batches between processes. The model is left in evaluation mode.
        """
        model.eval()
        device = next(chain(model.parameters(), model.buffers())).device
        batches: Iterable[Tensor] = self.split.chunks()
        if device.type != "cpu":
            batches = torch.arange(len(self.split)).split(gpu_batch_size(self.split.shape))
        title = f"Scoring {len(self.split):,} {self.name} images"
        title += " at each severity" if self.suite and not self.by else ""
        work = partial(self._halving.map, partial(self._measure, model, device))
        parts = list(chain.from_iterable(spread(work, tracked(batches, title))))
        tables = {version: torch.cat([part[version] for part in parts], 1) for version in parts[0]}
        return {
            version: self.scorer.collect(table, self.split, self.units)
            for version, table in tables.items()
        }

    def _measure(self, model: nn.Module, device: torch.device, ids: Tensor) -> dict[str, Tensor]:
        """Run `model` on the batch of images `ids`, once for each simulated group.

        Return the scorer's table of per-image values for each group, by the names that `versions`
        gives.
        """

        def versions(images: Tensor) -> Iterator[tuple[str, Tensor]]:
            return self.versions(ids, to_device(images, device_for_corruption(device)))

        keeps, key = self._keeps(ids), (int(ids[0]), len(ids))
        middle: Iterable[tuple[str, Tensor]]
        if not keeps:
            middle = versions(self.split.images(ids))
        elif key in self._kept:
            middle = self._kept[key]
        elif self.encode:
            middle = [(ALL, self.encode(ids))]
        else:
            middle = [(name, images.cpu()) for name, images in versions(self.split.images(ids))]
        windows = [middle]
        if not self.repeated:  # Validation uses only the centre crop, as training does.
            windows += map(versions, self.split.outer_windows(ids))
        tables = {}
        for same_version in zip(*windows, strict=True):
            views = [to_device(images, device) for _, images in same_version]
            tables[same_version[0][0]] = self.scorer.measure(model, views, self.split.targets[ids])
        if keeps:  # Only now is it known that a batch of this size fits.
            self._kept[key] = list(middle)
        return tables
