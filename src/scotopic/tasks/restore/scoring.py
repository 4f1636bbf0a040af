"""Score a restorer on whole images: in their real groups, or at every simulated severity."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, groupby

import torch
from torch import Tensor

from scotopic.data.batch import to_device
from scotopic.data.datasets.dataset import SCENE, chunk_size
from scotopic.data.datasets.groups import split_unit_ids
from scotopic.data.io.formats.stacks import lowest_of
from scotopic.devices.batch_size import gpu_batch_size
from scotopic.devices.device import device_for_corruption
from scotopic.devices.memory import AdaptiveBatcher
from scotopic.evaluation.eval_set import EvalSet, MapFunction
from scotopic.evaluation.intervals import mean_with_interval
from scotopic.evaluation.scores import Scored, mean_score, with_size_flag
from scotopic.evaluation.slices import Slicing, asked_slice_results
from scotopic.options.data import ALL
from scotopic.reports.metrics import PSNR
from scotopic.runs.conversions import as_group_score
from scotopic.runs.results import (
    EstimatedMeasures,
    GroupScore,
    ImageQuality,
    PairedMeasures,
    SliceResults,
    Summary,
)
from scotopic.tasks.restore import measures as restore
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.masked import mask_and_fill, restore_masked
from scotopic.tasks.restore.model import Restorer

# Each measure by its name, with one row per image. "id" holds each image's index in the split.
Measures = dict[str, Tensor]

_MEASURES = {"psnr": restore.psnr, "fitted": restore.fitted_psnr, "ssim": restore.ssim}


@dataclass(frozen=True)
class PairEvalSet(EvalSet[Pairs]):
    """A validation or test split whose outputs are scored against clean targets.

    The inputs are real ones, or are simulated from the images at each severity of a corruption.
    """

    # If set, larger images are cropped centrally to this many pixels each way.
    longest: int | None = None

    def simulated(self) -> "PairEvalSet | None":
        """Return this evaluation set grouped by simulated severity instead of by its own groups.

        Return None unless it has both groups of its own and a simulated corruption.
        """
        return replace(self, by=()) if self.by and self.suite else None

    @property
    def _as_given(self) -> bool:
        """Return whether the inputs are scored as they are, without simulated corruption."""
        return self.suite is None or bool(self.by and self.split.paired)

    @cached_property
    def _cached_versions(self) -> dict[tuple[int, int], list[tuple[str, Tensor, Tensor]]]:
        """Return the cache of validation's `versions`, by each batch's first id and length."""
        return {}

    @cached_property
    def _most_cached(self) -> int:
        """Return the number of images whose corrupted versions may be cached between epochs."""
        channels, *sides = self.split.shapes.max(0).tolist()
        shape = (channels, *(min(side, self.longest or side) for side in sides))
        return 0 if self._as_given else self.cacheable_count(shape)

    @cached_property
    def _halving(self) -> AdaptiveBatcher:
        """Return the helper that halves a batch when the device runs out of memory."""
        return AdaptiveBatcher()

    def versions(
        self, ids: Tensor, device: torch.device | str = "cpu"
    ) -> Iterator[tuple[str, Tensor, Tensor]]:
        """Yield the name, inputs and targets of each version of the images `ids`.

        A version is one simulated severity of a corruption. Without simulation, the only version is
        the images as they are. Clean images have no noise of their own, so with real groups they
        get every severity above 0. Images are corrupted on `device`, and returned on the CPU.
        """
        inputs, targets = self.split.images(ids, self.longest)
        if self._as_given:
            yield ALL, inputs, targets
            return
        light, rest = self.split.lit(inputs)
        for name, severity, noisy in self.corrupted(to_device(light, device), ids):
            if severity or not self.by:
                yield name, noisy.cpu() + rest if severity else inputs, targets

    def outputs(self, model: Restorer, ids: Tensor, inputs: Tensor, *, full: bool = True) -> Tensor:
        """Restore the `inputs` of the images `ids` as `predict` does, and return the outputs.

        They are clipped to the range of the targets' type. Unless `full` is true, the search for
        masks and borders is skipped, to keep validation quick.
        """
        with_neighbours = self.split.depth > 1 and self.suite is None
        model_inputs = self.split.windows(ids, self.longest) if with_neighbours else inputs
        config = model.config
        outputs = (
            restore_masked(model, mask_and_fill(config, model_inputs))
            if full
            else model.in_tiles(model_inputs)
        )
        targets = config.targets
        top = 1 / targets.white
        return outputs.clamp_(lowest_of(targets.bits) * top, top) if targets.bits else outputs

    def chunks(self, *, full: bool) -> Iterator[Tensor]:
        """Yield the ids of the images to score, in small chunks of one shape.

        All images are included. `full` matters only to subclasses.
        """
        return self.split.chunks()

    def _batches(self, device: torch.device, *, full: bool) -> Iterator[Tensor]:
        """Yield batches of ids to score: the `chunks`, or larger ones if a GPU corrupts them."""
        chunks, shapes = self.chunks(full=full), self.split.shapes.tolist()
        if self._as_given or device_for_corruption(device).type == "cpu":
            yield from chunks
            return
        for shape, alike in groupby(chunks, lambda ids: shapes[ids[0]]):
            yield from torch.cat([*alike]).split(gpu_batch_size(shape))

    def measured(self, model: Restorer, ids: Tensor, *, full: bool) -> dict[str, Measures]:
        """Restore the images `ids`, and return their per-image scores for each simulated severity.

        Without a simulated corruption, the only key is `ALL`. Unless `full` is true, only the PSNR
        is measured.
        """

        def measure_chunk(ids: Tensor, inputs: Tensor, targets: Tensor) -> Measures:
            outputs = self.outputs(model, ids, inputs, full=full)
            return {"id": ids} | _measure_images(inputs, outputs, targets, full=full)

        key, by_version = (int(ids[0]), len(ids)), {}
        versions: Iterable[tuple[str, Tensor, Tensor]]
        versions = self._cached_versions.get(key) or self.versions(
            ids, device_for_corruption(model.means.device)
        )
        if should_cache := not full and ids[-1] < self._most_cached:
            versions = list(versions)
        for name, inputs, targets in versions:
            # The network needs far more memory for an image than a corruption does.
            size = max(1, chunk_size(inputs.shape[1:]) // self.split.depth)
            chunks = (tensor.split(size) for tensor in (ids, inputs, targets))
            by_version[name] = _concatenate(list(map(measure_chunk, *chunks)))
        if should_cache:  # The batch is cached only here, once it is known to fit in memory.
            self._cached_versions[key] = list(versions)
        return by_version

    def details(self, measures: Measures) -> PairedMeasures | EstimatedMeasures:
        """Return the measures other than the PSNR, for a group that was scored in full."""
        details: PairedMeasures = {
            **_quality(measures, ""),
            **restore.biases(measures),
            "input": {
                "value": float(measures["input psnr"].mean()),
                **_quality(measures, "input "),
            },
            "target": {"spectrum": _mean_spectrum(measures["target spectrum"])},
        }
        return details

    def score(
        self, model: Restorer, *, full: bool, spread: MapFunction = map
    ) -> dict[str, Measures]:
        """Score `model` on the split, and return each group's per-image measures.

        These are the PSNR alone, or with `full` also the other measures and those of the unrestored
        inputs. `spread` works like `map`, and may share the batches between processes. The groups
        are the data's own, with each image averaged over any simulated severities. If the data has
        none, each severity is a group. The model is left in evaluation mode.
        """
        model.eval()
        parts: dict[str, list[Measures]] = {}
        work = partial(self._halving.map, partial(self.measured, model, full=full))
        batches = self._batches(model.means.device, full=full)
        for chunk in chain.from_iterable(spread(work, batches)):
            for version, chunk_measures in chunk.items():
                parts.setdefault(version, []).append(chunk_measures)
        by_version = {version: _concatenate(measures) for version, measures in parts.items()}
        if self.groups is None:
            return by_version
        means = {
            key: _mean([version_measures[key] for version_measures in by_version.values()])
            for key in next(iter(by_version.values()))
        }
        return {
            name: {
                key: values[self.groups.ids[means["id"]] == index] for key, values in means.items()
            }
            for index, name in enumerate(self.groups.names)
        }


def _measure_images(inputs: Tensor, outputs: Tensor, targets: Tensor, *, full: bool) -> Measures:
    """Measure the outputs' PSNR, and with `full` every measure of both outputs and inputs."""
    if not full:
        return {"psnr": restore.psnr(outputs, targets)}
    measures = {"target spectrum": restore.spectrum(targets)}
    measures |= restore.light_sums(outputs, targets, targets)
    for prefix, images in (("", outputs), ("input ", inputs)):
        measures |= {prefix + name: measure(images, targets) for name, measure in _MEASURES.items()}
        measures[f"{prefix}spectrum"] = restore.spectrum(images)
    return measures


