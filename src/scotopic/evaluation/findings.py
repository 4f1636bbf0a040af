"""Score a model on the test images: unmodified, at each severity, and by group and slice."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, Self, TypeVar

import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import Streams
from scotopic.evaluation.eval_set import FULL_TEST
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.intervals import accuracy
from scotopic.evaluation.light import by_light
from scotopic.evaluation.scores import S, is_too_small, means, split_by_group
from scotopic.evaluation.slices import Slicing, slice_figures
from scotopic.models.calibrator import trust_of
from scotopic.models.dinov2 import FeatureNetwork
from scotopic.models.trust import HeldOutAccuracy
from scotopic.options.data import ALL, NONE
from scotopic.options.models import has_published_weights
from scotopic.options.noise import NIGHT, corruption_names
from scotopic.options.train import TrainOptions
from scotopic.runs.conversions import as_detailed_score, as_full_summary, as_group_score
from scotopic.runs.results import Breakdown, FullSummary, GroupScore, SubsetScore, TrainingCounts

T = TypeVar("T")

SIMULATED_SAMPLE = 100  # The number of test images on which a slow model gets the simulated night.


class Focus(NamedTuple, Generic[S]):
    """The slice or group that a report examines in detail, with its per-image results.

    `by` names the slicing that it belongs to, and is None for a group.
    """

    by: str | None
    name: str
    answers: S


@dataclass(frozen=True)
class Findings(Generic[S]):
    """A model's per-image test results, on the unmodified images and at each simulated severity."""

    eval_set: ImageEvalSet[S]  # All test images, as given. It has a suite if any were corrupted.
    slicings: Mapping[str, Slicing]
    as_given: S
    simulated_set: ImageEvalSet[S] | None  # The images that were corrupted.
    simulated: dict[str, S]  # Their results by simulated group. "0" is the unmodified images.
    # The accuracy on held-out images of the same data, measured during calibration.
    held_out: HeldOutAccuracy | None = None

    @classmethod
    def of(
        cls,
        model: nn.Module,
        eval_set: ImageEvalSet[S],
        slicings: Mapping[str, Slicing],
        corrupted: Tensor | None = None,
    ) -> Self:
        """Run `model` on the test images of `eval_set`, and return its per-image results.

        All images are scored unmodified, and those in the mask `corrupted` [N] also at every
        simulated severity. By default, that is every image that can be corrupted. `slicings` are
        the ways in which the report divides the images, such as by brightness.
        """
        corrupted = eval_set.can_be_corrupted() if corrupted is None else corrupted
        plain = replace(eval_set, suite=None)
        as_given = plain.answers(model)[ALL]
        if not corrupted.any():
            return cls(plain, slicings, as_given, None, {})
        subset = replace(eval_set, split=eval_set.split.subset(corrupted), by=())
        severities = replace(subset, skips_severity_0=True).answers(model)
        return cls(eval_set, slicings, as_given, subset, {"0": as_given[corrupted], **severities})

    @classmethod
    def of_run(
        cls,
        model: nn.Module,
        eval_set: ImageEvalSet[S],
        slicings: Mapping[str, Slicing],
        options: TrainOptions,
    ) -> Self:
        """Score a model at the end of its training, with less simulation if it is a slow one.

        With a pretrained network, five more passes over the test images would cost more than the
        rest of the run. So the default night is skipped if there are enough real night frames,
        and is otherwise simulated on a sample. `evaluate` always simulates in full.
        """
        config = getattr(model, "config", None)
        eval_set = replace(eval_set, trained_grey=getattr(config, "grey_share", None))
        corrupted = eval_set.can_be_corrupted()
        pretrained = has_published_weights(options.model) and options.weights != NONE
        if pretrained and corruption_names(options.corruption) == (NIGHT,) and not FULL_TEST.get():
            most = 0 if _has_enough_night_frames(eval_set) else SIMULATED_SAMPLE
            corrupted = _random_subset(corrupted, most, eval_set.seed)
        with ExitStack() as stack:
            if isinstance(network := getattr(model, "network", None), FeatureNetwork):
                stack.enter_context(network.testing_in(options.precision))
            findings = cls.of(model, eval_set, slicings, corrupted)
        trust = trust_of(model)
        return replace(findings, held_out=trust.held_out if trust else None)

    @property
    def simulated_beside_real(self) -> dict[str, S]:
        """Return the simulated groups' results if there are real groups too, and otherwise {}."""
        return self.simulated if self.eval_set.by else {}

    @cached_property
    def groups(self) -> dict[str, S]:
        """Return the results by real group, or else by simulated group, or else as one group."""
        if self.eval_set.groups:
            return split_by_group(self.as_given, self.eval_set.groups)
        return self.simulated or {ALL: self.as_given}

    @cached_property
    def slices(self) -> dict[str, dict[str, S]]:
        """Return the results in each slice, by the name of the slicing and then of the slice."""
        return {
            by: split_by_group(self.as_given, slicing.slices)
            for by, slicing in self.slicings.items()
        }

    @cached_property
    def focus(self) -> Focus[S]:
        """Return the slice or group with the lowest score, for the report to examine.

        If the user requested slices, this is the worst of those and of the real groups that is
        large enough to judge. Otherwise it is the worst group.
        """
        groups = [Focus(None, *item) for item in reversed(self.groups.items())]
        requested = [
            Focus(by, *item)
            for by, slices in self.slices.items()
            for item in slices.items()
            if self.slicings[by].asked
        ]
        real = (groups if self.eval_set.by else []) + requested if requested else []
        large_enough = [
            focus for focus in real if not self.eval_set.figure(focus.answers)["too_small"]
        ]
        return min(large_enough or groups, key=lambda focus: float(focus.answers.scores.mean()))

    def map_subsets(self, measure: Callable[[S], T]) -> Breakdown[T]:
        """Apply `measure` to the results of every group, simulated group and slice."""
        groups = {name: measure(answers) for name, answers in self.groups.items()}
        simulated = {name: measure(answers) for name, answers in self.simulated_beside_real.items()}
        slices = slice_figures(self.slicings, self.as_given, measure)
        if simulated:
            return {"groups": groups, "simulated": simulated, "slices": slices}
        return {"groups": groups, "slices": slices}

    def figures(self, trained: TrainingCounts) -> FullSummary:
        """Summarise the per-image results as the entry `test` of `results.json`.

        It has the scores by group, by slice and by day and night, with their intervals. `trained`
        counts the training images by class and group, as far as that is known.
        """
        eval_set, figure, focus = self.eval_set, self.eval_set.figure, self.focus

        def with_loss(part: S) -> SubsetScore:
            return {**figure(part), "loss": float(part.losses.mean())}

        def group_scores(groups: Mapping[str, S]) -> dict[str, GroupScore]:
            return {name: as_group_score(with_loss(group)) for name, group in groups.items()}

        test = as_full_summary(eval_set.summarise(self.groups))
        test["groups"] = group_scores(self.groups)
        if self.simulated_beside_real:
            test["simulated"] = group_scores(self.simulated_beside_real)
        same_groups = trained["by"] == list(eval_set.by)
        return {
            **test,
            "slices": slice_figures(self.slicings, self.as_given, with_loss),
            "unit": None if eval_set.units is None else eval_set.unit,
            "means": means(test["groups"], trained["groups"] if same_groups else None, "group"),
            "slicings": {by: slicing.description() for by, slicing in self.slicings.items()},
            "light": by_light(eval_set, self.as_given, self.simulated),
            "as_given": as_detailed_score(figure(self.as_given)),
            "focus": {
                "by": focus.by,
                "name": focus.name,
                **as_detailed_score(figure(focus.answers)),
            },
        }


def _has_enough_night_frames(eval_set: ImageEvalSet[S]) -> bool:
    """Return whether there are enough real night frames for a reliable score."""
    night, units = eval_set.night, eval_set.units
    if not night.any():
        return False
    scores = torch.ones(int(night.sum()))  # Only the counts of images and of sources matter.
    return not is_too_small(accuracy(scores, None if units is None else units[night]))


def _random_subset(mask: Tensor, most: int, seed: int) -> Tensor:
    """Return `mask` [N] with at most `most` of its entries left true, drawn by `seed`."""
    order = Streams.of(torch.arange(len(mask)), seed, "simulated sample").shuffled()
    kept = torch.zeros_like(mask)
    kept[order[mask[order]][:most]] = True
    return kept
