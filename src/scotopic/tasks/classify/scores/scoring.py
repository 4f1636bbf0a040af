"""Run a model over a split: in its real groups, or at every simulated severity."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from statistics import fmean
from typing import Any, Self

import torch
from torch import Tensor, nn

from scotopic.data.darkness import night_frames
from scotopic.data.feeding.batch import moved
from scotopic.data.groups import ALL, Grouping, has_severities, severities
from scotopic.data.split import Split
from scotopic.evaluation.eval_set import EvalSet, Spread, gpu_batch_size
from scotopic.evaluation.intervals import accuracy
from scotopic.methods.losses import cross_entropy
from scotopic.options.noise import NIGHT, SENSOR
from scotopic.runs.results import Score, Summary
from scotopic.status import tracked
from scotopic.tasks.classify.doubter import USUAL_PRECISION, assessed, trust_of
from scotopic.training.device import corrupting_device
from scotopic.training.memory import Halving

TOP = 5


@dataclass(frozen=True)
class Scored:
    """One group's examples, each [N]."""

    scores: Tensor
    losses: Tensor
    labels: Tensor
    units: Tensor | None = None  # Related images share a number.

    def __getitem__(self, chosen: Tensor) -> Self:
        parts: dict[str, Any] = {k: v[chosen] for k, v in vars(self).items() if v is not None}
        return replace(self, **parts)

    def share(self, hits: Tensor, among: Tensor) -> Score | None:
        """The mean of `hits` [N] over the examples `among` [N], if there are any."""
        units = None if self.units is None else self.units[among]
        return accuracy(hits[among], units) if among.any() else None


@dataclass(frozen=True, kw_only=True)
class Answers(Scored):
    """And what a classifier said of them."""

    rows: Tensor  # In the split's store.
    predicted: Tensor
    confidences: Tensor
    in_top: Tensor  # Whether the label is among the likeliest five.
    watched: Tensor  # The probability of one chosen class.
    reasons: Tensor | None = None  # Why a label is not trusted, as `Trust.reasons` gives it.


