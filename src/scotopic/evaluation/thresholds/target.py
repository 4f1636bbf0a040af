"""Choose the threshold for --target-class, on other images than those that test it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import hash_key
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.names import normalize_unicode
from scotopic.errors import InputError, abbreviated_list, suggest
from scotopic.evaluation.image_eval_set import ImageEvalSet
from scotopic.evaluation.labels import LABELS, Answers, LabelEvalSet
from scotopic.evaluation.slices import Slicing
from scotopic.evaluation.thresholds.bounds import (
    CONFIDENCE,
    Threshold,
    fewest_needed,
    threshold_for,
)
from scotopic.evaluation.thresholds.real_slices import real_slices
from scotopic.evaluation.thresholds.related_sets import related_sets
from scotopic.options.checks import Options
from scotopic.options.data import ALL
from scotopic.runs.results import ThresholdChoice

_WHOLE = "all images"
_MOST_OFFERED = 20


def check_target(given: Options, classes: Sequence[str] | None = None) -> None:
    """Check that --target-class comes with --miss-rate, and names one of `classes` if given."""
    if ("target_class" in given) != ("miss_rate" in given):
        raise InputError("--target-class and --miss-rate go together. Give both, or neither.")
    name = given.get("target_class")
    if classes and name is not None and normalize_unicode(name) not in classes:
        advice = suggest(name, classes)
        if len(classes) > _MOST_OFFERED and not advice.startswith("Did"):
            advice = f"It has {abbreviated_list(classes)}."
        raise InputError(f"The model has no class {name!r} for --target-class. {advice}")


@dataclass(frozen=True)
class Examples:
    """The images of the target class, from one split, on which a threshold is chosen."""

    source: str
    split: ImageDataset
    unrelated: dict[str, Tensor]  # By slice: indices into `split`, one for each burst or the like.

    @classmethod
    def of(
        cls,
        source: str,
        split: ImageDataset,
        chosen: Tensor,
        sets: Tensor,
        slices: Mapping[str, Tensor],
    ) -> Self:
        """Collect the target class's images from `split`, and pick independent ones in each slice.

        `chosen` [N] is a mask of the images to collect, and `slices` holds a mask [N] for each
        slice. `sets` [N] has an id that related images, such as frames of one burst, share. Only
        the first image with each id counts in a slice. A split is ordered by the hashes of its
        pixels, so that is like a random draw. `source` describes the split for messages.
        """
        unrelated = {}
        for title, inside in {_WHOLE: chosen, **slices}.items():
            ids = inside[chosen].nonzero()[:, 0]
            unrelated[title] = ids[np.unique(sets[chosen][ids].numpy(), return_index=True)[1]]
        return cls(source, split.subset(chosen), unrelated)


@dataclass(frozen=True)
class Target:
    """The class to flag and its allowed miss rate, with the images for choosing a threshold."""

    label: int
    miss_rate: float
    examples: Sequence[Examples]
    judged: Tensor  # The rows in the test split's store that are left for testing the threshold.
    slices: Mapping[str, Tensor]  # Masks over the test split.

    def threshold(self, model: nn.Module) -> Threshold:
        """Run `model` on the examples, and choose a probability threshold that meets the miss rate.

        Each slice with enough independent images gives a threshold, and the lowest of them holds
        for all. If no slice has enough, all the examples together give it.
        """
        probabilities: dict[str, list[Tensor]] = {}
        scorer = replace(LABELS, watched_class=self.label)
        for part in (part for part in self.examples if len(part.split)):
            answers = LabelEvalSet(part.split, None, 0, "val", scorer=scorer).answers(model)[ALL]
            for title, ids in part.unrelated.items():
                probabilities.setdefault(title, []).append(answers.watched[ids])
        support, needed = _support(self.examples), fewest_needed(self.miss_rate)
        supported = [title for title in self.slices if support[title] >= needed] or [_WHOLE]
        values = {
            title: threshold_for(torch.cat(probabilities[title]), self.miss_rate)
            for title in supported
        }
        hardest = min(values, key=values.__getitem__)
        record: ThresholdChoice = {
            "class": self.examples[0].split.classes[self.label],
            "miss_rate": self.miss_rate,
            "confidence": CONFIDENCE,
            "value": values[hardest],
            "hardest": hardest,
            "chosen_on": " and ".join(part.source for part in self.examples),
            "examples": sum(len(part.split) for part in self.examples),
            "needed": needed,
        }
        return Threshold(self.label, values[hardest], record, self.judged, self.slices, support)


def target_of(
    given: Options,
    eval_set: ImageEvalSet[Answers],
    validation: ImageDataset | None,
    slicings: Mapping[str, Slicing],
) -> Target:
    """Select the images on which to choose the threshold, and those on which to test it.

    The threshold is chosen on the `validation` images. Half of the test images are added to them if
    that gives another slice enough examples, and it is then tested only on the other half. Raises
    `InputError` if there are too few images for the miss rate in `given`.
    """
    test, name, rate = eval_set.split, normalize_unicode(given["target_class"]), given["miss_rate"]
    label, needed = test.classes.index(name), fewest_needed(rate)
    asked = {by: slicing for by, slicing in slicings.items() if slicing.asked}
    slices, examples = real_slices(test, eval_set, asked), []
    if validation is not None:
        sets = related_sets(validation, eval_set.unit)
        val_slices = real_slices(validation, eval_set, asked)
        in_class = validation.labels == label
        examples.append(
            Examples.of("the validation images", validation, in_class, sets, val_slices)
        )
    sets, in_class = related_sets(test, eval_set.unit), test.labels == label
    support = _support(examples)
    slices = {
        title: mask for title, mask in slices.items() if (mask & in_class).any() or support[title]
    }
    half, judged = _half(test, sets, slices, eval_set.seed), torch.from_numpy(test.rows)
    joined = [
        *examples,
        Examples.of("half of the test images", test, half & in_class, sets, slices),
    ]
    joined_support = _support(joined)
    if joined_support[_WHOLE] < needed:
        raise InputError(
            f"A miss rate of {rate:g} needs {needed:,} independent images of {name} to choose the "
            f"threshold on, and {' and '.join(part.source for part in joined)} have "
            f"{joined_support[_WHOLE]:,}. Add validation images of other scenes, or raise "
            "--miss-rate."
        )
    if any(support[title] < needed <= joined_support[title] for title in (_WHOLE, *slices)):
        examples, judged = joined, judged[~half]
    return Target(label, rate, examples, judged, slices)


def _support(examples: Sequence[Examples]) -> Counter[str]:
    """Count the independent images of the target class in each slice, over all `examples`.

    Images that are related to each other, such as the frames of one burst, count as one.
    """
    counts = (Counter({k: len(ids) for k, ids in part.unrelated.items()}) for part in examples)
    return sum(counts, Counter())


def _half(test: ImageDataset, sets: Tensor, slices: Mapping[str, Tensor], seed: int) -> Tensor:
    """Return a mask [N] of about half of the `test` images, keeping related ones together.

    `sets` [N] has an id that related images share. Half of those ids are drawn by `seed`,
    stratified by class and by slice.
    """
    kinds = torch.stack([test.labels, *(mask.long() for mask in slices.values())], 1).tolist()
    kind_of = dict(zip(sets.tolist(), kinds, strict=True))
    order = sorted(
        kind_of, key=lambda set_id: (kind_of[set_id], hash_key(seed, "threshold", set_id))
    )
    return torch.isin(sets, torch.tensor(order[::2]))
