"""All that a classifier said of its test images, and the figures that follow from it."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from torch import nn

from scotopic.tasks.classify.doubter import USUAL_PRECISION
from scotopic.tasks.classify.scores.corruptions import by_corruption
from scotopic.tasks.classify.scores.light import by_light
from scotopic.tasks.classify.scores.measures import headline, means, measures
from scotopic.tasks.classify.scores.scoring import (
    Answers,
    LabelEvalSet,
    by_class,
    divided,
    summarise,
)
from scotopic.tasks.classify.scores.slices import Slicing
from scotopic.tasks.classify.scores.trust import trust_figures


class Focus(NamedTuple):
    """A slice of the slicing `by`; or without one, a group."""

    by: str | None
    name: str
    answers: Answers


@dataclass(frozen=True)
class Findings:
    eval_set: LabelEvalSet
    slicings: Mapping[str, Slicing]
    versions: dict[str, Answers]  # Of the whole split.
    beside: dict[str, Answers]  # The simulated groups beside real ones.

    @classmethod
    def of(
        cls,
        model: nn.Module,
        eval_set: LabelEvalSet,
        slicings: Mapping[str, Slicing],
        watching: int = 0,
    ) -> Self:
        simulated = eval_set.simulated()
        beside = simulated.answers(model, watching) if simulated else {}
        return cls(eval_set, slicings, eval_set.answers(model, watching), beside)

    @property
    def as_given(self) -> Answers:
        return next(iter(self.versions.values()))

    @cached_property
    def groups(self) -> dict[str, Answers]:
        return self.eval_set.in_groups(self.versions)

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
            "light": by_light(eval_set, self.versions, self.beside),
            "classes": {name: by_class(one, classes) for name, one in self.groups.items()},
            "as_given": detailed(self.as_given),
            "focus": {"by": self.focus.by, "name": self.focus.name} | detailed(self.focus.answers),
        }
        if table := by_corruption(test, eval_set, seen):
            test["corruptions"] = table
        if self.as_given.reasons is not None:
            test["trust"] = {"wanted": USUAL_PRECISION, "as_given": trust_figures(self.as_given)}
            test["trust"] |= self.everywhere(trust_figures)
        return test