def _concatenate(parts: list[Measures]) -> Measures:
    """Concatenate the measures of several batches, sorted by image id."""
    order = torch.cat([part["id"] for part in parts]).argsort()
    return {key: torch.cat([part[key] for part in parts])[order] for key in parts[0]}


def _mean(values: list[Tensor]) -> Tensor:
    """Average one measure over the versions. Integer ids are the same in all, and are kept."""
    return torch.stack(values).mean(0) if values[0].is_floating_point() else values[0]


def summarise(scored: Mapping[str, Measures], eval_set: PairEvalSet) -> Summary:
    """Summarise per-image measures as each group's mean PSNR with its confidence interval.

    A group's `loss` is its mean squared error, in units where white is 1.
    """
    units = _independent_units(eval_set)
    groups = {name: _group_score(measures, units) for name, measures in scored.items()}
    for name, measures in scored.items():
        if "input psnr" in measures:
            groups[name] = {**groups[name], **eval_set.details(measures)}
    return eval_set.summary(groups) | {"metric": PSNR.key}


def _group_score(measures: Measures, units: Tensor | None) -> GroupScore:
    """Return a group's mean PSNR, confidence interval and mean squared error.

    `units` gives each image's scene. Images of one scene do not count as independent.
    """
    psnr, units = measures["psnr"], None if units is None else units[measures["id"]]
    loss = float((10 ** (-psnr / 10)).mean())
    return as_group_score(mean_with_interval(psnr, PSNR.widest, units)) | {"loss": loss}


