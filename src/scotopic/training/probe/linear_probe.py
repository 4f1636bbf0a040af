"""Fit a classifier's last layer as a linear probe, and keep what cross-validation found."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import nn

from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.evaluation.outputs import Outputs
from scotopic.models.image_model import ImageModel
from scotopic.models.pretrained import head_of
from scotopic.options.train import TrainOptions
from scotopic.training.probe.features import FeatureCache, ImageView, degraded_view
from scotopic.training.probe.fitting import (
    CrossValidation,
    Examples,
    cross_validate,
    fit_probe,
)


@dataclass(frozen=True)
class LinearProbe:
    """A logistic regression on frozen features: its data, and its cross-validated settings."""

    views: list[ImageView]
    examples: Examples  # The rows of the views, one view after the other.
    validation: CrossValidation
    # With --attention, the features themselves were fitted to the labels of the held-out folds.
    has_fitted_features: bool = False

    @classmethod
    def cross_validated(
        cls,
        model: ImageModel,
        options: TrainOptions,
        train: ImageDataset,
        given: ImageView,
        cache: FeatureCache,
    ) -> Self:
        """Compute the features of `train`, and choose the probe's settings by cross-validation.

        `given` supplies the original images. With --degrade, corrupted copies of some are added.
        """
        degraded = degraded_view(train, options) if options.degrade else None
        views = [given, degraded] if degraded else [given]
        examples = cache.examples(model, options, train, views)
        validation = cross_validate(examples, len(train.classes))
        return cls(views, examples, validation, model.config.attention)

    @torch.no_grad()
    def fit(self, model: ImageModel, *extra: Examples) -> float:
        """Fit the probe, and write its weights into the last layer of `model`.

        Any `extra` rows are trained on too. Returns the training cross-entropy, measured on the
        rows that cross-validation scored.
        """
        head = head_of(model.network)
        assert isinstance(head, nn.Linear)
        examples = Examples(*map(torch.cat, zip(self.examples, *extra, strict=True)))
        weight, bias = fit_probe(examples, head.out_features, self.validation.settings)
        head.weight.copy_(weight)
        head.bias.copy_(bias)
        scored = examples.where(self.validation.rows)
        return float(F.cross_entropy(F.linear(scored.features, weight, bias), scored.labels))

    @property
    def has_unbiased_scores(self) -> bool:
        """Return whether the cross-validation scores are valid estimates for new images.

        They are if every class was scored, in several folds, and no group of images that belong
        together (such as the frames of one sequence) was divided between folds. The features must
        also be independent of the labels.
        """
        result = self.validation
        return result.keeps_units and result.is_complete and not self.has_fitted_features

    def held_out_outputs(self, model: ImageModel) -> Outputs:
        """Return the out-of-fold logits, with each row's features, brightness and structure."""
        rows, first, measured = self.validation.rows, 0, []
        for view in self.views:
            inside = rows[(rows >= first) & (rows < first + len(view.ids))].sort().values
            batches = view.ids[inside - first].split(chunk_size(model.config.shape))
            measured += [model.light_and_structure(view.images(ids)) for ids in batches if len(ids)]
            first += len(view.ids)
        positions = rows.argsort().argsort()
        light, structure = (torch.cat(column)[positions] for column in zip(*measured, strict=True))
        scored = self.examples.where(rows)
        return Outputs(self.validation.logits, scored.features, light, structure, scored.labels)

    def describe(self) -> str:
        """Return a note for the user with the cross-validated accuracy and the chosen settings."""
        result = self.validation
        scores = f"{result.hits[~result.degraded].mean():.0%} as given"
        if result.degraded.any():
            scores += f" and {result.hits[result.degraded].mean():.0%} {self.views[1].name}"
        if not result.keeps_units:
            scores += ", on images that are related to those it was fitted to"
        elif self.has_fitted_features:
            scores += ", which is optimistic because the attention was fitted to the same images"
        tokens = "the class and patch tokens" if result.settings.patches else "the class token"
        return (
            f"In cross-validation the linear probe scored {scores}. It uses {tokens}, with an L2 "
            f"penalty of {result.settings.decay:g}."
        )
