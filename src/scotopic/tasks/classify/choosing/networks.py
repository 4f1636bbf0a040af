"""Which network suits the data: one of ours from scratch, pretrained features, or fine-tuning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from scotopic.data.split import Split
from scotopic.errors import DownloadError
from scotopic.options.checks import Options
from scotopic.options.models import DINOV2, LARGEST_FOR_SMALL, SMALL
from scotopic.options.train import TrainOptions
from scotopic.tasks.classify.choosing.labels import is_worse
from scotopic.tasks.classify.choosing.trials import (
    SmallTrials,
    Tried,
    View,
    as_given,
    darkened,
    shrunk,
    tried,
)
from scotopic.tasks.classify.sampling import sample

_GOOD_ENOUGH = 0.97  # For a network from scratch, which is the quickest to train and to use.
# A dearer network must leave at most this share of the errors. With the second it is far ahead.
_AHEAD, _FAR_AHEAD = 0.8, 0.5
_WITHIN_REACH = 0.6  # Of the leader's accuracy. From scratch, a short trial says too little.
_TRAINED, _SCORED, _SIDE = 600, 150, 98  # Images and pixels, for the pretrained networks.
_HEAD_STEPS, _TUNING_STEPS = 400, 100

FEATURES = {"model": DINOV2}


@dataclass(frozen=True)
class Candidate:
    title: str
    options: Options
    hits: Tensor  # [N], the mean over the views.

    @property
    def accuracy(self) -> float:
        return float(self.hits.mean())

    def beats(self, other: "Candidate", share: float = _AHEAD) -> bool:
        fewer = 1 - self.accuracy < share * (1 - other.accuracy)
        return fewer and is_worse(other.hits, self.hits, sure=2)


def best_network(
    trials: SmallTrials,
    splits: tuple[Split, Split],
    run: TrainOptions,
    treated: Options,
    own: str,
    say: Callable[[str], None],
) -> Mapping[str, Any]:
    """Its options. `splits` are for training and validation, and `treated` says how `own` is.

    `own` names the network from scratch. In a short trial, `small` stands in for it.
    """
    quick = float(trials.of(treated).hits(trials.val).mean())
    if quick >= _GOOD_ENOUGH:
        say(
            f"The model is {own}: a short trial from scratch gets {quick:.0%} of validation images."
        )
        return {"model": own}
    val = sample(splits[1], _SCORED, run.benchmark_seed)
    train = shrunk(sample(splits[0], _TRAINED, run.benchmark_seed), _SIDE)
    views: list[View] = [as_given, darkened(3)] if treated["degrade"] else [as_given]

    def hits(one: Tried, split: Split) -> Tensor:
        return torch.stack([one.hits(split, view) for view in views]).mean(0)

    def from_scratch(*, long: bool) -> Candidate:
        one = trials.of(treated, long=long, model=own if long else SMALL)
        return Candidate(own, {"model": own}, hits(one, trials.thumbnails(val)))

    def pretrained(title: str, options: Options, steps: int) -> Candidate:
        light = {"exposure": "none" if treated["exposure"] == "none" else "gain"}
        plain = {} if treated["degrade"] else {"degrade": False}
        one = tried(train, run, steps, **options, **light, **plain)
        return Candidate(title, options, hits(one, shrunk(val, _SIDE)))

    best = from_scratch(long=False)
    field = [best]
    try:
        field.append(features := pretrained(DINOV2, FEATURES, _HEAD_STEPS))
        if features.beats(best) and best.accuracy >= _WITHIN_REACH * features.accuracy:
            best = field[0] = from_scratch(long=True)
        clear = features.beats(best, _FAR_AHEAD)
        best = features if features.beats(best) else best
        for title, options in _worth_tuning(splits[0], run, clear=clear).items():
            field.append(tuned := pretrained(title, options, _TUNING_STEPS))
            best = tuned if tuned.beats(best) else best
    except DownloadError as error:
        say(f"{error.cause} The choice goes on without it.")
    scores = ", ".join(f"{one.title} {one.accuracy:.0%}" for one in field)
    where = " as given and darkened" * treated["degrade"]
    say(f"The model is {best.title}, by short trials on validation images{where}: {scores}.")
    return best.options


def _worth_tuning(train: Split, run: TrainOptions, *, clear: bool) -> dict[str, dict[str, Any]]:
    """On a CPU it takes many times as long as the others, so only where neither is `clear`."""
    if run.device != "cpu":
        return {"dinov2, fine-tuned": {"model": DINOV2, "freeze": False}}
    large = max(train.shape[1:]) > LARGEST_FOR_SMALL
    return {"timm:resnet18": {"model": "timm:resnet18"}} if large and not clear else {}
