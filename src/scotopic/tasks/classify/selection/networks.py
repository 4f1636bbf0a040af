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

# Candidates are compared on this many images, or on more if there are many classes.
_SAMPLE, _FEWEST_PER_CLASS = 400, 5
_SHARE_FOR_PROBES = 0.15  # The share of the budget for comparing the two backbones.
_SOLVED = 0.995  # No other candidate is tried once a probe reaches this accuracy.
# The number of folds on which a network from scratch is scored. It is trained only once.
_SCORED_FOLDS = 2
# A short trial understates a network from scratch. With this share of the probe's accuracy it is
# given a longer one.
_WITHIN_REACH = 0.8
# The trial trains on more images than the probe has. Unless it leaves at most this share of the
# probe's errors, the probe gets those images too.
_FAR_AHEAD = 0.5
_MOST_REFIT_IMAGES = 3000  # The most images to which the probe is then refitted.
# Only the small backbone can be fine-tuned in the same time, so where that is possible the larger
# one must reach this share of its loss.
_WORTH_MORE_THAN_TUNING = 0.98
# The accuracy on unmodified images that a network from scratch needs to be chosen, if no backbone
# can be downloaded.
_GOOD_WITHOUT_A_RIVAL = 0.9
_FEWEST_TUNING_EPOCHS = 2
_FEWEST_TO_JUDGE_TUNING = 100  # With fewer validation images, fine-tuning is not chosen.


@dataclass(frozen=True)
class Probed:
    """A frozen backbone, and its cross-validation on the sample."""

    model: ImageModel
    options: TrainOptions
    examples: Examples
    result: CrossValidation


@dataclass(frozen=True)
class NetworkSelection:
    """The choice between a linear probe, fine-tuning and training from scratch, within a budget."""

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
            f"short trial of {self.scratch_model} scored {scratch:.0%}."
        )
        if scratch > rival:
            self.say(f"Selected {self.scratch_model}, to be trained from scratch. {scores}")
            return self._scratch_choice(trial)
        return self._pretrained_choice(small, scores)

    def _pretrained_choice(self, small: Probed, scores: str) -> Choice:
        """Choose how to use a pretrained backbone, and return those options.

        A probe on the larger backbone is chosen if its loss is lower than that of `small`, the
        probe on the small backbone. Otherwise the small one is fine-tuned if the budget and the
        number of validation images allow, and else stays a probe. `scores` is the evidence to show
        to the user.
        """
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
        """Return options for a probe on `model`, at the highest resolution that fits the budget.

        The longer side is at most `enough` pixels. `scores` is the evidence to show to the user.
        """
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
        """Cross-validate a probe on the larger backbone.

        Returns None if it does not fit the budget, or cannot be downloaded.
        """
        if not self._remaining.largest_side(DINOV2_BASE):
            return None
        try:
            return self._probe(DINOV2_BASE).result
        except DownloadError as error:
            self.say(f"{error.cause} The network is chosen without trying that one.")
            return None

    def _without_a_backbone(self, error: DownloadError) -> Choice:
        """Fall back on training from scratch, after the download of a backbone raised `error`.

        Returns those options if a trial reaches 90% accuracy, and otherwise raises `DownloadError`.
        """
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
        """Return options for training from scratch, with fewer epochs if --budget requires it."""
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
        """Return the indices of the training images on which the candidates are compared."""
        return stable_order(self.train)[: max(_SAMPLE, _FEWEST_PER_CLASS * len(self.train.classes))]

    @cached_property
    def _sample(self) -> ImageDataset:
        """Return the subset of the training images on which the candidates are compared."""
        return self.train.subset(self._sample_ids)

    @cached_property
    def _views(self) -> list[ImageView]:
        """Return the versions of the sample that are scored: unmodified, and perhaps degraded."""
        degraded = (
            degraded_view(self._sample, self.run) if self.scratch_options["degrade"] else None
        )
        return [given_view(self._sample), *([degraded] if degraded else [])]

    @cached_property
    def _is_scored(self) -> Tensor:
        """Return a mask of the sample's images that are held out to score the candidates.

        They make up at most two of the probe's cross-validation folds.
        """
        units = related_units(self._sample, self.run)
        folds = assign_folds(self._sample.labels, units)
        names = folds[folds != ALWAYS_TRAINED].unique()
        return torch.isin(folds, names[: min(_SCORED_FOLDS, len(names) - 1)])

    def _comparison_cost(self, side: int) -> float:
        """Return the operations needed to run both backbones on the sample at `side` pixels."""
        per_image = sum(self.budget.cost_per_image(model, side) for model in (DINOV2, DINOV2_BASE))
        return per_image * sum(len(view.ids) for view in self._views)

    @cached_property
    def _comparison_side(self) -> int:
        """Return the largest side at which comparing the backbones fits its share of the budget."""
        sides, most = self.budget.sides(), _SHARE_FOR_PROBES * self.budget.operations
        return max((s for s in sides if self._comparison_cost(s) <= most), default=sides[0])

    @cached_property
    def _remaining(self) -> Budget:
        """Return the budget that is left after comparing the backbones."""
        spent = min(
            self._comparison_cost(self._comparison_side), _SHARE_FOR_PROBES * self.budget.operations
        )
        return replace(self.budget, operations=self.budget.operations - spent)

    def _probe(self, name: str) -> Probed:
        """Load the backbone `name`, and cross-validate a linear probe on its features."""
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
        """Return the probe's cross-validated accuracy on the images that `_is_scored` marks."""
        result = probed.result
        scored = self._is_scored[torch.cat([view.ids for view in self._views])[result.rows]]
        if not scored.any():
            return result.accuracy
        return mean_over_views(result.hits[scored], result.degraded[scored])

    def _accuracy_with_more_images(self, probed: Probed) -> float | None:
        """Refit the probe to the images that the trial from scratch had, and return its accuracy.

        Returns None if those are no more than the probe has had already.
        """
        train = self.train.subset(~self._is_held_out)
        train = train.subset(stable_order(train)[:_MOST_REFIT_IMAGES])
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
        """Return a mask of the training images that the trial from scratch must not train on.

        These are the scored images and those related to them, such as frames of the same sequence.
        If that would leave nothing to train on, only the scored images are marked.
        """
        units, scored = related_units(self.train, self.run), self._sample_ids[self._is_scored]
        related = torch.isin(units, units[scored])
        return torch.isin(torch.arange(len(units)), scored) if related.all() else related

    @cached_property
    def _scratch_trials(self) -> SmallTrials:
        """Return the short training runs from scratch, which leave out the held-out images."""
        held_out = self._is_held_out
        return SmallTrials(self.train.subset(~held_out), self.train.subset(held_out), self.run)

    def _from_scratch(self, *, long: bool) -> tuple[Trial, float]:
        """Run a trial of the network from scratch, and return it with its held-out accuracy.

        The accuracy is averaged over unmodified and any degraded images. `long` triples the number
        of training steps.
        """
        trial = self._scratch_trials.of(self.scratch_options, long=long, model=self.scratch_model)
        hits = [self._hits(trial, view) for view in self._views]
        return trial, float(torch.stack([part.mean() for part in hits]).nanmean())

    def _hits(self, trial: Trial, view: ImageView) -> Tensor:
        """Return 1 for each held-out image that `trial` labels correctly, and 0 for the others.

        `view` is the version of the sample to score: unmodified or degraded.
        """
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
