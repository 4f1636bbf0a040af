"""All that a classifier said of its test images, and the figures that follow from it."""

from collections.abc import Callable, Container, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import Streams
from scotopic.data.groups import ALL
from scotopic.evaluation.eval_set import FULL_TEST
from scotopic.evaluation.intervals import accuracy
from scotopic.models.dinov2 import FeatureNetwork
from scotopic.options.data import NONE
from scotopic.options.models import is_published
from scotopic.options.noise import NIGHT, named
from scotopic.options.train import TrainOptions
from scotopic.tasks.classify.doubter import USUAL_PRECISION, HeldOutAccuracy, trust_of
from scotopic.tasks.classify.scores.corruptions import by_corruption
from scotopic.tasks.classify.scores.forecast import night_forecast
from scotopic.tasks.classify.scores.light import by_light
from scotopic.tasks.classify.scores.measures import headline, is_too_small, means, measures
from scotopic.tasks.classify.scores.scoring import (
    Answers,
    LabelEvalSet,
    by_class,
    divided,
    summarise,
)
from scotopic.tasks.classify.scores.slices import Slicing
from scotopic.tasks.classify.scores.trust import trust_figures

SIMULATED_SAMPLE = 100  # Images.


class Focus(NamedTuple):
    """A slice of the slicing `by`; or without one, a group."""

    by: str | None
    name: str
    answers: Answers