@dataclass(frozen=True)
class LabelEvalSet(EvalSet[Split]):
    repeated: bool = False  # If so, its corrupted images are kept where they fit.
    encode: Callable[[Tensor], Tensor] | None = None  # From ids to features, without a suite.
    trained_grey: float | None = None  # The share of grey training images, if that is known.
    skips_severity_0: bool = False  # For a caller that has scored the images as given already.

    @cached_property
    def _kept(self) -> dict[tuple[int, int], list[tuple[str, Tensor]]]:
        """On the CPU, by the first id and the length of each batch."""
        return {}

    def _keeps(self, ids: Tensor) -> bool:
        simulated = self.repeated and not self.by
        return bool(self.encode or (simulated and ids[-1] < self.worth_keeping(self.split.shape)))

    @cached_property
    def _halving(self) -> Halving:
        return Halving()

    @cached_property
    def night(self) -> Tensor:
        """Mask [N] of the real night frames. Files with a severity may be simulated ones."""
        if has_severities(self.split):
            return torch.zeros(len(self.split), dtype=torch.bool)
        return night_frames(self.split, self.trained_grey)

    def can_be_corrupted(self) -> Tensor:
        """Return a mask [N] of the images to which the simulated severities apply.

        Night frames are never darkened again. A benchmark's corruptions, such as snow, take no
        light away and apply to all images, unless real groups are scored beside them. `sensor`
        also takes data that is dark throughout, since it models the noise that is there already.
        """
        if self.suite is None:
            return torch.zeros(len(self.split), dtype=torch.bool)
        clean, names = severities(self.split) == 0, self.suite.corrupters
        if NIGHT in names or ((self.by or SENSOR in names) and not self.night.all()):
            return clean & ~self.night
        return clean

    def versions(self, ids: Tensor, images: Tensor | None = None) -> Iterator[tuple[str, Tensor]]:
        """The images `ids` in each simulated group, under its name; or only as they are."""
        images = self.split.images(ids) if images is None else images
        if self.by or self.suite is None:
            yield ALL, images
            return
        for name, severity, corrupted in self.corrupted(images, ids):
            if severity or not self.skips_severity_0:
                yield name, corrupted

    def score(self, model: nn.Module, spread: Spread = map) -> dict[str, Answers]:
        """By group. Leaves `model` in evaluation mode."""
        return self.in_groups(self.answers(model, spread=spread))

    def in_groups(self, versions: dict[str, Answers]) -> dict[str, Answers]:
        return versions if self.groups is None else divided(versions[ALL], self.groups)

    @torch.no_grad()
    def answers(
        self, model: nn.Module, watching: int = 0, spread: Spread = map
    ) -> dict[str, Answers]:
        """For each of the `versions`; the first is the images as given. `watching` is a class."""
        model.eval()
        device, labels = next(chain(model.parameters(), model.buffers())).device, self.split.labels
        shares_of = getattr(model, "probabilities", partial(torch.softmax, dim=1))
        trust = trust_of(model)

        def versions(ids: Tensor, images: Tensor) -> Iterator[tuple[str, Tensor]]:
            return self.versions(ids, moved(images, corrupting_device(device)))

        def answered(ids: Tensor) -> dict[str, Tensor]:
            keeps, key = self._keeps(ids), (int(ids[0]), len(ids))
            middle: Iterable[tuple[str, Tensor]]
            if not keeps:
                middle = versions(ids, self.split.images(ids))
            elif key in self._kept:
                middle = self._kept[key]
            elif self.encode:
                middle = [(ALL, self.encode(ids))]
            else:
                made = versions(ids, self.split.images(ids))
                middle = [(name, images.cpu()) for name, images in made]
            views = [middle]
            if not self.repeated:  # Validation takes the middle windows, as training does.
                views += [versions(ids, end) for end in self.split.ends(ids)]
            said = {}
            for alike in zip(*views, strict=True):
                logits, doubts = assessed(model, [moved(images, device) for _, images in alike])
                rows = _said(logits, labels[ids], watching, shares_of)
                if trust and doubts is not None:
                    rows = torch.vstack([rows, trust.reasons(rows[3], doubts, USUAL_PRECISION)])
                said[alike[0][0]] = rows
            if keeps:  # Only now is it known that a batch of this size fits.
                self._kept[key] = list(middle)
            return said

        batches: Iterable[Tensor] = self.split.chunks()
        if device.type != "cpu":
            batches = torch.arange(len(labels)).split(gpu_batch_size(self.split.shape))
        title = f"Scoring {len(labels):,} {self.name} images"
        title += " at each severity" if self.suite and not self.by else ""
        done = spread(partial(self._halving.map, answered), tracked(batches, title))
        parts, answers = list(chain.from_iterable(done)), {}
        for version in parts[0]:
            said = torch.cat([part[version] for part in parts], 1)
            scores, losses, predicted, confidences, in_top, watched, *reasons = said
            answers[version] = Answers(
                scores,
                losses,
                labels,
                self.units,
                rows=torch.from_numpy(self.split.rows),
                predicted=predicted.long(),
                confidences=confidences,
                in_top=in_top,
                watched=watched,
                reasons=reasons[0].long() if reasons else None,
            )
        return answers


def divided(answers: Answers, groups: Grouping) -> dict[str, Answers]:
    return {name: answers[groups.ids == index] for index, name in enumerate(groups.names)}


def _said(
    logits: Tensor, truth: Tensor, watching: int, shares_of: Callable[[Tensor], Tensor]
) -> Tensor:
    """[6, N]: all that is kept of the logits, which for many classes would outgrow memory."""
    shares, likeliest = shares_of(logits.double()), logits.topk(min(TOP, logits.shape[1])).indices
    predicted = logits.argmax(1)
    scores = (predicted == truth).float()
    in_top = (likeliest == truth[:, None]).any(1) | (scores == 1)
    rows = (scores, cross_entropy(logits, truth), predicted, shares.amax(1), in_top)
    return torch.stack([one.double() for one in (*rows, shares[:, watching])])


def summarise(scored: Mapping[str, Scored], eval_set: LabelEvalSet) -> Summary:
    groups = {
        name: {**accuracy(one.scores, one.units), "loss": float(one.losses.mean())}
        for name, one in scored.items()
    }
    recalls = by_class(pooled(scored), eval_set.split.classes).values()
    return eval_set.summary(groups) | {"macro": fmean(recall["value"] for recall in recalls)}


def pooled(scored: Mapping[str, Scored]) -> Scored:
    parts = [(one.scores, one.losses, one.labels) for one in scored.values()]
    return Scored(*map(torch.cat, zip(*parts, strict=True)))


def by_class(scored: Scored, classes: Sequence[str]) -> dict[str, Score]:
    """The accuracy within each class that has images."""
    labels = scored.labels.unique().tolist()
    shares = ((classes[n], scored.share(scored.scores, scored.labels == n)) for n in labels)
    return {name: share for name, share in shares if share}
