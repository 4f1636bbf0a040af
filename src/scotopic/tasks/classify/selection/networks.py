"""Choose the network for `auto`: a linear probe, fine-tuning, or a network trained from scratch.

All candidates are scored on the same held-out images, as given and degraded. The probe on the small
backbone goes first, and any other must beat it. Fine-tuning is too costly to try here, so a run
that is chosen for it keeps its probe unless the finished training beats that on validation images.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.splits.samples import stable_order
from scotopic.devices.device import fast_precision, seeded
from scotopic.errors import DownloadError
from scotopic.models.image_model import ImageModel, starting_network
from scotopic.models.new_config import config_for
from scotopic.options.checks import Options
from scotopic.options.models import DINOV2, DINOV2_BASE, LARGEST_FOR_SMALL
from scotopic.options.train import Precision, TrainOptions
from scotopic.reports.words import duration
from scotopic.tasks.classify.selection.budget import OPERATIONS_PER_SECOND, Budget
from scotopic.tasks.classify.selection.choice import Choice
from scotopic.tasks.classify.selection.labels import mirror_keeps_classes
from scotopic.tasks.classify.selection.trials import SmallTrials, Trial
from scotopic.training.probe.features import (
    FeatureCache,
    ImageView,
    degraded_view,
    given_view,
    related_units,
)
from scotopic.training.probe.fitting import (
    ALWAYS_TRAINED,
    CrossValidation,
    Examples,
    assign_folds,
    cross_validate,
    fit_probe,
    mean_over_views,
)

_SAMPLE, _FEWEST_PER_CLASS = 400, 5  # Images.
_SHARE_FOR_PROBES = 0.15  # Of the budget, for comparing the two backbones.
_SOLVED = 0.995  # A probe with this accuracy leaves no other candidate anything to show.
_SCORED_FOLDS = 2  # For a candidate that is trained once, and not once for each fold.
# A short trial understates a network from scratch. With this share of the probe's accuracy it is
# given a longer one.
_WITHIN_REACH = 0.8
# The trial trains on more images than the probe has. Unless it leaves at most this share of the
# probe's errors, the probe gets those images too.
_FAR_AHEAD = 0.5
_MOST_FOR_A_REMATCH = 3000  # Images.
# Only the small backbone can be fine-tuned in the same time, so where that is possible the larger
# one must reach this share of its loss.
_WORTH_MORE_THAN_TUNING = 0.98
_GOOD_WITHOUT_A_RIVAL = 0.9  # The accuracy as given that it needs if no backbone can be downloaded.
_FEWEST_TUNING_EPOCHS = 2
_FEWEST_TO_JUDGE_TUNING = 100  # Validation images.


@dataclass(frozen=True)
class Probed:
    """A frozen backbone, and its cross-validation on the sample."""

    model: ImageModel
    options: TrainOptions
    examples: Examples
    result: CrossValidation


@dataclass(frozen=True)
class NetworkSelection:
    train: ImageDataset
    run: TrainOptions  # The options that would hold without this choice.
    scratch_model: str
    scratch_options: Options  # Its exposure, and whether it trains on degraded images.
    budget: Budget
    cache: FeatureCache
    say: Callable[[str], None]
    precision: Precision | None = None  # The user's, if any was given.
    fits_probe: bool = True  # If not, the user's options ask for gradient steps on a frozen head.

    def choose(self) -> Choice:
        """Return the options of the best candidate, and say why it was chosen."""
        try:
            small = self._probe(DINOV2)
        except DownloadError as error:
            return self._without_a_backbone(error)
        if small.result.accuracy >= _SOLVED:
            scores = f"It scored {small.result.accuracy:.1%} in cross-validation."
            return self._probe_choice(DINOV2, scores, self._comparison_side)
        rival = self._accuracy_on_scored_rows(small)
        trial, scratch = self._from_scratch(long=False)
        if scratch >= _WITHIN_REACH * rival and 1 - scratch > _FAR_AHEAD * (1 - rival):
            rival = self._accuracy_with_more_images(small) or rival
        if _WITHIN_REACH * rival <= scratch <= rival:
            trial, scratch = self._from_scratch(long=True)
        views = ", as given and degraded," if len(self._views) > 1 else ""
        scores = (
            f"On held-out training images{views} a probe on {DINOV2} scored {rival:.0%}, and a "
            f"short trial of {self.scratch_model} {scratch:.0%}."
        )
        if scratch > rival:
            self.say(f"Selected {self.scratch_model}, to be trained from scratch. {scores}")
            return self._scratch_choice(trial)
        return self._pretrained_choice(small, scores)

    def _pretrained_choice(self, small: Probed, scores: str) -> Choice:
        """Spend the budget on the larger backbone if it does better, and else on fine-tuning."""
        budget, model = self._remaining, DINOV2
        epochs = budget.tuning_epochs()
        can_tune = epochs >= _FEWEST_TUNING_EPOCHS and budget.val >= _FEWEST_TO_JUDGE_TUNING
        if base := self._larger_probe():
            needed = small.result.loss * (_WORTH_MORE_THAN_TUNING if can_tune else 1)
            model = DINOV2_BASE if base.loss < needed else DINOV2
            scores += (
                f" The cross-validated loss was {base.loss:.3f} with {DINOV2_BASE}, and "
                f"{small.result.loss:.3f} with {DINOV2}."
            )
        if model == DINOV2 and can_tune:
            self.say(f"Selected {DINOV2}, to be fine-tuned if that beats its probe. {scores}")
            flip = self._mirroring_is_safe(small)
            return {"model": DINOV2, "freeze": False, "epochs": 1 + epochs, "flip": flip}
        return self._probe_choice(model, scores)

    def _probe_choice(self, model: str, scores: str, enough: float = math.inf) -> Choice:
        """Give the probe the highest resolution that fits the budget, up to `enough` pixels."""
        budget = self._remaining
        fitting = budget.largest_side(model)
        side = int(min(fitting or budget.sides()[0], enough))
        head = "a linear probe" if self.fits_probe else "a last layer"
        self.say(f"Selected {head} on {model}, at {side} pixels. {scores}")
        if not fitting:
            seconds = budget.probe_cost(model, side) / OPERATIONS_PER_SECOND
            self.say(
                f"No candidate fits --budget, so this is the cheapest. Expect about "
                f"{duration(seconds)} on two cores."
            )
        return {"model": model, "network_size": side}

    def _larger_probe(self) -> CrossValidation | None:
        if not self._remaining.largest_side(DINOV2_BASE):
            return None
        try:
            return self._probe(DINOV2_BASE).result
        except DownloadError as error:
            self.say(f"{error.cause} The choice goes on without it.")
            return None

    def _without_a_backbone(self, error: DownloadError) -> Choice:
        for long in (False, True):
            trial, _ = self._from_scratch(long=long)
            accuracy = float(self._hits(trial, self._views[0]).mean())
            if accuracy >= _GOOD_WITHOUT_A_RIVAL:
                self.say(
                    f"{error.cause} Selected {self.scratch_model}, which is trained from scratch "
                    f"and scored {accuracy:.0%} on held-out images in a short trial."
                )
                return self._scratch_choice(trial)
        raise DownloadError(
            f"{error.cause} A network trained from scratch scored only {accuracy:.1%} in a short "
            f"trial, and pretrained features are often far better. Run once with a connection, or "
            f"give --model {DINOV2} with its file as --weights. To train from scratch all the "
            f"same, give --model {self.scratch_model}."
        )

    def _scratch_choice(self, trial: Trial) -> Choice:
        chosen: Choice = {"model": self.scratch_model}
        side = min(max(self.train.shape[1:]), self.budget.fixed_side or LARGEST_FOR_SMALL)
        if side < max(self.train.shape[1:]):
            chosen["network_size"] = side
        if self.run.budget:
            assert isinstance(trial.model, ImageModel)
            shape = trial.model.config.shape
            with FlopCounterMode(display=False) as counter, torch.no_grad():
                trial.model.eval()(torch.zeros(1, *shape, device=self.run.device))
            affordable = self.budget.epochs_at(
                counter.get_total_flops() * (side / max(shape[1:])) ** 2
            )
            if affordable < self.run.epochs:
                chosen["epochs"] = max(_FEWEST_TUNING_EPOCHS, affordable)
        return chosen

    @cached_property
    def _sample_ids(self) -> Tensor:
        return stable_order(self.train)[: max(_SAMPLE, _FEWEST_PER_CLASS * len(self.train.classes))]

    @cached_property
    def _sample(self) -> ImageDataset:
        return self.train.subset(self._sample_ids)

    @cached_property
    def _views(self) -> list[ImageView]:
        degraded = (
            degraded_view(self._sample, self.run) if self.scratch_options["degrade"] else None
        )
        return [given_view(self._sample), *([degraded] if degraded else [])]

    @cached_property
    def _is_scored(self) -> Tensor:
        """A mask of the sample's images on which the network from scratch meets the probe."""
        units = related_units(self._sample, self.run)
        folds = assign_folds(self._sample.labels, units)
        names = folds[folds != ALWAYS_TRAINED].unique()
        return torch.isin(folds, names[: min(_SCORED_FOLDS, len(names) - 1)])

    def _comparison_cost(self, side: int) -> float:
        each = sum(self.budget.cost_per_image(model, side) for model in (DINOV2, DINOV2_BASE))
        return each * sum(len(view.ids) for view in self._views)

    @cached_property
    def _comparison_side(self) -> int:
        sides, most = self.budget.sides(), _SHARE_FOR_PROBES * self.budget.operations
        return max((s for s in sides if self._comparison_cost(s) <= most), default=sides[0])

    @cached_property
    def _remaining(self) -> Budget:
        spent = min(
            self._comparison_cost(self._comparison_side), _SHARE_FOR_PROBES * self.budget.operations
        )
        return replace(self.budget, operations=self.budget.operations - spent)

    def _probe(self, name: str) -> Probed:
        exposure = "none" if self.scratch_options["exposure"] == "none" else "gain"
        options = replace(
            self.run,
            model=name,
            network_size=self._comparison_side,
            exposure=exposure,  # type: ignore[arg-type]
            width=None,
            precision=self.precision or fast_precision(self.run.device),
        )
        sample = self._sample
        config = config_for(options, sample, sample.images, sample.classes)
        with seeded(0, "cpu"):
            model = ImageModel(config, starting_network(config, None))
        model.to(options.device).eval()
        examples = self.cache.examples(model, options, sample, self._views)
        return Probed(model, options, examples, cross_validate(examples, len(sample.classes)))

    def _accuracy_on_scored_rows(self, probed: Probed) -> float:
        result = probed.result
        scored = self._is_scored[torch.cat([view.ids for view in self._views])[result.rows]]
        if not scored.any():
            return result.accuracy
        return mean_over_views(result.hits[scored], result.degraded[scored])

    def _accuracy_with_more_images(self, probed: Probed) -> float | None:
        """Fit the probe to the trial's training images, and score it. None if there are no more."""
        train = self.train.subset(~self._is_held_out)
        train = train.subset(stable_order(train)[:_MOST_FOR_A_REMATCH])
        if len(train) <= len(self._sample):
            return None
        degraded = degraded_view(train, self.run) if len(self._views) > 1 else None
        views = [given_view(train), *([degraded] if degraded else [])]
        examples = self.cache.examples(probed.model, probed.options, train, views)
        layer = fit_probe(examples, len(train.classes), probed.result.settings)
        scored = probed.examples.where(self._is_scored[torch.cat([v.ids for v in self._views])])
        hits = F.linear(scored.features, *layer).argmax(1) == scored.labels
        return mean_over_views(hits.float(), scored.degraded)

    @cached_property
    def _is_held_out(self) -> Tensor:
        """A mask of all training images: the scored ones, and those that are related to them."""
        units, scored = related_units(self.train, self.run), self._sample_ids[self._is_scored]
        related = torch.isin(units, units[scored])
        return torch.isin(torch.arange(len(units)), scored) if related.all() else related

    @cached_property
    def _scratch_trials(self) -> SmallTrials:
        held_out = self._is_held_out
        return SmallTrials(self.train.subset(~held_out), self.train.subset(held_out), self.run)

    def _from_scratch(self, *, long: bool) -> tuple[Trial, float]:
        trial = self._scratch_trials.of(self.scratch_options, long=long, model=self.scratch_model)
        hits = [self._hits(trial, view) for view in self._views]
        return trial, float(torch.stack([part.mean() for part in hits]).nanmean())

    def _hits(self, trial: Trial, view: ImageView) -> Tensor:
        ids = view.ids[self._is_scored[view.ids]]
        answers = [trial.predict(view.images(part)).argmax(1) for part in ids.split(32) if len(ids)]
        return (torch.cat([ids[:0], *answers]) == self._sample.labels[ids]).float()

    def _mirroring_is_safe(self, probed: Probed) -> bool:
        """Test whether a probe that saw no mirror image labels them as well as the originals."""
        sample, examples = self._sample, probed.examples.where(~probed.examples.degraded)
        layer = fit_probe(
            examples.where(~self._is_scored), len(sample.classes), probed.result.settings
        )
        ids = self._is_scored.nonzero()[:, 0]
        view = ImageView("mirrored", ids, lambda ids: sample.images(ids).flip(3))
        mirrored = self.cache.features(probed.model, probed.options, sample, view)
        logits = (F.linear(features, *layer) for features in (examples.features[ids], mirrored))
        return mirror_keeps_classes(sample.labels[ids], *logits)