@dataclass(frozen=True)
class Findings:
    eval_set: LabelEvalSet  # All test images, as given. It has a suite if any were corrupted.
    slicings: Mapping[str, Slicing]
    as_given: Answers
    simulated_set: LabelEvalSet | None  # The images that were corrupted.
    simulated: dict[str, Answers]  # Of those, by simulated group. "0" is them as given.
    held_out: HeldOutAccuracy | None = None  # Of the same data, in training.

    @classmethod
    def of(
        cls,
        model: nn.Module,
        eval_set: LabelEvalSet,
        slicings: Mapping[str, Slicing],
        watching: int = 0,
        corrupted: Tensor | None = None,
    ) -> Self:
        """Score all images as given, and those of the mask `corrupted` at every severity.

        By default, that is every image that can be corrupted.
        """
        corrupted = eval_set.can_be_corrupted() if corrupted is None else corrupted
        plain = replace(eval_set, suite=None)
        as_given = plain.answers(model, watching)[ALL]
        if not corrupted.any():
            return cls(plain, slicings, as_given, None, {})
        subset = replace(eval_set, split=eval_set.split.subset(corrupted), by=())
        severities = replace(subset, skips_severity_0=True).answers(model, watching)
        return cls(eval_set, slicings, as_given, subset, {"0": as_given[corrupted], **severities})

    @classmethod
    def of_run(
        cls,
        model: nn.Module,
        eval_set: LabelEvalSet,
        slicings: Mapping[str, Slicing],
        options: TrainOptions,
    ) -> Self:
        """Score a model at the end of its training, with less simulation if it is a slow one.

        With a pretrained network, five more passes over the test images would cost more than the
        rest of the run. So the default night is skipped if there are enough real night frames,
        and is otherwise simulated on a sample. `evaluate` always simulates in full.
        """
        blueprint = getattr(model, "blueprint", None)
        eval_set = replace(eval_set, trained_grey=getattr(blueprint, "grey_share", None))
        corrupted = eval_set.can_be_corrupted()
        pretrained = is_published(options.model) and options.weights != NONE
        if pretrained and named(options.corruption) == (NIGHT,) and not FULL_TEST.get():
            most = 0 if _has_enough_night_frames(eval_set) else SIMULATED_SAMPLE
            corrupted = _random_subset(corrupted, most, eval_set.seed)
        with ExitStack() as stack:
            if isinstance(network := getattr(model, "network", None), FeatureNetwork):
                stack.enter_context(network.testing_in(options.precision))
            found = cls.of(model, eval_set, slicings, corrupted=corrupted)
        trust = trust_of(model)
        return replace(found, held_out=trust.held_out if trust else None)

    @property
    def beside(self) -> dict[str, Answers]:
        """The simulated groups, where they stand beside real ones."""
        return self.simulated if self.eval_set.by else {}

    @cached_property
    def groups(self) -> dict[str, Answers]:
        """The real groups; or without any, the simulated ones; or else all images as one group."""
        if self.eval_set.groups:
            return divided(self.as_given, self.eval_set.groups)
        return self.simulated or {ALL: self.as_given}

    @cached_property
    def slices(self) -> dict[str, dict[str, Answers]]:
        return {by: divided(self.as_given, one.slices) for by, one in self.slicings.items()}

    @cached_property
    def focus(self) -> Focus:
        """The worst real slice that was asked for and can be judged, or else the worst group."""
        groups = [Focus(None, *one) for one in reversed(self.groups.items())]
        asked = [
            Focus(by, *one)
            for by, slices in self.slices.items()
            for one in slices.items()
            if self.slicings[by].asked
        ]
        real = (groups if self.eval_set.by else []) + asked if asked else []
        classes = self.eval_set.split.classes
        judged = [one for one in real if not headline(one.answers, classes)["too_small"]]
        return min(judged or groups, key=lambda one: float(one.answers.scores.mean()))

    def everywhere(self, measure: Callable[[Answers], Any]) -> dict[str, Any]:
        """`measure` in each of the `groups`, the `simulated` ones beside them, and the `slices`."""

        def each(parts: Mapping[str, Answers]) -> dict[str, Any]:
            return {name: measure(answers) for name, answers in parts.items()}

        found = {"groups": each(self.groups)}
        found |= {"simulated": each(self.beside)} if self.beside else {}
        return found | {"slices": {by: each(slices) for by, slices in self.slices.items()}}

    def forecast(self) -> dict[str, float] | None:
        """Return the range for a real night, if `night` alone was simulated."""
        suite = self.eval_set.suite
        if self.simulated and suite and list(suite.corrupters) == [NIGHT]:
            return night_forecast(self.simulated, self.held_out)
        return None

    def figures(self, seen: Container[str] | None, trained: Mapping[str, Any]) -> dict[str, Any]:
        """`test` of the results. `seen` and `trained` are what is known of the training."""
        eval_set, classes = self.eval_set, self.eval_set.split.classes
        detailed = partial(measures, classes=classes, trained=trained["classes"])
        test: dict[str, Any] = dict(summarise(self.groups, eval_set)) | self.everywhere(
            lambda one: headline(one, classes) | {"loss": float(one.losses.mean())}
        )
        same_groups = trained["by"] == list(eval_set.by)
        test |= {
            "unit": None if eval_set.units is None else eval_set.unit,
            "means": means(test["groups"], trained["groups"] if same_groups else None, "group"),
            "slicings": {
                by: {"measured": one.measured, "ordered": one.ordered, "asked": one.asked}
                for by, one in self.slicings.items()
            },
            "light": by_light(eval_set, self.as_given, self.simulated),
            "classes": {name: by_class(one, classes) for name, one in self.groups.items()},
            "as_given": detailed(self.as_given),
            "focus": {"by": self.focus.by, "name": self.focus.name} | detailed(self.focus.answers),
        }
        if table := by_corruption(test, eval_set, seen):
            test["corruptions"] = table
        if self.as_given.reasons is not None:
            test["trust"] = {"wanted": USUAL_PRECISION, "as_given": trust_figures(self.as_given)}
            test["trust"] |= self.everywhere(trust_figures)
            masks = {"dark": eval_set.night, "lit": ~eval_set.night}
            test["trust"]["light"] = {
                key: trust_figures(self.as_given[mask])
                for key, mask in masks.items()
                if key in test["light"]
            }
        return test


def _has_enough_night_frames(eval_set: LabelEvalSet) -> bool:
    night, units = eval_set.night, eval_set.units
    if not night.any():
        return False
    scores = torch.ones(int(night.sum()))  # Only their number and their units matter.
    return not is_too_small(accuracy(scores, None if units is None else units[night]))


def _random_subset(mask: Tensor, most: int, seed: int) -> Tensor:
    """Return `mask` [N] with at most `most` of its entries left true, drawn by `seed`."""
    order = Streams.of(torch.arange(len(mask)), seed, "simulated sample").shuffled()
    kept = torch.zeros_like(mask)
    kept[order[mask[order]][:most]] = True
    return kept
