"""Score a restorer on whole images: in their real groups, or at every simulated severity."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, groupby

import torch
from torch import Tensor

from scotopic.data.batch import moved
from scotopic.data.datasets.dataset import SCENE, chunk_size
from scotopic.data.datasets.groups import units_of
from scotopic.data.io.formats.stacks import lowest_of
from scotopic.devices.batch_size import gpu_batch_size
from scotopic.devices.device import corrupting_device
from scotopic.devices.memory import Halving
from scotopic.evaluation.eval_set import EvalSet, Spread
from scotopic.evaluation.intervals import mean_with_interval
from scotopic.evaluation.scores import Scored, judged, mean_score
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
from scotopic.tasks.restore.masked import masked_for, restore_masked
from scotopic.tasks.restore.model import Restorer

# By name, each with a row for each image. `id` is its place in the split.
Measures = dict[str, Tensor]

_MEASURES = {"psnr": restore.psnr, "fitted": restore.fitted_psnr, "ssim": restore.ssim}


@dataclass(frozen=True)
class PairEvalSet(EvalSet[Pairs]):
    longest: int | None = None  # Of an image with a longer side, only the centre is scored.

    def simulated(self) -> "PairEvalSet | None":
        return replace(self, by=()) if self.by and self.suite else None

    @property
    def _as_given(self) -> bool:
        return self.suite is None or bool(self.by and self.split.paired)

    @cached_property
    def _kept(self) -> dict[tuple[int, int], list[tuple[str, Tensor, Tensor]]]:
        """Validation's `versions`, by the first id and the length of each batch."""
        return {}

    @cached_property
    def _most_kept(self) -> int:
        channels, *sides = self.split.shapes.max(0).tolist()
        shape = (channels, *(min(side, self.longest or side) for side in sides))
        return 0 if self._as_given else self.worth_keeping(shape)

    @cached_property
    def _halving(self) -> Halving:
        return Halving()

    def versions(
        self, ids: Tensor, device: torch.device | str = "cpu"
    ) -> Iterator[tuple[str, Tensor, Tensor]]:
        """The inputs and targets `ids` in each simulated group, or only as they are.

        Clean images have no noise of their own, so real groups get every severity. They are
        corrupted on `device`, and come back to the CPU.
        """
        inputs, targets = self.split.images(ids, self.longest)
        if self._as_given:
            yield ALL, inputs, targets
            return
        light, rest = self.split.lit(inputs)
        for name, severity, noisy in self.corrupted(moved(light, device), ids):
            if severity or not self.by:
                yield name, noisy.cpu() + rest if severity else inputs, targets

    def outputs(self, model: Restorer, ids: Tensor, inputs: Tensor, *, full: bool = True) -> Tensor:
        """Restore a version's `inputs` as `predict` does, clipped to the range of the targets.

        Unless `full`, the search for masks and borders is skipped, to keep validation quick.
        """
        with_neighbours = self.split.depth > 1 and self.suite is None
        given = self.split.windows(ids, self.longest) if with_neighbours else inputs
        config = model.config
        outputs = (
            restore_masked(model, masked_for(config, given)) if full else model.in_tiles(given)
        )
        targets = config.targets
        top = 1 / targets.white
        return outputs.clamp_(lowest_of(targets.bits) * top, top) if targets.bits else outputs

    def chunks(self, *, full: bool) -> Iterator[Tensor]:
        return self.split.chunks()

    def _batches(self, device: torch.device, *, full: bool) -> Iterator[Tensor]:
        """The chunks; or where a GPU corrupts them, many of one shape together."""
        chunks, shapes = self.chunks(full=full), self.split.shapes.tolist()
        if self._as_given or corrupting_device(device).type == "cpu":
            yield from chunks
            return
        for shape, alike in groupby(chunks, lambda ids: shapes[ids[0]]):
            yield from torch.cat([*alike]).split(gpu_batch_size(shape))

    def measured(self, model: Restorer, ids: Tensor, *, full: bool) -> dict[str, Measures]:
        def of_a_chunk(ids: Tensor, inputs: Tensor, targets: Tensor) -> Measures:
            outputs = self.outputs(model, ids, inputs, full=full)
            return {"id": ids} | _measured(inputs, outputs, targets, full=full)

        key, found = (int(ids[0]), len(ids)), {}
        versions: Iterable[tuple[str, Tensor, Tensor]]
        versions = self._kept.get(key) or self.versions(ids, corrupting_device(model.means.device))
        if keeps := not full and ids[-1] < self._most_kept:
            versions = list(versions)
        for name, inputs, targets in versions:
            # The network needs far more memory for an image than a corruption does.
            size = max(1, chunk_size(inputs.shape[1:]) // self.split.depth)
            chunks = (one.split(size) for one in (ids, inputs, targets))
            found[name] = _joined(list(map(of_a_chunk, *chunks)))
        if keeps:  # Only now is it known that a batch of this size fits.
            self._kept[key] = list(versions)
        return found

    def details(self, measures: Measures) -> PairedMeasures | EstimatedMeasures:
        """Return the measures other than the PSNR, for a group that was scored in full."""
        details: PairedMeasures = {
            **_quality(measures, ""),
            **restore.biases(measures),
            "input": {
                "value": float(measures["input psnr"].mean()),
                **_quality(measures, "input "),
            },
            "target": {"spectrum": _bands(measures["target spectrum"])},
        }
        return details

    def score(self, model: Restorer, *, full: bool, spread: Spread = map) -> dict[str, Measures]:
        """Each group's PSNR; if `full`, the other measures too, and the inputs' own."""
        model.eval()
        parts: dict[str, list[Measures]] = {}
        work = partial(self._halving.map, partial(self.measured, model, full=full))
        batches = self._batches(model.means.device, full=full)
        for chunk in chain.from_iterable(spread(work, batches)):
            for version, found in chunk.items():
                parts.setdefault(version, []).append(found)
        whole = {version: _joined(measures) for version, measures in parts.items()}
        if self.groups is None:
            return whole
        means = {
            key: _mean([one[key] for one in whole.values()]) for key in next(iter(whole.values()))
        }
        return {
            name: {
                key: values[self.groups.ids[means["id"]] == index] for key, values in means.items()
            }
            for index, name in enumerate(self.groups.names)
        }


def _measured(inputs: Tensor, outputs: Tensor, targets: Tensor, *, full: bool) -> Measures:
    if not full:
        return {"psnr": restore.psnr(outputs, targets)}
    found = {"target spectrum": restore.spectrum(targets)}
    found |= restore.light_sums(outputs, targets, targets)
    for prefix, images in (("", outputs), ("input ", inputs)):
        found |= {prefix + name: measure(images, targets) for name, measure in _MEASURES.items()}
        found[f"{prefix}spectrum"] = restore.spectrum(images)
    return found


def _joined(parts: list[Measures]) -> Measures:
    order = torch.cat([part["id"] for part in parts]).argsort()
    return {key: torch.cat([part[key] for part in parts])[order] for key in parts[0]}


def _mean(values: list[Tensor]) -> Tensor:
    return torch.stack(values).mean(0) if values[0].is_floating_point() else values[0]


def summarise(scored: Mapping[str, Measures], eval_set: PairEvalSet) -> Summary:
    """Summarise the groups' scores. A group's `loss` is its mean squared error, with white at 1."""
    units = _units(eval_set)
    groups = {name: _group_score(measures, units) for name, measures in scored.items()}
    for name, measures in scored.items():
        if "input psnr" in measures:
            groups[name] = {**groups[name], **eval_set.details(measures)}
    return eval_set.summary(groups) | {"metric": PSNR.key}


def _group_score(measures: Measures, units: Tensor | None) -> GroupScore:
    psnr, units = measures["psnr"], None if units is None else units[measures["id"]]
    loss = float((10 ** (-psnr / 10)).mean())
    return as_group_score(mean_with_interval(psnr, PSNR.widest, units)) | {"loss": loss}


def _quality(measures: Measures, prefix: str) -> ImageQuality:
    spectrum = measures[f"{prefix}spectrum"]
    return {
        "fitted": float(measures[f"{prefix}fitted"].mean()),
        "ssim": float(measures[f"{prefix}ssim"].mean()),
        "spectrum_gap": float(
            (spectrum - measures["target spectrum"]).abs().nanmean().nan_to_num()
        ),
        "spectrum": _bands(spectrum),
    }


def _bands(spectra: Tensor) -> list[float | None]:
    return [None if value != value else round(value, 2) for value in spectra.nanmean(0).tolist()]


def sliced(
    scored: Mapping[str, Measures], eval_set: PairEvalSet, slicings: Mapping[str, Slicing]
) -> SliceResults:
    """Return the entries of `test` that give the PSNR in each slice.

    Clean images have no noise of their own, so each counts with its mean over the severities.
    """
    if not slicings:
        return {}
    if "0" in scored and eval_set.groups is None:
        is_paired = eval_set.split.paired
        scored = {name: group for name, group in scored.items() if (name == "0") == is_paired}
    ids, psnr = (torch.cat([group[key] for group in scored.values()]) for key in ("id", "psnr"))
    psnr = ids.bincount(psnr.double()) / ids.bincount()
    images = Scored(psnr, 10 ** (-psnr / 10), eval_set.split.labels, _units(eval_set))

    return asked_slice_results(slicings, images, lambda part: judged(mean_score(part, PSNR)))


def _units(eval_set: PairEvalSet) -> Tensor | None:
    return units_of(eval_set.split, SCENE) if eval_set.units is None else eval_set.units