def _quality(measures: Measures, prefix: str) -> ImageQuality:
    """Average the fitted PSNR, SSIM and spectrum of the outputs, or of the inputs.

    `prefix` is "" for the outputs and "input " for the inputs.
    """
    spectrum = measures[f"{prefix}spectrum"]
    return {
        "fitted": float(measures[f"{prefix}fitted"].mean()),
        "ssim": float(measures[f"{prefix}ssim"].mean()),
        "spectrum_gap": float(
            (spectrum - measures["target spectrum"]).abs().nanmean().nan_to_num()
        ),
        "spectrum": _mean_spectrum(spectrum),
    }


def _mean_spectrum(spectra: Tensor) -> list[float | None]:
    """Average the images' spectra into a list for JSON, with None for a band without a value."""
    return [None if value != value else round(value, 2) for value in spectra.nanmean(0).tolist()]


def score_slices(
    scored: Mapping[str, Measures], eval_set: PairEvalSet, slicings: Mapping[str, Slicing]
) -> SliceResults:
    """Compute the mean PSNR of each slice of the test images, as entries for the test results.

    A slice is the images that share a value of a `--report-by` column. Under simulated noise, a
    clean image counts with its mean over the severities, and a real pair with its uncorrupted
    score.
    """
    if not slicings:
        return {}
    if "0" in scored and eval_set.groups is None:
        is_paired = eval_set.split.paired
        scored = {name: group for name, group in scored.items() if (name == "0") == is_paired}
    ids, psnr = (torch.cat([group[key] for group in scored.values()]) for key in ("id", "psnr"))
    psnr = ids.bincount(psnr.double()) / ids.bincount()
    images = Scored(psnr, 10 ** (-psnr / 10), eval_set.split.labels, _independent_units(eval_set))

    return asked_slice_results(
        slicings, images, lambda part: with_size_flag(mean_score(part, PSNR))
    )


def _independent_units(eval_set: PairEvalSet) -> Tensor | None:
    """Return an id for each image that is shared by images that are not independent, or None.

    Confidence intervals count the images with one id as a single observation. By default, the id is
    that of the image's scene.
    """
    return split_unit_ids(eval_set.split, SCENE) if eval_set.units is None else eval_set.units
